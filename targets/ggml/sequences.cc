// Rotary embedding, flash attention and the scans.
#include <cmath>

#include "targets/ggml/graph.h"

namespace opsieve::ggml {
namespace {

using G = Graph;

Tensor Rope(G& g) {
  const int64_t pairs = g.Has("pairs") ? g.Int("pairs") : g.Input("input").shape(2) / 2;
  const int mode = g.Bool("interleaved") ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
  return ggml_rope_ext(g, g["input"], g.Indices("positions"), nullptr, static_cast<int>(2 * pairs),
                       mode,
                       /*n_ctx_orig=*/0, g.Float("base"), g.Float("scale"), /*ext_factor=*/0,
                       /*attn_factor=*/1, /*beta_fast=*/0, /*beta_slow=*/0);
}

float Scale(const G& g) {
  return static_cast<float>(g.Has("scale") ? g.Float("scale")
                                           : 1 / std::sqrt(g.Input("query").shape(-1)));
}

Tensor Mask(G& g, int64_t queries, int64_t keys,
            const std::function<bool(int64_t, int64_t)>& hides) {
  return g.Filled(GGML_TYPE_F16, {keys, queries},
                  [&](int64_t i) { return hides(i / keys, i % keys) ? -INFINITY : 0; });
}

Tensor Attention(G& g) {
  Tensor query = InFloat32(g, g["query"]);
  Tensor mask = nullptr;
  if (g.Has("attn_mask")) {
    const TensorView given = g.Input("attn_mask");
    Require(given.rank() > 0, "a mask without axes");
    mask = given.dtype() != kBool
               ? g["attn_mask"]
               : g.Filled(GGML_TYPE_F16, {given.shape().rbegin(), given.shape().rend()},
                          [&](int64_t i) { return given.at<bool>(i) ? 0 : -INFINITY; });
    mask = ggml_repeat_4d(g, mask, g["key"]->ne[1], query->ne[1], mask->ne[2], mask->ne[3]);
  } else if (g.Bool("is_causal")) {
    mask = Mask(g, query->ne[1], g["key"]->ne[1], std::less<>());
  }
  return ggml_permute(g, ggml_flash_attn_ext(g, query, g["key"], g["value"], mask, Scale(g), 0, 0),
                      0, 2, 1, 3);
}

// The tokens of one sequence, as [heads, tokens, dim].
Tensor Sequence(G& g, Tensor x, const char* offsets, int64_t sequence) {
  const int64_t start = g.Index(offsets, sequence);
  Require(ggml_is_contiguous_rows(x), "a view of rows that are not contiguous");
  return ggml_view_3d(g, x, x->ne[0], g.Index(offsets, sequence + 1) - start, x->ne[1], x->nb[2],
                      x->nb[1], start * x->nb[2]);
}

Tensor VarlenAttention(G& g) {
  const int64_t sequences = g.Input("cu_seqlens_q").size() - 1;
  Require(sequences <= 64, "more than 64 sequences");
  Tensor queries = InFloat32(g, g["query"]);
  Tensor whole = nullptr;
  for (int64_t s = 0; s < sequences; ++s) {
    Tensor query = Sequence(g, queries, "cu_seqlens_q", s);
    Tensor key = Sequence(g, g["key"], "cu_seqlens_k", s);
    if (query->ne[1] == 0) continue;
    Require(key->ne[1] > 0, "a sequence without keys");
    Tensor mask = Mask(g, query->ne[1], key->ne[1], [&](int64_t i, int64_t j) {
      const int64_t place = i + key->ne[1] - query->ne[1];
      return (g.Bool("causal") && j > place) ||
             (g.Has("window_left") && j < place - g.Int("window_left"));
    });
    Tensor part = ggml_flash_attn_ext(g, query, key, Sequence(g, g["value"], "cu_seqlens_k", s),
                                      mask, Scale(g), 0, g.Has("softcap") ? g.Float("softcap") : 0);
    if (g.Has("sinks"))
      ggml_flash_attn_ext_add_sinks(part, ggml_cast(g, g["sinks"], GGML_TYPE_F32));
    whole = whole != nullptr ? ggml_concat(g, whole, part, 2) : part;
  }
  Require(whole != nullptr, "no query");
  return whole;
}

Tensor Transposed(G& g, Tensor x) { return ggml_cont(g, ggml_transpose(g, x)); }

Tensor StateOr(G& g, const Sizes& sizes) {
  return g.Has("state") ? g["state"] : g.Filled(GGML_TYPE_F32, sizes, [](int64_t) { return 0; });
}

Tensors CausalConv(G& g) {
  Tensor x = g["input"];
  const int64_t kept = g["weight"]->ne[0] - 1;
  Tensor all = ggml_concat(g, StateOr(g, {kept, x->ne[1], x->ne[2]}), x, 0);
  return {Transposed(g, ggml_ssm_conv(g, all, g["weight"])),
          ggml_cont(g, ggml_view_3d(g, all, kept, x->ne[1], x->ne[2], all->nb[1], all->nb[2],
                                    x->ne[0] * all->nb[0]))};
}

// A scan gives its outputs and then its last state, in one tensor.
Tensor Part(G& g, Tensor both, int64_t start, const Sizes& sizes) {
  Tensor flat =
      ggml_view_1d(g, both, sizes[0] * sizes[1] * sizes[2] * sizes[3], start * sizeof(float));
  return ggml_reshape_4d(g, flat, sizes[0], sizes[1], sizes[2], sizes[3]);
}

// Each channel is a head of one element.
Tensors SelectiveScan(G& g) {
  const auto [time, dim, batch, unused] = g["u"]->ne;
  const int64_t n = g["A"]->ne[0];
  const auto by_step = [&](const char* name, int64_t width, int64_t heads) {
    return ggml_reshape_4d(g, Transposed(g, g[name]), width, heads, g["u"]->ne[0], g["u"]->ne[2]);
  };
  Tensor both =
      ggml_ssm_scan(g, ggml_cont_4d(g, StateOr(g, {n, dim, batch}), n, 1, dim, batch),
                    by_step("u", 1, dim), Transposed(g, g["delta"]), g["A"], by_step("B", n, 1),
                    by_step("C", n, 1), g.Filled(GGML_TYPE_I32, {batch}, std::identity()), 1);
  return {Transposed(g, Part(g, both, 0, {dim, time, batch, 1})),
          Part(g, both, dim * time * batch, {n, dim, batch, 1})};
}

// ggml holds the state as [value dim, key dim].
Tensors DeltaRule(G& g) {
  const auto [dim, heads, time, batch] = g["value"]->ne;
  const Sizes state = {dim, dim, heads, batch};
  const auto scalars = [&](const char* name) {
    return ggml_cont_4d(g, g[name], 1, g[name]->ne[0], g[name]->ne[1], g[name]->ne[2]);
  };
  Tensor both = ggml_gated_delta_net(g, g["query"], g["key"], g["value"], scalars("gate"),
                                     scalars("beta"), Transposed(g, StateOr(g, state)), 1);
  return {Part(g, both, 0, {dim, heads, time, batch}),
          Transposed(g, Part(g, both, ggml_nelements(g["value"]), state))};
}

[[maybe_unused]] const bool kDefined = [] {
  DefineWithGradient("rope_from_positions", {.dtypes = {kFloat32, kFloat16}, .options = "*"},
                     [](G& g) { return Rope(g); });
  Define("scaled_dot_product_attention",
         {.dtypes = Floats(),
          .options = "attn_mask is_causal scale enable_gqa",
          .takes = "query.rank == 4 and key.rank == 4"},
         [](G& g) { return Attention(g); });
  Define("varlen_attention",
         {.dtypes = Floats(), .options = "sinks scale causal window_left softcap"},
         [](G& g) { return VarlenAttention(g); });
  Define("causal_conv1d", {.options = "state", .takes = "weight.shape[1] > 1"},
         [](G& g) { return CausalConv(g); });
  Define("selective_scan",
         {.options = "state delta_softplus",
          .takes = "delta_softplus and B.rank == 3 and C.rank == 3"},
         [](G& g) { return SelectiveScan(g); });
  Define("gated_delta_rule", {.options = "state", .takes = "key.shape[3] == value.shape[3]"},
         [](G& g) { return DeltaRule(g); });
  return true;
}();

}  // namespace
}  // namespace opsieve::ggml
