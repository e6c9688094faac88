// The ops on single elements and on rows: activations, arithmetic, norms, reductions and movement.
// A condition on strides is one that ggml asserts only in a debug build.
#include <cfloat>
#include <cmath>

#include "targets/ggml/graph.h"

namespace opsieve::ggml {
namespace {

using G = Graph;

constexpr const char* kLastAxis = "input.rank > 0 and dim in [-1, input.rank - 1]";
// These look up a table with an entry for each float16.
constexpr const char* kByTable = "rounds(input, float16) rounds(output, float16)";

template <Tensor (*kFunction)(ggml_context*, Tensor)>
void DefineUnary(const char* op, bool differentiable = true) {
  const auto build = [](G& g) { return kFunction(g, g["input"]); };
  differentiable ? DefineWithGradient(op, {.dtypes = Floats()}, build)
                 : Define(op, {.dtypes = Floats()}, build);
}

template <Tensor (*kFunction)(ggml_context*, Tensor, Tensor)>
void DefineBinary(const char* op) {
  DefineWithGradient(op, {.dtypes = Floats(), .takes = "same_dtype"},
                     [](G& g) { return kFunction(g, g["input"], g["other"]); });
}

void DefineElementwise() {
  DefineUnary<ggml_relu>("relu");
  DefineUnary<ggml_sigmoid>("sigmoid");
  DefineUnary<ggml_silu>("silu");
  DefineUnary<ggml_softplus>("softplus");
  DefineUnary<ggml_exp>("exp");
  DefineUnary<ggml_log>("log");
  DefineUnary<ggml_sqrt>("sqrt");
  DefineUnary<ggml_sin>("sin");
  DefineUnary<ggml_cos>("cos");
  DefineUnary<ggml_neg>("neg");
  DefineUnary<ggml_abs>("abs");
  DefineUnary<ggml_tanh>("tanh", false);
  DefineUnary<ggml_elu>("elu", false);
  DefineUnary<ggml_hardswish>("hardswish", false);
  DefineUnary<ggml_hardsigmoid>("hardsigmoid", false);
  DefineUnary<ggml_floor>("floor", false);
  DefineUnary<ggml_ceil>("ceil", false);
  Define("gelu", {.dtypes = Floats(), .name = "erf"},
         [](G& g) { return ggml_gelu_erf(g, g["input"]); });
  Define("gelu",
         {.dtypes = Floats(),
          .options = "approximate",
          .accuracy = kByTable,
          .name = "table",
          .takes = "approximate == 'tanh'"},
         [](G& g) { return ggml_gelu(g, g["input"]); });
  Define("leaky_relu", {.dtypes = Floats(), .options = "negative_slope", .takes = "contiguous"},
         [](G& g) { return ggml_leaky_relu(g, g["input"], g.Float("negative_slope"), false); });
  Define("hardtanh", {.dtypes = Floats(), .options = "*"},
         [](G& g) { return ggml_clamp(g, g["input"], g.Float("min_val"), g.Float("max_val")); });
  Define("gated_activation",
         {.dtypes = Floats(),
          .options = "activation",
          .accuracy = "staged",
          .takes = "activation != 'gelu_tanh'"},
         [](G& g) {
           return (g.Text("activation") == "silu" ? ggml_swiglu : ggml_geglu_erf)(g, g["input"]);
         });
  DefineBinary<ggml_add>("add");
  DefineBinary<ggml_sub>("sub");
  DefineBinary<ggml_mul>("mul");
  DefineBinary<ggml_div>("div");
}

Tensor Affine(G& g, Tensor x) {
  if (g.Has("weight")) x = ggml_mul(g, x, g["weight"]);
  return g.Has("bias") ? ggml_add(g, x, g["bias"]) : x;
}

float RowEps(const G& g) {
  Require(g.Ints("normalized_shape").size() == 1, "a norm over several axes");
  return g.Has("eps") ? static_cast<float>(g.Float("eps")) : FLT_EPSILON;
}

// ggml takes labels as probabilities, and its gradient counts on their sum being 1.
Tensor CrossEntropy(G& g) {
  const int64_t classes = g["input"]->ne[0];
  return ggml_cross_entropy_loss(
      g, g["input"], g.Filled(GGML_TYPE_F32, {classes, g["input"]->ne[1]}, [&](int64_t i) {
        return g.Index("target", i / classes) == i % classes;
      }));
}

void DefineNorms() {
  DefineWithGradient("softmax", {.takes = kLastAxis},
                     [](G& g) { return ggml_soft_max(g, g["input"]); });
  Define("layer_norm", {.options = "*"},
         [](G& g) { return Affine(g, ggml_norm(g, g["input"], RowEps(g))); });
  DefineWithGradient("rms_norm", {.options = "*"},
                     [](G& g) { return Affine(g, ggml_rms_norm(g, g["input"], RowEps(g))); });
  Define("add_rms_norm", {.options = "eps"}, [](G& g) {
    Tensor sum = ggml_add(g, g["input"], g["residual"]);
    return Tensors{Affine(g, ggml_rms_norm(g, sum, g.Float("eps"))), sum};
  });
  Define("group_norm", {.options = "eps", .takes = "input.rank == 4"},
         [](G& g) { return ggml_group_norm(g, g["input"], g.Int("num_groups"), g.Float("eps")); });
  Define("normalize", {.options = "dim eps", .takes = kLastAxis},
         [](G& g) { return ggml_l2_norm(g, g["input"], g.Float("eps")); });
  DefineWithGradient("cross_entropy",
                     {.takes = "input.rank == 2 and target.rank == 1 and target.min >= 0"},
                     [](G& g) { return CrossEntropy(g); });
}

// ggml gives indices alone.
Tensors TopK(G& g) {
  const auto k = static_cast<int>(g.Int("k"));
  Tensor indices =
      ggml_cont(g, (g.Bool("sorted") ? ggml_argsort_top_k : ggml_top_k)(g, g["input"], k));
  Tensor rows = ggml_cont_3d(g, g["input"], 1, g["input"]->ne[0], ggml_nrows(g["input"]));
  return {ggml_get_rows(g, rows, ggml_reshape_2d(g, indices, k, rows->ne[2])), indices};
}

void DefineReductions() {
  DefineWithGradient(
      "sum",
      {.dtypes = Floats(), .name = "all", .takes = "dtype == 'float32' or last_axis_contiguous"},
      [](G& g) { return ggml_sum(g, g["input"]); });
  DefineWithGradient("sum", {.options = "dim", .name = "rows", .takes = "dim == [-1]"},
                     [](G& g) { return ggml_sum_rows(g, g["input"]); });
  DefineWithGradient("mean", {.options = "dim", .takes = "dim == [-1] and last_axis_contiguous"},
                     [](G& g) { return ggml_mean(g, g["input"]); });
  Define("cumsum", {.takes = kLastAxis}, [](G& g) { return ggml_cumsum(g, g["input"]); });
  Define("argmax",
         {.options = "dim",
          .takes = "input.rank in [1, 2] and dim in [-1, input.rank - 1] and last_axis_contiguous"},
         [](G& g) { return ggml_argmax(g, g["input"]); });
  Define("topk", {.options = "sorted", .takes = "input.rank > 0"}, [](G& g) { return TopK(g); });
}

Tensor Concatenate(G& g) {
  const size_t count = g.Inputs("tensors").size();
  Require(count > 1, "one tensor");
  Tensor whole = g["tensors[0]"];
  for (size_t i = 1; i < count; ++i)
    whole =
        ggml_concat(g, whole, g["tensors[" + std::to_string(i) + "]"], g.Axis("dim", "tensors[0]"));
  return whole;
}

Tensor Repeat(G& g) {
  Sizes sizes(g.Output().shape().rbegin(), g.Output().shape().rend());
  Require(sizes.size() <= GGML_MAX_DIMS, "more than four axes");
  sizes.resize(GGML_MAX_DIMS, 1);
  return ggml_repeat_4d(g, g["input"], sizes[0], sizes[1], sizes[2], sizes[3]);
}

Tensor Cast(G& g) {
  const ElementType to = g.Output().dtype();
  return ggml_cast(g, g["input"],
                   to == kFloat32   ? GGML_TYPE_F32
                   : to == kFloat16 ? GGML_TYPE_F16
                                    : GGML_TYPE_BF16);
}

Tensor AdamW(G& g) {
  const auto corrected = [&](const char* beta) {
    return 1 / (1 - std::pow(g.Float(beta), g.Int("step")));
  };
  const std::array settings = {g.Float("lr"),     g.Float("beta1"),        g.Float("beta2"),
                               g.Float("eps"),    g.Float("weight_decay"), corrected("beta1"),
                               corrected("beta2")};
  ggml_set_param(g["param"]);
  return ggml_opt_step_adamw(
      g, g["param"], g["grad"], g["exp_avg"], g["exp_avg_sq"],
      g.Filled(GGML_TYPE_F32, {settings.size()}, [&](int64_t i) { return settings.at(i); }));
}

void DefineMovement() {
  Define("cat", {.dtypes = Floats(), .options = "dim", .takes = "same_dtype"},
         [](G& g) { return Concatenate(g); });
  DefineWithGradient("repeat", {.dtypes = Floats()}, [](G& g) { return Repeat(g); });
  Define("flatten", {.dtypes = Floats()}, [](G& g) { return ggml_cont(g, g["input"]); });
  Define("to", {.dtypes = Floats()}, [](G& g) { return Cast(g); });
  DefineWithGradient("embedding", {.dtypes = Floats(), .takes = "weight.last_axis_contiguous"},
                     [](G& g) { return ggml_get_rows(g, g["weight"], g.Indices("input")); });
  Define("index_copy", {.dtypes = Floats(), .takes = "input.rank == 2 and dim == 0"},
         [](G& g) { return ggml_set_rows(g, ggml_cont(g, g["input"]), g["source"], g["index"]); });
  Define("fill", {}, [](G& g) { return ggml_fill(g, g["input"], g.Float("value")); });
  // It works in place, so it cannot run once more on several threads.
  Define("adamw_step", {.options = "*", .traits = ""}, [](G& g) { return AdamW(g); });
}

[[maybe_unused]] const bool kDefined = [] {
  DefineElementwise();
  DefineNorms();
  DefineReductions();
  DefineMovement();
  return true;
}();

}  // namespace
}  // namespace opsieve::ggml
