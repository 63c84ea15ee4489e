// Ops that share resources with TensorFlow: one of their own type, and one of TensorFlow's.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

using namespace tensorflow;

struct Token : ResourceBase {
  std::string DebugString() const override { return "Token"; }
};

struct MakeTokenOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, TensorShape({}), &output));
    ResourceHandle handle = MakeResourceHandle<Token>(context, "tests", "token");
    OP_REQUIRES_OK(context, CreateResource(context, handle, new Token));
    output->scalar<ResourceHandle>()() = handle;
  }
};

struct PeekOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    Var* variable = nullptr;
    const ResourceHandle& handle = context->input(0).flat<ResourceHandle>()(0);
    OP_REQUIRES_OK(context, LookupResource(context, handle, &variable));
    core::ScopedUnref release(variable);
    context->set_output(0, *variable->tensor());
  }
};

REGISTER_OP("MakeToken").Output("h: resource").SetIsStateful().SetShapeFn(shape_inference::ScalarShape);
REGISTER_OP("Peek").Input("h: resource").Output("y: float").SetIsStateful().SetShapeFn(shape_inference::UnknownShape);
REGISTER_KERNEL_BUILDER(Name("MakeToken").Device(DEVICE_CPU), MakeTokenOp);
REGISTER_KERNEL_BUILDER(Name("Peek").Device(DEVICE_CPU), PeekOp);
