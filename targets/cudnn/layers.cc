// Pooling, softmax and batch norm.
#include "targets/cudnn/library.h"

#define CUDNN_KERNEL(op, taken)                                                            \
  OPSIEVE_KERNEL(op, .dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16}, .device = kCuda, \
                 .options = (taken))

namespace opsieve::gpu {
namespace {

// cuDNN's backward passes need each gradient in the same layout as its tensor, so these kernels
// take only contiguous tensors.
void RequirePacked(const Strided& tensor) {
  if (!IsPacked(tensor)) throw Call::Declined("contiguous only");
}

Call::Status Pool(const Call& call, bool backward) {
  const int64_t axes = std::ssize(call.Ints("kernel_size"));
  cudnnPoolingMode_t mode = CUDNN_POOLING_MAX_DETERMINISTIC;
  if (call.Has("count_include_pad")) {
    mode = call.Bool("count_include_pad") ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                          : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  }
  const Owned<cudnnPoolingDescriptor_t, cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor>
      window;
  Check(cudnnSetPoolingNdDescriptor(
      window, mode, CUDNN_PROPAGATE_NAN, Narrow(axes), Narrow(call.Ints("kernel_size")).data(),
      Narrow(call.Ints("padding")).data(), Narrow(call.Ints("stride")).data()));
  const Described x(Batched(call.Input("input"), axes));
  const Described y(Batched(call.Output(), axes));
  const void* zero = Factor(0, call.Output().dtype());
  const void* one = Factor(1, call.Output().dtype());
  if (!backward) {
    Check(cudnnPoolingForward(Handle(call), window, one, x, x.data, zero, y, y.data));
    return Call::Done();
  }
  RequirePacked(call.Input("input"));
  RequirePacked(call.GradOutput());
  Check(cudnnPoolingBackward(Handle(call), window, one, y, y.data, y, call.GradOutput()->data(), x,
                             x.data, zero, x, call.Grad("input")->data()));
  return Call::Done();
}

// Views the tensor as three axes: those before `dim`, `dim` itself, and those after it.
Strided AroundDim(const Call& call, Strided tensor) {
  RequirePacked(tensor);
  if (tensor.rank() == 0) return tensor;
  const std::span<const int64_t> shape = tensor.shape;
  const int64_t dim = call.Dim("dim");
  const int64_t inner = Product(shape.subspan(dim + 1));
  tensor.strides = {shape[dim] * inner, inner, 1};
  tensor.shape = {Product(shape.first(dim)), shape[dim], inner};
  return tensor;
}

Call::Status Softmax(const Call& call, cudnnSoftmaxAlgorithm_t algorithm, bool backward) {
  const Described in(AroundDim(call, backward ? Strided(call.GradOutput()) : call.Input("input")));
  void* y = call.Output().data();
  const void* zero = Factor(0, call.Output().dtype());
  const void* one = Factor(1, call.Output().dtype());
  constexpr cudnnSoftmaxMode_t kMode = CUDNN_SOFTMAX_MODE_CHANNEL;
  Check(backward
            ? cudnnSoftmaxBackward(Handle(call), algorithm, kMode, one, in, y, in, in.data, zero,
                                   in, call.Grad("input")->data())
            : cudnnSoftmaxForward(Handle(call), algorithm, kMode, one, in, in.data, zero, in, y));
  return Call::Done();
}

class BatchNorm {
 public:
  explicit BatchNorm(const Call& call)
      : call_(call),
        input_(call.Input("input")),
        handle_(Handle(call)),
        x_(input_),
        defaults_(call, {2, input_.shape(1)}, input_.dtype()),
        channels_(Row(defaults_, 0)),
        zero_(Factor(0, input_.dtype())),
        one_(Factor(1, input_.dtype())) {
    Check(cudnnSetTensor(handle_, channels_, Row(defaults_, 0).data, zero_));
    Check(cudnnSetTensor(handle_, channels_, Row(defaults_, 1).data, one_));
  }

  Call::Status Forward() const {
    const Described y(call_.Output());
    const void* weight = Parameter("weight", Row(defaults_, 1).data);
    const void* bias = Parameter("bias", Row(defaults_, 0).data);
    void* mean = Parameter("running_mean", nullptr);
    void* variance = Parameter("running_var", nullptr);
    if (!call_.Has("momentum")) return call_.Unsupported("momentum=None");
    const double eps = call_.Float("eps");
    Check(call_.Bool("training")
              ? cudnnBatchNormalizationForwardTraining(
                    handle_, kMode, one_, zero_, x_, x_.data, y, y.data, channels_, weight, bias,
                    call_.Float("momentum"), mean, variance, eps, nullptr, nullptr)
              : cudnnBatchNormalizationForwardInference(handle_, kMode, one_, zero_, x_, x_.data, y,
                                                        y.data, channels_, weight, bias, mean,
                                                        variance, eps));
    return Call::Done();
  }

  // cuDNN recomputes the statistics when none were saved. It always writes all three gradients, so
  // the unwanted ones go to scratch memory.
  Call::Status Backward() const {
    if (!call_.Bool("training")) return call_.Unsupported("no backward pass outside training");
    RequirePacked(input_);
    RequirePacked(call_.GradOutput());
    const Scratch spare(call_, {input_.size()}, input_.dtype());
    const Scratch spares(call_, defaults_.shape, input_.dtype());
    const auto grad = [&](const char* name, void* unwanted) {
      return call_.Grad(name) ? call_.Grad(name)->data() : unwanted;
    };
    Check(cudnnBatchNormalizationBackward(
        handle_, kMode, one_, zero_, one_, zero_, x_, x_.data, x_, call_.GradOutput()->data(), x_,
        grad("input", spare.data), channels_, Parameter("weight", Row(defaults_, 1).data),
        grad("weight", Row(spares, 0).data), grad("bias", Row(spares, 1).data), call_.Float("eps"),
        nullptr, nullptr));
    return Call::Done();
  }

 private:
  static constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

  Strided Row(Strided rows, int64_t row) const {
    rows.data =
        static_cast<char*>(rows.data) + row * rows.shape[1] * (rows.dtype == kFloat64 ? 8 : 4);
    rows.shape = {rows.shape[1]};
    rows.strides = {1};
    return PerChannel(rows, input_.rank());
  }
  void* Parameter(const char* name, void* absent) const {
    return call_.Has(name) ? PerChannel(call_.Input(name), input_.rank()).data : absent;
  }

  const Call& call_;
  TensorView input_;
  cudnnHandle_t handle_;
  Described x_;
  Scratch defaults_;  // Zeros, then ones.
  Described channels_;
  const void* zero_;
  const void* one_;
};

}  // namespace

CUDNN_KERNEL(max_pool2d, "stride padding")(Call& call) { return Pool(call, false); }
OPSIEVE_BACKWARD(max_pool2d)(Call& call) { return Pool(call, true); }
CUDNN_KERNEL(max_pool3d, "stride padding")(Call& call) { return Pool(call, false); }
OPSIEVE_BACKWARD(max_pool3d)(Call& call) { return Pool(call, true); }
CUDNN_KERNEL(avg_pool2d, "stride padding count_include_pad")(Call& call) {
  return Pool(call, false);
}
OPSIEVE_BACKWARD(avg_pool2d)(Call& call) { return Pool(call, true); }
CUDNN_KERNEL(avg_pool3d, "stride padding count_include_pad")(Call& call) {
  return Pool(call, false);
}
OPSIEVE_BACKWARD(avg_pool3d)(Call& call) { return Pool(call, true); }

CUDNN_KERNEL(softmax, "")(Call& call) { return Softmax(call, CUDNN_SOFTMAX_ACCURATE, false); }
OPSIEVE_BACKWARD(softmax)(Call& call) { return Softmax(call, CUDNN_SOFTMAX_ACCURATE, true); }
CUDNN_KERNEL(log_softmax, "")(Call& call) { return Softmax(call, CUDNN_SOFTMAX_LOG, false); }
OPSIEVE_BACKWARD(log_softmax)(Call& call) { return Softmax(call, CUDNN_SOFTMAX_LOG, true); }

// 16-bit dtypes are left out: cuDNN then needs float32 parameters, which no generated case has.
OPSIEVE_KERNEL(batch_norm, .dtypes = {kFloat64, kFloat32}, .device = kCuda, .options = "*")
(Call& call) {
  if (call.Input("input").size() == 0) return call.Unsupported("an empty tensor");
  return BatchNorm(call).Forward();
}
OPSIEVE_BACKWARD(batch_norm)(Call& call) { return BatchNorm(call).Backward(); }

}  // namespace opsieve::gpu
