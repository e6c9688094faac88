// The kernels of tiled_kernels.h as a plug-in. If MUTANT is set, the function of that name in
// ./mutants.so takes the kernel's place.
#include <dlfcn.h>

#include <cfloat>
#include <cstdlib>

#include <opsieve/kernel.h>

#include "tiled_kernels.h"

namespace {

using opsieve::Call;

template <typename Function, typename... Arguments>
Call::Status Run(Function* right, Arguments... arguments) {
  static const char* const name = std::getenv("MUTANT");
  static void* const mutant = name ? dlsym(dlopen("./mutants.so", RTLD_NOW), name) : nullptr;
  (name ? reinterpret_cast<Function*>(mutant) : right)(arguments...);
  return Call::Done();
}

const float* In(const Call& call, const char* name = "input") {
  return call.Has(name) ? call.Input(name).data<float>() : nullptr;
}
float* Out(const Call& call) { return call.Output().data<float>(); }
int64_t Last(const Call& call) { return call.Input("input").shape(-1); }
int64_t Rows(const Call& call) { return call.Input("input").size() / Last(call); }
int64_t First(const Call& call, const char* name) { return call.Ints(name)[0]; }

}  // namespace

#define PLAIN "contiguous and finite and not empty"
#define ROWS PLAIN " and input.rank > 0 and dim in [-1, input.rank - 1]"

OPSIEVE_KERNEL(linear, .options = "bias", .name = "Linear", .takes = PLAIN)(Call& call) {
  return Run(tiled::Linear, In(call), In(call, "weight"), In(call, "bias"), Out(call), Rows(call),
             call.Input("weight").shape(0), Last(call));
}

OPSIEVE_KERNEL(matmul, .name = "Matmul", .takes = PLAIN " and input.rank == 2 and other.rank == 2")
(Call& call) {
  return Run(tiled::Matmul, In(call), In(call, "other"), Out(call), Rows(call),
             call.Input("other").shape(1), Last(call));
}

OPSIEVE_KERNEL(softmax, .name = "Softmax", .takes = ROWS)(Call& call) {
  return Run(tiled::Softmax, In(call), Out(call), Rows(call), Last(call));
}

OPSIEVE_KERNEL(cross_entropy, .options = "reduction ignore_index", .name = "CrossEntropy",
               .takes = PLAIN " and input.rank == 2 and target.rank == 1 and reduction == 'none'")
(Call& call) {
  return Run(tiled::CrossEntropy, In(call), call.Input("target").data<int64_t>(), Out(call),
             Rows(call), Last(call), call.Int("ignore_index"));
}

OPSIEVE_KERNEL(layer_norm, .options = "weight bias eps", .name = "LayerNorm", .takes = PLAIN)
(Call& call) {
  int64_t n = 1;
  for (const int64_t size : call.Ints("normalized_shape")) n *= size;
  return Run(tiled::LayerNorm, In(call), In(call, "weight"), In(call, "bias"), Out(call),
             call.Output().size() / n, n, call.Float("eps"));
}

OPSIEVE_KERNEL(rms_norm, .options = "weight eps", .name = "RmsNorm", .takes = PLAIN)(Call& call) {
  int64_t n = 1;
  for (const int64_t size : call.Ints("normalized_shape")) n *= size;
  return Run(tiled::RmsNorm, In(call), In(call, "weight"), Out(call), call.Output().size() / n, n,
             call.Has("eps") ? call.Float("eps") : FLT_EPSILON);
}

OPSIEVE_KERNEL(scaled_dot_product_attention, .options = "is_causal scale", .name = "Attention",
               .takes = PLAIN)
(Call& call) {
  const auto q = call.Input("query"), v = call.Input("value");
  const double scale = call.Has("scale") ? call.Float("scale") : 1 / std::sqrt(q.shape(-1));
  return Run(tiled::Attention, In(call, "query"), In(call, "key"), In(call, "value"), Out(call),
             q.size() / q.shape(-1) / q.shape(-2), q.shape(-2), v.shape(-2), q.shape(-1),
             v.shape(-1), scale, call.Bool("is_causal"));
}

OPSIEVE_KERNEL(conv1d, .options = "stride padding dilation", .name = "Conv1d", .takes = PLAIN)
(Call& call) {
  const auto w = call.Input("weight");
  return Run(tiled::Conv1d, In(call), In(call, "weight"), Out(call), Rows(call) / w.shape(1),
             w.shape(1), w.shape(0), Last(call), w.shape(2), call.Output().shape(-1),
             First(call, "stride"), First(call, "padding"), First(call, "dilation"));
}

OPSIEVE_KERNEL(max_pool1d, .options = "stride padding ceil_mode", .name = "MaxPool1d",
               .takes = PLAIN)
(Call& call) {
  return Run(tiled::MaxPool1d, In(call), Out(call), Rows(call), Last(call), call.Output().shape(-1),
             First(call, "kernel_size"), First(call, "stride"), First(call, "padding"));
}

OPSIEVE_KERNEL(avg_pool1d, .options = "stride padding ceil_mode count_include_pad",
               .name = "AvgPool1d", .takes = PLAIN)
(Call& call) {
  return Run(tiled::AvgPool1d, In(call), Out(call), Rows(call), Last(call), call.Output().shape(-1),
             First(call, "kernel_size"), First(call, "stride"), First(call, "padding"),
             call.Bool("count_include_pad"));
}

OPSIEVE_KERNEL(cumsum, .name = "Cumsum", .takes = ROWS)(Call& call) {
  return Run(tiled::Cumsum, In(call), Out(call), Rows(call), Last(call));
}

OPSIEVE_KERNEL(mean, .options = "dim", .name = "Mean", .takes = PLAIN)(Call& call) {
  const auto x = call.Input("input");
  if (!call.Has("dim") || call.Ints("dim").size() != 1 || x.rank() == 0)
    return call.Unsupported("one axis only");
  const int64_t axis = First(call, "dim");
  int64_t inner = 1;
  for (const int64_t size : x.shape().subspan((axis + x.rank()) % x.rank() + 1)) inner *= size;
  return Run(tiled::Mean, In(call), Out(call), call.Output().size() / inner, x.shape(axis), inner);
}

OPSIEVE_KERNEL(argmax, .options = "dim", .name = "Argmax", .takes = ROWS)(Call& call) {
  return Run(tiled::Argmax, In(call), call.Output().data<int64_t>(), Rows(call), Last(call));
}

OPSIEVE_KERNEL(transpose, .name = "Transpose", .takes = PLAIN " and input.rank == 2")(Call& call) {
  if (call.Dim("dim0") == call.Dim("dim1")) return call.Unsupported("two different axes only");
  return Run(tiled::Transpose, In(call), Out(call), Rows(call), Last(call));
}

OPSIEVE_KERNEL(gelu, .options = "approximate", .name = "Gelu",
               .takes = PLAIN " and approximate == 'tanh'")
(Call& call) { return Run(tiled::Gelu, In(call), Out(call), call.Output().size()); }

OPSIEVE_KERNEL(embedding, .options = "", .name = "Embedding",
               .takes = PLAIN " and input.dtype == 'int64'")
(Call& call) {
  return Run(tiled::Embedding, call.Input("input").data<int64_t>(), In(call, "weight"), Out(call),
             call.Input("input").size(), call.Input("weight").shape(1));
}
