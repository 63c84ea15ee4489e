// Scale(x, factor) multiplies a float tensor by a constant.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

namespace tf = tensorflow;

class ScaleOp : public tf::OpKernel {
 public:
  explicit ScaleOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("factor", &factor_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    output->flat<float>() = input.flat<float>() * factor_;
  }

 private:
  float factor_;
};

}  // namespace

REGISTER_OP("Scale")
    .Input("x: float")
    .Output("y: float")
    .Attr("factor: float = 2.0")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_KERNEL_BUILDER(Name("Scale").Device(tf::DEVICE_CPU), ScaleOp);
