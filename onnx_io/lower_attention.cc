// Attention and rotary embedding, in the standard operators.
#include "onnx_io/lowering.h"

namespace opsieve {
namespace {

using L = Lowering;

// Before opset 23, and for the shapes that Attention does not take.
V AttentionInSteps(L& l, const Shape& scores_shape) {
  L::Require(!l.Bool("enable_gqa"), "grouped heads outside Attention");
  const int64_t rank = l.rank("key");
  V scores = l.Scaled(l.Emit("MatMul", {l["query"], l.Swap(l["key"], rank, rank - 2, rank - 1)}),
                      AttentionScale(l));
  if (l.Has("attn_mask")) scores = l.Emit("Add", {scores, AttentionBias(l, scores_shape)});
  if (l.Bool("is_causal")) {
    const int64_t keys = scores_shape.back();
    Tensor mask = Tensor::Zeros(l.dtype(), Sublist(scores_shape, Rank(scores_shape) - 2));
    for (int64_t i = 0; i < std::ssize(mask.values); ++i)
      mask.values[i] = i % keys > i / keys ? -kInf : 0;
    scores = l.Emit("Add", {scores, l.Constant(std::move(mask))});
  }
  const int64_t axes = Rank(scores_shape);
  return l.Emit("MatMul", {l.AlongAxis("Softmax", scores, axes, axes - 1), l["value"]});
}

V Attention(L& l) {
  const Shape query = l.shape("query");
  const Shape key = l.shape("key");
  L::Require(Numel(query) > 0 && Numel(key) > 0, "attention over nothing");
  const Shape scores = Join(Sublist(l.result().shape, 0, -1), {key[Rank(key) - 2]});
  const bool fits = Rank(query) == 4 && Rank(key) == 4 && key[0] == query[0] &&
                    query[1] % key[1] == 0 &&
                    Sublist(l.shape("value"), 0, -2) == Sublist(key, 0, -2);
  if (!l.Since(23) || !fits || AttentionScale(l) <= 0 || l.dtype() == DType::kFloat64)
    return AttentionInSteps(l, scores);
  V mask;
  if (l.Has("attn_mask")) {
    // A shorter last axis would be padded, not broadcast.
    mask = l.tensor("attn_mask").dtype == DType::kBool
               ? l.Emit("Expand", {l["attn_mask"], l.Integers(Sublist(scores, 2))})
               : AttentionBias(l, scores);
  }
  return l.Emit("Attention", {l["query"], l["key"], l["value"], mask},
                {{"scale", AttentionScale(l)}, {"is_causal", l.Bool("is_causal")}});
}

}  // namespace

double AttentionScale(const Lowering& l) {
  return l.Has("scale") ? l.Float("scale") : 1 / std::sqrt(l.shape("query").back());
}

V AttentionBias(Lowering& l, const Shape& scores) {
  l.Needs(8);
  const DType dtype = l.tensor("attn_mask").dtype;
  L::Require(dtype == DType::kBool || dtype == l.dtype(), "mask of another dtype");
  const V bias = dtype == DType::kBool ? l.Where(l["attn_mask"], l.Number(0), l.Number(-kInf))
                                       : l["attn_mask"];
  return l.Emit("Expand", {bias, l.Integers(Sublist(scores, Rank(scores) - 2))});
}

V Rotary(Lowering& l, bool contrib) {
  const Shape shape = l.shape("input");
  L::Require(shape[2] % 2 == 0 && Numel(shape) > 0, "rotation of an odd or an empty head");
  L::Require(l.tensor("cos").dtype == l.dtype(), "tables of another dtype");
  const std::vector<int64_t> steps = IndexRange(0, shape[0]);
  const V places = l.Unsqueeze(l.Has("positions") ? l.As("positions", DType::kInt64)
                                                  : l.Integers({steps.begin(), steps.end()}),
                               0);
  const V x = l.Reshape(l.In(), {1, shape[0], shape[1] * shape[2]});
  const L::Attrs attrs = {{"interleaved", l.Bool("interleaved")},
                          {"num_heads", shape[1]},
                          {"rotary_embedding_dim", 2 * l.shape("cos")[1]}};
  return l.Reshape(
      contrib ? l.Emit("com.microsoft.RotaryEmbedding", {x, places, l["cos"], l["sin"]}, attrs)
              : l.Emit("RotaryEmbedding", {x, l["cos"], l["sin"], places}, attrs),
      shape);
}

void AddAttention(Lowerings& t) {
  t["scaled_dot_product_attention"] = Attention;
  t["rope"] = [](L& l) {
    l.Needs(23);
    return Rotary(l, /*contrib=*/false);
  };
}

}  // namespace opsieve
