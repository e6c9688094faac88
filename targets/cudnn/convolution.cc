// conv2d under each of cuDNN's algorithms, and conv3d.
#include "targets/cudnn/library.h"

namespace opsieve::gpu {
namespace {

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;

struct Algorithms {
  cudnnConvolutionFwdAlgo_t forward;
  cudnnConvolutionBwdDataAlgo_t data;
  cudnnConvolutionBwdFilterAlgo_t filter;
  bool tf32 = false;
};

struct Filter
    : Owned<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor> {
  explicit Filter(const Strided& weight) : data(weight.data) {
    if (Product(weight.shape) == 0) throw Call::Declined("an empty tensor");
    Sizes channels_last = weight.Others({1});
    channels_last.push_back(1);
    if (!IsPacked(weight) && !IsPacked(weight, channels_last))
      throw Call::Declined("a filter that is neither contiguous nor channels_last");
    Check(cudnnSetFilterNdDescriptor(*this, DataType(weight.dtype),
                                     IsPacked(weight) ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
                                     Narrow(weight.rank()), Narrow(weight.shape).data()));
  }

  void* data;
};

class Convolution {
 public:
  Convolution(const Call& call, const Algorithms& algorithms)
      : call_(call),
        algorithms_(algorithms),
        axes_(call.Input("weight").rank() - 2),
        dtype_(call.Output().dtype()),
        handle_(Handle(call)),
        x_(Batched(call.Input("input"), axes_)),
        weight_(call.Input("weight")) {
    Check(cudnnSetConvolutionNdDescriptor(
        window_, Narrow(axes_), Narrow(call.Ints("padding")).data(),
        Narrow(call.Ints("stride")).data(), Narrow(call.Ints("dilation")).data(),
        CUDNN_CROSS_CORRELATION, dtype_ == kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    Check(cudnnSetConvolutionGroupCount(window_, Narrow(call.Int("groups"))));
    // float32 asks for CUDNN_FMA_MATH, since under any other math type it may run in TF32.
    const bool tensor_cores = algorithms.tf32 || dtype_ == kFloat16 || dtype_ == kBFloat16;
    Check(
        cudnnSetConvolutionMathType(window_, tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));
  }

  Call::Status Forward() const {
    const Described y(Batched(call_.Output(), axes_));
    size_t bytes = 0;
    Check(cudnnGetConvolutionForwardWorkspaceSize(handle_, x_, weight_, window_, y,
                                                  algorithms_.forward, &bytes));
    const Scratch workspace = Workspace(bytes);
    Check(cudnnConvolutionForward(handle_, One(), x_, x_.data, weight_, weight_.data, window_,
                                  algorithms_.forward, workspace.data, bytes, Zero(), y, y.data));
    if (!call_.Has("bias")) return Call::Done();
    const Described bias(PerChannel(call_.Input("bias"), axes_ + 2));
    Check(cudnnAddTensor(handle_, One(), bias, bias.data, One(), y, y.data));
    return Call::Done();
  }

  Call::Status Backward() const {
    const Described g(Batched(call_.GradOutput(), axes_));
    size_t bytes = 0;
    if (call_.Grad("input")) {
      const Described dx(Batched(call_.Grad("input"), axes_));
      Check(cudnnGetConvolutionBackwardDataWorkspaceSize(handle_, weight_, g, window_, dx,
                                                         algorithms_.data, &bytes));
      const Scratch workspace = Workspace(bytes);
      Check(cudnnConvolutionBackwardData(handle_, One(), weight_, weight_.data, g, g.data, window_,
                                         algorithms_.data, workspace.data, bytes, Zero(), dx,
                                         dx.data));
    }
    if (call_.Grad("weight")) {
      const Filter dweight(call_.Grad("weight"));
      Check(cudnnGetConvolutionBackwardFilterWorkspaceSize(handle_, x_, g, window_, dweight,
                                                           algorithms_.filter, &bytes));
      const Scratch workspace = Workspace(bytes);
      Check(cudnnConvolutionBackwardFilter(handle_, One(), x_, x_.data, g, g.data, window_,
                                           algorithms_.filter, workspace.data, bytes, Zero(),
                                           dweight, dweight.data));
    }
    if (call_.Grad("bias")) {
      const Described dbias(PerChannel(call_.Grad("bias"), axes_ + 2));
      Check(cudnnConvolutionBackwardBias(handle_, One(), g, g.data, Zero(), dbias, dbias.data));
    }
    return Call::Done();
  }

 private:
  const void* Zero() const { return Factor(0, dtype_); }
  const void* One() const { return Factor(1, dtype_); }
  Scratch Workspace(size_t bytes) const {
    if (bytes > kMostWorkspaceBytes) throw Call::Declined("a workspace past 1 GiB");
    return {call_, {static_cast<int64_t>(bytes)}, kUInt8};
  }

  const Call& call_;
  Algorithms algorithms_;
  int64_t axes_;
  ElementType dtype_;
  cudnnHandle_t handle_;
  Described x_;
  Filter weight_;
  Owned<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
        cudnnDestroyConvolutionDescriptor>
      window_;
};

#define ALGORITHMS(forward, data, filter)                                       \
  CUDNN_CONVOLUTION_FWD_ALGO_##forward, CUDNN_CONVOLUTION_BWD_DATA_ALGO_##data, \
      CUDNN_CONVOLUTION_BWD_FILTER_ALGO_##filter

// Between them, these have every algorithm that cuDNN implements for each of the three passes.
constexpr Algorithms kImplicitGemm{ALGORITHMS(IMPLICIT_GEMM, 0, 0)};
constexpr Algorithms kPrecomputed{ALGORITHMS(IMPLICIT_PRECOMP_GEMM, 1, 1)};
constexpr Algorithms kTf32{ALGORITHMS(IMPLICIT_PRECOMP_GEMM, 1, 1), true};
constexpr Algorithms kGemm{ALGORITHMS(GEMM, 1, 3)};
constexpr Algorithms kFft{ALGORITHMS(FFT, FFT, FFT)};
constexpr Algorithms kFftTiling{ALGORITHMS(FFT_TILING, FFT_TILING, FFT_TILING)};
constexpr Algorithms kWinograd{ALGORITHMS(WINOGRAD, WINOGRAD, 1)};
constexpr Algorithms kWinogradNonfused{
    ALGORITHMS(WINOGRAD_NONFUSED, WINOGRAD_NONFUSED, WINOGRAD_NONFUSED)};

}  // namespace

#define CONVOLUTION(op, label, algorithms, profile, taken, own_traits, ...)              \
  OPSIEVE_KERNEL(op, .dtypes = {__VA_ARGS__}, .device = kCuda, .options = (taken),       \
                 .accuracy = (profile), .strided_outputs = true, .traits = (own_traits), \
                 .name = (label))                                                        \
  (Call & call) { return Convolution(call, algorithms).Forward(); }                      \
  OPSIEVE_BACKWARD(op)(Call & call) { return Convolution(call, algorithms).Backward(); }

// The bias is added to the rounded result, hence `staged`. Backward algorithms 0 and 3 use atomics.
#define DIRECT(op, label, algorithms, own_traits)                                                 \
  CONVOLUTION(op, label, algorithms, "staged", "bias stride padding dilation groups", own_traits, \
              kFloat64, kFloat32, kFloat16, kBFloat16)
// These algorithms have no stride or dilation.
#define TRANSFORM(label, algorithms) \
  CONVOLUTION(conv2d, label, algorithms, "transform", "bias padding groups", "", kFloat32)

DIRECT(conv2d, "implicit_gemm", kImplicitGemm, "nondeterministic")
DIRECT(conv2d, "implicit_precomp_gemm", kPrecomputed, "")
DIRECT(conv2d, "gemm", kGemm, "nondeterministic")
CONVOLUTION(conv2d, "tf32", kTf32, "tf32", "bias stride padding dilation groups", "", kFloat32)
TRANSFORM("fft", kFft)
TRANSFORM("fft_tiling", kFftTiling)
TRANSFORM("winograd", kWinograd)
TRANSFORM("winograd_nonfused", kWinogradNonfused)
DIRECT(conv3d, "implicit_gemm", kImplicitGemm, "nondeterministic")
DIRECT(conv3d, "implicit_precomp_gemm", kPrecomputed, "")

}  // namespace opsieve::gpu
