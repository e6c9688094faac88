// Products, norms, recurrent layers and losses.
#include "onnx_io/lowering.h"

namespace opsieve {
namespace {

using L = Lowering;

V Linear(L& l) {
  const bool plain_bias = l.Has("bias") && l.rank("bias") <= 2;
  if (l.rank("input") == 2 && l.rank("weight") == 2 && plain_bias && IsFloat(l.dtype()))
    return l.Emit("Gemm", {l.In(), l["weight"], l["bias"]}, {{"transB", true}});
  const V product = l.Emit("MatMul", {l.In(), l.Swap(l["weight"], 2, 0, l.rank("weight") - 1)});
  return l.Has("bias") ? l.Emit("Add", {product, l["bias"]}) : product;
}

V Baddbmm(L& l) {
  const V product = l.Scaled(l.Emit("MatMul", {l["batch1"], l["batch2"]}), l.Float("alpha"));
  // PyTorch ignores the addend then, even a NaN.
  if (l.Float("beta") == 0) return product;
  return l.Emit("Add", {product, l.Scaled(l.In(), l.Float("beta"))});
}

// `gates` lists, in ONNX's order of the gates, the position of each in PyTorch's order.
Results Recurrent(L& l, const char* type, const Ints& gates, L::Attrs attrs) {
  const bool projects = l.Takes("proj_size") && l.Int("proj_size") > 0;
  L::Require(l.Int("num_layers") == 1 && !projects && !l.Has("lengths") && l.rank("input") == 3,
             "one operator for several layers, projections, packing or a lone sequence");
  const int64_t hidden = l.Int("hidden_size");
  const bool both = l.Bool("bidirectional");
  const auto stacked = [&](const std::vector<std::string>& names) {
    Vs directions;
    for (const char* suffix : {"_l0", "_l0_reverse"}) {
      if (!both && !directions.empty()) break;
      Vs parts;
      for (const std::string& name : names) {
        for (const int64_t gate : gates)
          parts.push_back(l.Slice(l[name + suffix], 0, gate * hidden, (gate + 1) * hidden));
      }
      directions.push_back(l.Unsqueeze(l.Emit("Concat", parts, {{"axis", int64_t{0}}}), 0));
    }
    return l.Emit("Concat", directions, {{"axis", int64_t{0}}});
  };
  const int64_t time = l.Bool("batch_first") ? 1 : 0;
  attrs.insert(attrs.end(),
               {{"hidden_size", hidden}, {"direction", both ? "bidirectional" : "forward"}});
  Vs results =
      l.EmitMany(type,
                 {l.Swap(l.In(), 3, 0, time), stacked({"weight_ih"}), stacked({"weight_hh"}),
                  l.Bool("bias") ? stacked({"bias_ih", "bias_hh"}) : "", "", l["hx"], l["cx"]},
                 attrs, l.results());
  results[0] = l.Reshape(l.Emit("Transpose", {results[0]},
                                {{"perm", time == 1 ? Ints{2, 0, 1, 3} : Ints{0, 2, 1, 3}}}),
                         l.result().shape);
  return results;
}

V OrFilled(L& l, const char* name, const Shape& shape, double number) {
  return l.Has(name) ? l[name] : l.Filled(shape, number, l.dtype());
}

V ChannelNorm(L& l, const char* type, L::Attrs attrs = {}, const Vs& statistics = {}) {
  for (const char* name : {"weight", "bias", "running_mean"})
    L::Require(!l.Has(name) || l.tensor(name).dtype == l.dtype(), "parameters of another dtype");
  const Shape channels = {l.shape("input")[1]};
  Vs inputs = {l.In(), OrFilled(l, "weight", channels, 1), OrFilled(l, "bias", channels, 0)};
  inputs.insert(inputs.end(), statistics.begin(), statistics.end());
  attrs.emplace_back("epsilon", l.Float("eps"));
  return l.Emit(type, inputs, attrs);
}

V TrailingNorm(L& l, const char* type, int64_t opset) {
  l.Needs(opset);
  L::Require(l.Has("eps"), "epsilon that follows the dtype");
  for (const char* name : {"weight", "bias"})
    L::Require(!l.Has(name) || l.tensor(name).dtype == l.dtype(), "parameters of another dtype");
  const Shape shape = l.List("normalized_shape");
  L::Require(l.dtype() != DType::kFloat64, "statistics in float64");
  return l.Emit(type, {l.In(), OrFilled(l, "weight", shape, 1), l["bias"]},
                {{"axis", -Rank(shape)}, {"epsilon", l.Float("eps")}});
}

void AddNorms(Lowerings& t) {
  t["batch_norm"] = [](L& l) {
    L::Require(!l.Bool("training"), "such training mode");
    return ChannelNorm(l, "BatchNormalization", {}, {l["running_mean"], l["running_var"]});
  };
  t["instance_norm"] = [](L& l) {
    return l.Bool("use_input_stats")
               ? ChannelNorm(l, "InstanceNormalization")
               : ChannelNorm(l, "BatchNormalization", {}, {l["running_mean"], l["running_var"]});
  };
  t["group_norm"] = [](L& l) {
    l.Needs(21);
    L::Require(l.dtype() != DType::kFloat64, "statistics in float64");
    return ChannelNorm(l, "GroupNormalization", {{"num_groups", l.Int("num_groups")}});
  };
  t["layer_norm"] = [](L& l) { return TrailingNorm(l, "LayerNormalization", 17); };
  t["rms_norm"] = [](L& l) { return TrailingNorm(l, "RMSNormalization", 23); };
  t["add_rms_norm"] = [](L& l) {
    l.Needs(23);
    L::Require(l.dtype() != DType::kFloat64, "statistics in float64");
    L::Require(l.Float("weight_offset") == 0 && l.tensor("weight").dtype == l.dtype(),
               "such a weight");
    const V sum = l.Emit("Add", {l.In(), l.In("residual")});
    return Vs{l.Emit("RMSNormalization", {sum, l["weight"]}, {{"epsilon", l.Float("eps")}}), sum};
  };
  t["local_response_norm"] = [](L& l) {
    L::Require(l.Int("size") % 2 == 1 && l.rank("input") == 4, "even window, or other rank than 4");
    return l.Emit("LRN", {l.In()},
                  {{"size", l.Int("size")},
                   {"alpha", l.Float("alpha")},
                   {"beta", l.Float("beta")},
                   {"bias", l.Float("k")}});
  };
}

V Reduced(L& l, const V& losses) {
  L::Require(!l.Is("reduction", "mean") || l.tensor("input").numel() > 0, "mean of nothing");
  return l.Is("reduction", "none")
             ? losses
             : l.Reduce(l.Is("reduction", "sum") ? "Sum" : "Mean", losses, {}, false);
}

V Difference(L& l) {
  L::Require(!l.Has("weight"), "weighted form of this loss");
  return l.Emit("Sub", {l.In(), l.In("target")});
}

V ClassLoss(L& l, const char* type) {
  l.Needs(12);
  const bool smooths = l.Takes("label_smoothing") && l.Float("label_smoothing") != 0;
  L::Require(l.rank("input") > 1 && l.tensor("target").dtype == DType::kInt64 && !smooths,
             "lone sample, probability targets or smoothing");
  return l.Emit(type, {l.In(), l["target"], l["weight"]},
                {{"ignore_index", l.Int("ignore_index")}, {"reduction", l.Word("reduction")}});
}

}  // namespace

void AddLayers(Lowerings& t) {
  t["linear"] = Linear;
  t["matmul"] = [](L& l) { return l.Emit("MatMul", {l.In(), l["other"]}); };
  t["addmm"] = [](L& l) {
    L::Require(IsFloat(l.dtype()), "integer alpha and beta");
    if (l.Float("beta") == 0) l.Needs(11);
    return l.Emit("Gemm", {l["mat1"], l["mat2"], l.Float("beta") == 0 ? "" : l.In()},
                  {{"alpha", l.Float("alpha")}, {"beta", l.Float("beta")}});
  };
  t["baddbmm"] = Baddbmm;
  t["embedding"] = [](L& l) { return l.Emit("Gather", {l["weight"], l["input"]}); };
  t["lstm"] = [](L& l) { return Recurrent(l, "LSTM", {0, 3, 1, 2}, {}); };
  t["gru"] = [](L& l) { return Recurrent(l, "GRU", {1, 0, 2}, {{"linear_before_reset", true}}); };
  t["rnn"] = [](L& l) {
    const std::string word = l.Is("nonlinearity", "relu") ? "Relu" : "Tanh";
    return Recurrent(l, "RNN", {0},
                     {{"activations", l.Bool("bidirectional") ? word + " " + word : word}});
  };
  t["l1_loss"] = [](L& l) { return Reduced(l, l.Emit("Abs", {Difference(l)})); };
  t["mse_loss"] = [](L& l) {
    const V difference = Difference(l);
    return Reduced(l, l.Emit("Mul", {difference, difference}));
  };
  t["nll_loss"] = [](L& l) { return ClassLoss(l, "NegativeLogLikelihoodLoss"); };
  t["cross_entropy"] = [](L& l) { return ClassLoss(l, "SoftmaxCrossEntropyLoss"); };
  AddNorms(t);
}

}  // namespace opsieve
