// ONNX Runtime's own operators, which its exporters for language models write.
#include <algorithm>
#include <bit>

#include "onnx_io/lowering.h"

namespace opsieve {
namespace {

using L = Lowering;

void RequireOneDType(const L& l, std::initializer_list<const char*> inputs) {
  L::Require(l.tensor(l.main_input()).numel() > 0, "contrib op for an empty input");
  for (const char* name : inputs)
    L::Require(!l.Has(name) || l.tensor(name).dtype == l.dtype(), "inputs of two dtypes");
}

V MultiHeadAttention(L& l) {
  const Shape query = l.shape("query");
  const Shape value = l.shape("value");
  L::Require(Rank(query) == 4 && Sublist(l.shape("key"), 0, -2) == Sublist(query, 0, -2) &&
                 Sublist(value, 0, -2) == Sublist(query, 0, -2) && Numel(query) > 0 &&
                 Numel(value) > 0,
             "such heads in MultiHeadAttention");
  // There, the last query sees the last key, and a scale of 0 stands for the default.
  L::Require(!l.Bool("is_causal") || query[2] == value[2], "causal mask from the top left");
  L::Require(AttentionScale(l) != 0, "scale of 0");
  const auto packed = [&](const char* name) {
    const Shape shape = l.shape(name);
    return l.Reshape(l.Swap(l[name], 4, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
  };
  const Shape scores = {1, 1, query[2], value[2]};
  const V bias =
      l.Has("attn_mask") ? l.Emit("Expand", {AttentionBias(l, scores), l.Integers(scores)}) : "";
  const V output = l.Emit("com.microsoft.MultiHeadAttention",
                          {packed("query"), packed("key"), packed("value"), "", "", bias},
                          {{"num_heads", query[1]},
                           {"scale", AttentionScale(l)},
                           {"unidirectional", l.Bool("is_causal")}});
  return l.Swap(l.Reshape(output, {query[0], query[2], query[1], value[3]}), 4, 1, 2);
}

// One sequence. The keys before those of its queries are the past.
V GroupQueryAttention(L& l, int64_t sequence) {
  const auto bounds = [&](const char* name) {
    return std::pair(l.tensor(name).ints[sequence], l.tensor(name).ints[sequence + 1]);
  };
  const auto [first_query, query_end] = bounds("cu_seqlens_q");
  const auto [first_key, key_end] = bounds("cu_seqlens_k");
  const int64_t queries = query_end - first_query;
  const int64_t first_new = key_end - queries;
  L::Require(first_new >= first_key, "more queries than keys");
  // Its heads have one size, which is a multiple of 8. Zeros make up the rest.
  const int64_t head = (std::max(l.shape("key")[2], l.shape("value")[2]) + 7) / 8 * 8;
  const auto tokens = [&](const char* name, int64_t start, int64_t end) {
    return l.Slice(l.ZeroPadded(l[name], l.shape(name), head, l.dtype()), 0, start, end);
  };
  const auto packed = [&](const char* name, int64_t start) {
    return l.Reshape(tokens(name, start, start + queries), {1, queries, l.shape(name)[1] * head});
  };
  const auto past = [&, start = first_key](const char* name) {
    return first_new == start ? ""
                              : l.Unsqueeze(l.Swap(tokens(name, start, first_new), 3, 0, 1), 0);
  };
  const auto keys = static_cast<double>(key_end - first_key);
  const int64_t heads = l.shape("query")[1];
  const V output = l.EmitMany(
      "com.microsoft.GroupQueryAttention",
      {packed("query", first_query), packed("key", first_new), packed("value", first_new),
       past("key"), past("value"), l.Filled({1}, keys - 1, DType::kInt32),
       l.Filled({}, keys, DType::kInt32), "", "", "", "", l.Has("sinks") ? l.In("sinks") : ""},
      {{"num_heads", heads},
       {"kv_num_heads", l.shape("key")[1]},
       {"scale", AttentionScale(l)},
       {"softcap", l.Has("softcap") ? l.Float("softcap") : 0.0},
       {"local_window_size", l.Has("window_left") ? l.Int("window_left") + 1 : -1}},
      3)[0];
  return l.Slice(l.Reshape(output, {queries, heads, head}), 2, 0, l.shape("value")[2]);
}

V VarlenAttention(L& l) {
  RequireOneDType(l, {"sinks"});
  L::Require(
      l.Bool("causal") && !l.Has("alibi_slopes") && !l.Bool("return_lse") && AttentionScale(l) != 0,
      "such a GroupQueryAttention");
  const std::vector<int64_t>& offsets = l.tensor("cu_seqlens_q").ints;
  Vs parts;
  for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
    if (offsets[i + 1] > offsets[i]) parts.push_back(GroupQueryAttention(l, i));
  }
  return l.Emit("Concat", parts, {{"axis", int64_t{0}}});
}

// Returns the norm of input + skip, and that sum.
Vs SkipNorm(L& l, const char* type, const V& skip, const V& bias) {
  RequireOneDType(l, {"residual", "weight", "bias"});
  L::Require(l.Has("weight") && l.rank("weight") == 1,
             "skip norm without a weight, or over several axes");
  const Shape shape = l.shape("input");
  const Shape rows = {1, Numel(shape) / shape.back(), shape.back()};
  const Vs results =
      l.EmitMany(type, {l.Reshape(l.In(), rows), l.Reshape(skip, rows), l["weight"], bias},
                 {{"epsilon", l.Float("eps")}}, 4);
  return {l.Reshape(results[0], shape), l.Reshape(results[3], shape)};
}

// Models have their zero points packed like the codes. Only fractions need floats.
V ZeroPoints(L& l) {
  if (!l.Has("zeros")) return "";
  const Tensor& zeros = l.tensor("zeros");
  const int64_t bits = l.Int("bits");
  if (!std::ranges::all_of(
          zeros.values, [&](double z) { return z == std::trunc(z) && z >= 0 && z < 1 << bits; })) {
    L::Require(bits != 8, "fractions as zero points of 8-bit codes");
    return l["zeros"];
  }
  const int64_t groups = zeros.shape[1];
  Tensor packed = Tensor::Zeros(DType::kUInt8, {zeros.shape[0], DivideUp(groups * bits, 8)});
  for (int64_t i = 0; i < zeros.numel(); ++i) {
    const int64_t bit = i % groups * bits;
    packed.ints[i / groups * packed.shape[1] + bit / 8] |= static_cast<int64_t>(zeros.values[i])
                                                           << bit % 8;
  }
  return l.Constant(std::move(packed));
}

V MatMulNBits(L& l) {
  RequireOneDType(l, {"scales", "zeros"});
  L::Require(l.Is("packing", "rows") && l.result().shape.back() > 0, "such packing");
  const int64_t k = l.shape("input").back();
  const int64_t n = l.shape("packed")[0];
  const int64_t bits = l.Int("bits");
  const int64_t block =
      l.shape("scales")[1] > 1
          ? l.Int("group_size")
          : static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(k, 16)));
  L::Require(block >= 16 && block <= 256 && std::has_single_bit<uint64_t>(block),
             "such a block size");
  const Shape blobs = {n, l.shape("scales")[1], block * bits / 8};
  const V codes = l.Reshape(
      l.ZeroPadded(l["packed"], l.shape("packed"), blobs[1] * blobs[2], DType::kUInt8), blobs);
  return l.Emit("com.microsoft.MatMulNBits", {l.In(), codes, l["scales"], ZeroPoints(l)},
                {{"K", k}, {"N", n}, {"bits", bits}, {"block_size", block}});
}

Vs CausalConv(L& l) {
  RequireOneDType(l, {"weight", "bias", "state"});
  return l.EmitMany("com.microsoft.CausalConvWithState",
                    {l.In(), l.Unsqueeze(l["weight"], 1), l["bias"], l["state"]},
                    {{"activation", l.Has("activation") ? "silu" : "none"}}, 2);
}

Vs DeltaRule(L& l) {
  RequireOneDType(l, {"gate", "beta", "state"});
  L::Require(!l.Has("cu_seqlens") && l.dtype() == DType::kFloat32 && AttentionScale(l) != 0,
             "such a LinearAttention");
  const Shape value = l.shape("value");
  const auto packed = [&](const char* name) {
    return l.Reshape(l[name], {value[0], value[1], value[2] * l.shape(name)[3]});
  };
  const Vs results = l.EmitMany(
      "com.microsoft.LinearAttention",
      {packed("query"), packed("key"), packed("value"), l["state"], l["gate"], l["beta"]},
      {{"q_num_heads", value[2]},
       {"kv_num_heads", value[2]},
       {"update_rule", "gated_delta"},
       {"scale", AttentionScale(l)}},
      2);
  return {l.Reshape(results[0], value), results[1]};
}

}  // namespace

void AddContrib(Lowerings& t) {
  t["scaled_dot_product_attention"] = MultiHeadAttention;
  t["varlen_attention"] = VarlenAttention;
  t["rope"] = [](L& l) {
    L::Require(l.shape("cos")[0] >= l.shape("input")[0],
               "contrib rotation by tables shorter than the sequence");
    return Rotary(l, /*contrib=*/true);
  };
  t["layer_norm"] = [](L& l) {
    return SkipNorm(l, "com.microsoft.SkipLayerNormalization",
                    l.Filled(l.shape("input"), 0, l.dtype()), l["bias"])[0];
  };
  t["add_rms_norm"] = [](L& l) {
    L::Require(l.Float("weight_offset") == 0, "such a weight");
    return SkipNorm(l, "com.microsoft.SkipSimplifiedLayerNormalization", l["residual"], "");
  };
  t["weight_only_matmul"] = MatMulNBits;
  t["causal_conv1d"] = CausalConv;
  t["gated_delta_rule"] = DeltaRule;
}

}  // namespace opsieve
