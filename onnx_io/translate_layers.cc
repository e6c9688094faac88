// Reads products, norms, softmaxes and reductions.
#include <algorithm>

#include "onnx_io/translation.h"

namespace opsieve {
namespace {

using S = Translation;

Tensor ReadGemm(S& s) {
  const double alpha = s.Get("alpha", 1.0);
  const double beta = s.Get("beta", 1.0);
  const auto operand = [&](size_t position, const char* transposed) {
    return s.Int(transposed, 0) == 0
               ? s[position]
               : s.Unary("transpose", s[position], {{"dim0", int64_t{-1}}, {"dim1", int64_t{-2}}});
  };
  const Tensor a = operand(0, "transA");
  const Tensor* c = s.Optional(2);
  if (s.Int("transB", 0) != 0 && s[1].rank() == 2 && alpha == 1 && beta == 1 &&
      (c == nullptr || c->shape == Sublist(s[1].shape, 0, 1)))
    return s.Call("linear", {{"input", &a}, {"weight", &s[1]}, {"bias", c}});
  const Tensor b = operand(1, "transB");
  if (c == nullptr && alpha == 1) return s.Binary("matmul", a, b);
  const Tensor zero = Tensor::Zeros(a.dtype, {});
  const auto scalar = [&](double x) {
    return IsIntegral(a.dtype) && x == std::trunc(x) && std::fabs(x) < 0x1p31
               ? Attr(static_cast<int64_t>(x))
               : x;
  };
  if (a.rank() != 2 || b.rank() != 2) {
    const Tensor product =
        s.Binary("add", zero, s.Binary("matmul", a, b), {{"alpha", scalar(alpha)}});
    return c != nullptr ? s.Binary("add", product, *c, {{"alpha", scalar(beta)}}) : product;
  }
  return s.Call("addmm", {{"input", c != nullptr ? c : &zero}, {"mat1", &a}, {"mat2", &b}},
                {{"alpha", scalar(alpha)}, {"beta", scalar(beta)}});
}

// The scale and the bias broadcast against all of the input.
Tensors ReadTrailingNorm(S& s, const std::string& op) {
  const int64_t axis = S::Axis(s.Int("axis", -1), s[0].rank());
  const Shape shape = Sublist(s[0].shape, axis);
  const double eps = s.Get("epsilon", 1e-5);
  const bool fused = std::ranges::all_of(std::span(s.inputs).subspan(1), [&](const Tensor* each) {
    return each == nullptr || (each->shape == shape && each->dtype == s[0].dtype);
  });
  Tensors results = s.Call(op,
                           {{"input", &s[0]},
                            {"weight", fused ? &s[1] : nullptr},
                            {"bias", fused ? s.Optional(2) : nullptr}},
                           {{"normalized_shape", shape}, {"eps", eps}});
  if (!fused) results[0] = s.Binary("mul", s.As(results[0], s[1].dtype), s[1]);
  if (!fused && s.Optional(2) != nullptr) results[0] = s.Binary("add", results[0], s[2]);
  if (!s.Wants(1) && !s.Wants(2)) return results;
  const Tensor x = s.As(s[0], DType::kFloat32);
  const Axes axes = AxisRange(axis, x.rank());
  results.push_back(s.Unary("mean", x, {{"dim", axes}, {"keepdim", true}}));
  const Tensor variance =
      s.Unary("var", x, {{"dim", axes}, {"correction", int64_t{0}}, {"keepdim", true}});
  results.push_back(s.Unary("rsqrt", s.Binary("add", variance, FilledTensor(x.dtype, {}, eps))));
  return results;
}

Tensors ReadBatchNorm(S& s) {
  const bool trains = s.Int("training_mode", 0) != 0;
  Tensors results = s.Call("batch_norm",
                           {{"input", &s[0]},
                            {"weight", &s[1]},
                            {"bias", &s[2]},
                            {"running_mean", trains ? nullptr : &s[3]},
                            {"running_var", trains ? nullptr : &s[4]}},
                           {{"eps", s.Get("epsilon", 1e-5)}, {"training", trains}});
  if (!trains) return results;
  // Unlike PyTorch's, the running variance is the population's.
  const Axes axes = Without(AxisRange(0, s[0].rank()), 1);
  const Tensor mean = s.Unary("mean", s[0], {{"dim", axes}});
  const Tensor variance = s.Unary("var", s[0], {{"dim", axes}, {"correction", int64_t{0}}});
  for (const auto& [old, measured] : {std::pair(&s[3], &mean), {&s[4], &variance}})
    results.push_back(s.Binary("add", *old, s.Binary("sub", *measured, *old),
                               {{"alpha", 1 - s.Get("momentum", 0.9)}}));
  return results;
}

Tensor ReadGroupNorm(S& s) {
  S::Require(s[0].rank() >= 2, "this rank");
  // Before opset 21, the parameters have an entry for each group.
  const auto for_channels = [&](const Tensor& x) {
    if (x.numel() == s[0].shape[1] || x.numel() == 0) return x;
    return Reshaped(s.Expanded(Reshaped(x, {x.numel(), 1}), {x.numel(), s[0].shape[1] / x.numel()}),
                    {s[0].shape[1]});
  };
  const Tensor weight = for_channels(s[1]);
  const Tensor bias = for_channels(s[2]);
  return s.Call("group_norm", {{"input", &s[0]}, {"weight", &weight}, {"bias", &bias}},
                {{"num_groups", s.Int("num_groups", 1)}, {"eps", s.Get("epsilon", 1e-5)}});
}

// Before opset 13, it takes all axes from `axis` on as one.
Tensor ReadSoftmax(S& s, const char* op) {
  const Shape shape = s[0].shape;
  const int64_t axis = S::Axis(s.Int("axis", s.opset >= 13 ? -1 : 1), Rank(shape));
  const Shape rows =
      s.opset >= 13 ? shape : Join(Sublist(shape, 0, axis), {Numel(Sublist(shape, axis))});
  return Reshaped(s.Unary(op, Reshaped(s[0], rows), {{"dim", axis}}), shape);
}

Tensor ReducedBy(S& s, const std::string& op, Tensor x) {
  Ints axes = s.List("axes", 1);
  if (axes.empty() && s.Int("noop_with_empty_axes", 0) != 0)
    return s.Unary("reshape", x, {{"shape", x.shape}});
  if (axes.empty()) axes = AxisRange(0, x.rank());
  for (int64_t& axis : axes) axis = S::Axis(axis, x.rank());
  std::ranges::sort(axes, std::greater());
  const bool keeps = s.Int("keepdims", 1) != 0;
  const DType dtype = x.dtype;
  if ((op == "max" || op == "min") && x.numel() == 0) {
    // The extreme of nothing is the other end of the dtype's range.
    S::Require(IsFloat(dtype), "an extreme of no integers");
    const Tensor none = s.Unary("sum", x, {{"dim", axes}, {"keepdim", keeps}});
    return s.Unary("fill", none, {{"value", op == "max" ? -kInf : kInf}});
  }
  if (op == "max" || op == "min") {
    for (const int64_t axis : axes) x = s.Unary(op, x, {{"dim", axis}, {"keepdim", keeps}});
    return x;
  }
  if (op != "sum" && IsIntegral(dtype)) x = s.As(x, DType::kFloat64);
  return s.As(s.Unary(op, x, {{"dim", axes}, {"keepdim", keeps}}), dtype);
}

// The catalogue's op may pick any of equal elements, and ONNX's picks the first.
Tensors ReadTopK(S& s) {
  const int64_t axis = S::Axis(s.Int("axis", -1), s[0].rank());
  Tensors results =
      s.CallForAll("topk", {{"input", &s[0]}},
                   {{"k", s.Number("k", 1)}, {"dim", axis}, {"largest", s.Int("largest", 1) != 0}});
  const int64_t step = Numel(Sublist(s[0].shape, axis + 1));
  const int64_t k = results[0].shape[axis];
  for (int64_t i = 0; i < results[0].numel(); ++i) {
    const int64_t row = i / (k * step) * s[0].shape[axis] * step + i % step;
    const bool repeats = i / step % k > 0 && SameElement(results[0], i, results[0], i - step);
    int64_t at = repeats ? results[1].ints[i - step] + 1 : 0;
    while (at < s[0].shape[axis] && !SameElement(s[0], row + at * step, results[0], i)) ++at;
    if (at < s[0].shape[axis]) results[1].ints[i] = at;
  }
  return results;
}

void AddReductionReaders(Translators& t) {
  for (const auto& [type, op] : {std::pair("ReduceMean", "mean"),
                                 {"ReduceSum", "sum"},
                                 {"ReduceMax", "max"},
                                 {"ReduceMin", "min"},
                                 {"ReduceLogSumExp", "logsumexp"}})
    t[type] = [name = op](S& s) { return ReducedBy(s, name, s[0]); };
  const auto squares = [](S& s) { return ReducedBy(s, "sum", s.Binary("mul", s[0], s[0])); };
  t["ReduceSumSquare"] = squares;
  t["ReduceL2"] = [=](S& s) { return s.As(s.Unary("sqrt", squares(s)), s[0].dtype); };
  t["ReduceL1"] = [](S& s) { return ReducedBy(s, "sum", s.Unary("abs", s[0])); };
  for (const auto& [type, op] : {std::pair("ArgMax", "argmax"), {"ArgMin", "argmin"}}) {
    t[type] = [name = op](S& s) {
      const int64_t axis = S::Axis(s.Int("axis", 0), s[0].rank());
      const bool last = s.Int("select_last_index", 0) != 0;
      std::vector<int64_t> order = IndexRange(0, s[0].shape[axis]);
      if (last) std::ranges::reverse(order);
      Tensor found = s.Unary(name, Crop(s[0], axis, order),
                             {{"dim", axis}, {"keepdim", s.Int("keepdims", 1) != 0}});
      for (int64_t& index : found.ints) index = order[index];
      return found;
    };
  }
  t["TopK"] = ReadTopK;
  t["CumSum"] = [](S& s) {
    S::Require(s[1].ints.size() == 1, "such an axis");
    const int64_t axis = S::Axis(s[1].ints[0], s[0].rank());
    std::vector<int64_t> order = IndexRange(0, s[0].shape[axis]);
    if (s.Int("reverse", 0) != 0) std::ranges::reverse(order);
    const Tensor sums = Crop(
        s.As(s.Unary("cumsum", Crop(s[0], axis, order), {{"dim", axis}}), s[0].dtype), axis, order);
    return s.Int("exclusive", 0) != 0 ? s.Binary("sub", sums, s[0]) : sums;
  };
}

}  // namespace

void AddLayerReaders(Translators& t) {
  t["Gemm"] = ReadGemm;
  t["MatMul"] = [](S& s) { return s.Binary("matmul", s[0], s[1]); };
  t["BatchNormalization"] = ReadBatchNorm;
  t["InstanceNormalization"] = [](S& s) {
    return s.Call("instance_norm", {{"input", &s[0]}, {"weight", &s[1]}, {"bias", &s[2]}},
                  {{"eps", s.Get("epsilon", 1e-5)}});
  };
  t["GroupNormalization"] = ReadGroupNorm;
  t["LayerNormalization"] = [](S& s) { return ReadTrailingNorm(s, "layer_norm"); };
  t["RMSNormalization"] = [](S& s) { return ReadTrailingNorm(s, "rms_norm"); };
  t["Softmax"] = [](S& s) { return ReadSoftmax(s, "softmax"); };
  t["LogSoftmax"] = [](S& s) { return ReadSoftmax(s, "log_softmax"); };
  AddReductionReaders(t);
}

}  // namespace opsieve
