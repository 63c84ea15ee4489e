// A table of the library's own class, which TensorFlow's ops look up by its base.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/lookup_interface.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

using namespace tensorflow;

struct Table : lookup::LookupInterface {
  size_t size() const override { return 7; }
  Status Find(OpKernelContext*, const Tensor&, Tensor*, const Tensor&) override { return {}; }
  Status Insert(OpKernelContext*, const Tensor&, const Tensor&) override { return {}; }
  Status Remove(OpKernelContext*, const Tensor&) override { return {}; }
  Status ImportValues(OpKernelContext*, const Tensor&, const Tensor&) override { return {}; }
  Status ExportValues(OpKernelContext*) override { return {}; }
  DataType key_dtype() const override { return DT_INT64; }
  DataType value_dtype() const override { return DT_INT64; }
  TensorShape key_shape() const override { return {}; }
  TensorShape value_shape() const override { return {}; }
};

struct MakeTableOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, TensorShape({}), &output));
    ResourceHandle handle = MakeResourceHandle<lookup::LookupInterface>(context, "tests", "table");
    OP_REQUIRES_OK(context, CreateResource<lookup::LookupInterface>(context, handle, new Table));
    output->scalar<ResourceHandle>()() = handle;
  }
};

REGISTER_OP("MakeTable").Output("h: resource").SetIsStateful().SetShapeFn(shape_inference::ScalarShape);
REGISTER_KERNEL_BUILDER(Name("MakeTable").Device(DEVICE_CPU), MakeTableOp);
