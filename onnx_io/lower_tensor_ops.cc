// Reductions, arrangements and indexing.
#include <algorithm>

#include "onnx_io/lowering.h"

namespace opsieve {
namespace {

using L = Lowering;

// An empty list means that every axis is reduced.
Axes ReducedAxes(const L& l) {
  if (!l.Has("dim") || l.rank("input") == 0) return {};
  Axes axes = std::holds_alternative<Ints>(l.Get("dim")) ? l.List("dim") : Axes{l.Int("dim")};
  for (int64_t& axis : axes) axis = WrapAxis(axis, l.rank("input"));
  return axes;
}

V Total(L& l, const char* kind, const V& x) {
  return l.Reduce(kind, x, ReducedAxes(l), l.Bool("keepdim"));
}

V Variance(L& l) {
  const double count =
      static_cast<double>(l.tensor("input").numel()) / static_cast<double>(Numel(l.result().shape));
  L::Require(count > std::max(l.Float("correction"), 0.0), "variance of too few elements");
  const V deviation = l.Emit("Sub", {l.In(), l.Reduce("Mean", l.In(), ReducedAxes(l), true)});
  return l.Emit("Div", {Total(l, "SumSquare", deviation), l.Number(count - l.Float("correction"))});
}

V Position(L& l, const char* type) {
  if (l.Has("dim") && l.rank("input") > 0)
    return l.Emit(type, {l["input"]}, {{"axis", l.Axis("dim")}, {"keepdims", l.Bool("keepdim")}});
  return l.Reshape(l.Emit(type, {l.Reshape(l["input"], {l.tensor("input").numel()})}),
                   l.result().shape);
}

void AddReductions(Lowerings& t) {
  t["sum"] = [](L& l) { return Total(l, "Sum", l.In()); };
  t["mean"] = [](L& l) {
    L::Require(l.tensor("input").numel() > 0, "mean of nothing");
    return Total(l, "Mean", l.In());
  };
  t["logsumexp"] = [](L& l) { return Total(l, "LogSumExp", l.In()); };
  t["var"] = Variance;
  t["std"] = [](L& l) { return l.Emit("Sqrt", {Variance(l)}); };
  t["argmax"] = [](L& l) { return Position(l, "ArgMax"); };
  t["argmin"] = [](L& l) { return Position(l, "ArgMin"); };
  for (const bool high : {false, true}) {
    t[high ? "max" : "min"] = [=](L& l) {
      Vs results = {l.Reduce(high ? "Max" : "Min", l.In(), ReducedAxes(l),
                             l.Has("dim") && l.Bool("keepdim"))};
      if (l.results() > 1) results.push_back(Position(l, high ? "ArgMax" : "ArgMin"));
      return results;
    };
  }
  t["cumsum"] = [](L& l) {
    l.Needs(11);
    L::Require(l.rank("input") > 0, "running sum of a scalar");
    return l.Emit("CumSum", {l.In(), l.Filled({}, l.Axis("dim"), DType::kInt64)});
  };
  t["topk"] = [](L& l) {
    l.Needs(11);
    L::Require(l.rank("input") > 0 && l.Int("k") > 0, "top of a scalar, or k of 0");
    return l.EmitMany(
        "TopK", {l.In(), l.Integers({l.Int("k")})},
        {{"axis", l.Axis("dim")}, {"largest", l.Bool("largest")}, {"sorted", l.Bool("sorted")}}, 2);
  };
}

V Expand(L& l, const V& x, const Shape& shape) {
  l.Needs(8);
  return l.Emit("Expand", {x, l.Integers(shape)});
}

Vs Split(L& l, bool squeezed) {
  const int64_t axis = l.Axis("dim");
  Ints sizes;
  for (int64_t i = 0; i < l.results(); ++i) sizes.push_back(squeezed ? 1 : l.result(i).shape[axis]);
  L::Require(!sizes.empty(), "split into nothing");
  Vs parts = l.Since(13)
                 ? l.EmitMany("Split", {l.In(), l.Integers(sizes)}, {{"axis", axis}}, l.results())
                 : l.EmitMany("Split", {l.In()}, {{"axis", axis}, {"split", sizes}}, l.results());
  for (V& part : parts) part = squeezed ? l.Squeeze(part, {axis}) : part;
  return parts;
}

void AddArrangements(Lowerings& t) {
  for (const char* op : {"reshape", "flatten", "squeeze"})
    t[op] = [](L& l) { return l.Reshape(l.In(), l.result().shape); };
  t["unsqueeze"] = [](L& l) {
    return l.Unsqueeze(l.In(), WrapAxis(l.Int("dim"), l.rank("input") + 1));
  };
  t["transpose"] = [](L& l) {
    return l.Swap(l.In(), l.rank("input"), l.Axis("dim0"), l.Axis("dim1"));
  };
  t["permute"] = [](L& l) {
    Axes order = l.List("dims");
    for (int64_t& axis : order) axis = WrapAxis(axis, Rank(order));
    return order.empty() ? l.In() : l.Emit("Transpose", {l.In()}, {{"perm", order}});
  };
  t["shape"] = [](L& l) { return l.Emit("Shape", {l["input"]}); };
  t["expand"] = [](L& l) { return Expand(l, l.In(), l.result().shape); };
  t["repeat"] = [](L& l) {
    const Ints repeats = l.List("repeats");
    return l.Emit(
        "Tile",
        {l.Reshape(l.In(), Join(Ints(Rank(repeats) - l.rank("input"), 1), l.shape("input"))),
         l.Integers(repeats)});
  };
  t["cat"] = [](L& l) {
    Vs parts;
    for (const std::string& name : l.Entries("tensors")) {
      if (l.rank(name) == Rank(l.result().shape)) parts.push_back(l.In(name));
    }
    return l.Emit("Concat", parts, {{"axis", WrapAxis(l.Int("dim"), Rank(l.result().shape))}});
  };
  t["chunk"] = [](L& l) { return Split(l, /*squeezed=*/false); };
  t["unbind"] = [](L& l) { return Split(l, /*squeezed=*/true); };
  t["full"] = [](L& l) {
    return Expand(l, l.Attribute("fill_value", l.result().dtype), l.result().shape);
  };
  t["fill"] = [](L& l) { return Expand(l, l.Attribute("value", l.dtype()), l.result().shape); };
}

V Scatter(L& l, const char* reduction) {
  l.Needs(16);
  L::Require(l.rank("input") > 0 && l.shape("src") == l.shape("index") &&
                 l.rank("index") == l.rank("input"),
             "source larger than its index");
  for (int64_t axis = 0; axis < l.rank("input"); ++axis)
    L::Require(axis == l.Axis("dim") || l.shape("index")[axis] <= l.shape("input")[axis],
               "index larger than its input");
  return l.Emit("ScatterElements", {l.In(), l["index"], l["src"]},
                {{"axis", l.Axis("dim")}, {"reduction", reduction}});
}

void AddIndexing(Lowerings& t) {
  t["narrow"] = [](L& l) {
    const int64_t start =
        l.Int("start") + (l.Int("start") < 0 ? l.shape("input")[l.Axis("dim")] : 0);
    return l.Slice(l.In(), l.Axis("dim"), start, start + l.Int("length"));
  };
  t["slice"] = [](L& l) {
    return l.Slice(l.In(), l.Axis("dim"), l.Has("start") ? l.Int("start") : 0,
                   l.Has("end") ? l.Int("end") : INT64_MAX, l.Int("step"));
  };
  t["select"] = [](L& l) {
    if (l.Int("index") < 0) l.Needs(11);
    return l.Emit("Gather", {l.In(), l.Filled({}, l.Float("index"), DType::kInt64)},
                  {{"axis", l.Axis("dim")}});
  };
  t["index_select"] = [](L& l) {
    L::Require(l.rank("input") > 0 && l.rank("index") == 1, "selection from or by a scalar");
    return l.Emit("Gather", {l.In(), l["index"]}, {{"axis", l.Axis("dim")}});
  };
  t["gather"] = [](L& l) {
    l.Needs(11);
    L::Require(l.rank("input") > 0 && l.rank("index") == l.rank("input"),
               "selection from or by a scalar");
    return l.Emit("GatherElements", {l.In(), l["index"]}, {{"axis", l.Axis("dim")}});
  };
  t["scatter"] = [](L& l) { return Scatter(l, "none"); };
  t["scatter_add"] = [](L& l) { return Scatter(l, "add"); };
}

}  // namespace

void AddTensorOps(Lowerings& t) {
  AddReductions(t);
  AddArrangements(t);
  AddIndexing(t);
}

}  // namespace opsieve
