// The example's Scale op through the C API, which compiles in a moment.
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static void* Create(TF_OpKernelConstruction* context) {
  auto* factor = new float;
  TF_OpKernelConstruction_GetAttrFloat(context, "factor", factor, TF_NewStatus());
  return factor;
}

static void Compute(void* kernel, TF_OpKernelContext* context) {
  const float factor_ = *static_cast<float*>(kernel);
  TF_Tensor* input;
  TF_GetInput(context, 0, &input, TF_NewStatus());
  const int64_t size = TF_TensorElementCount(input);
  TF_Tensor* output = TF_AllocateOutput(context, 0, TF_FLOAT, &size, 1, 4 * size, TF_NewStatus());
  for (int64_t i = 0; i < size; i++) {
    static_cast<float*>(TF_TensorData(output))[i] =
        static_cast<float*>(TF_TensorData(input))[i] * factor_;
  }
}

static const bool registered = [] {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("Scale");
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderAddAttr(op, "factor: float = 2.0");
  TF_RegisterOpDefinition(op, TF_NewStatus());
  auto* kernel = TF_NewKernelBuilder("Scale", "CPU", Create, Compute, nullptr);
  TF_RegisterKernelBuilder("ScaleOp", kernel, TF_NewStatus());
  return true;
}();
