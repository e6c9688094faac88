// Reads the operators that make, pick or rearrange elements.
#include <algorithm>

#include "onnx_io/translation.h"

namespace opsieve {
namespace {

using S = Translation;

Tensor FromTheFront(Tensor index, int64_t size) {
  index.dtype = IsIntegral(index.dtype) ? DType::kInt64 : index.dtype;
  for (int64_t& at : index.ints) at += at < 0 ? size : 0;
  return index;
}

Tensor ReadGather(S& s) {
  const int64_t axis = S::Axis(s.Int("axis", 0), s[0].rank());
  Tensor index = FromTheFront(s[1], s[0].shape[axis]);
  if (axis == 0 && s[0].rank() == 2 && IsFloat(s[0].dtype))
    return s.Call("embedding", {{"input", &index}, {"weight", &s[0]}});
  const Shape shape =
      Join(Join(Sublist(s[0].shape, 0, axis), index.shape), Sublist(s[0].shape, axis + 1));
  index.shape = {index.numel()};
  return Reshaped(s.Call("index_select", {{"input", &s[0]}, {"index", &index}}, {{"dim", axis}}),
                  shape);
}

Tensor SliceOfAxis(S& s, const Tensor& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  for (int64_t* each : {&start, &end, &step})
    *each = std::clamp(*each, -2 * kMaxElements, 2 * kMaxElements);
  if (step >= 0)
    return s.Unary("slice", x, {{"dim", axis}, {"start", start}, {"end", end}, {"step", step}});
  const int64_t size = x.shape[axis];
  std::vector<int64_t> picked;
  const int64_t last = std::max<int64_t>(end < 0 ? end + size : end, -1);
  for (int64_t at = std::min(std::max<int64_t>(start < 0 ? start + size : start, 0), size - 1);
       at > last; at += step)
    picked.push_back(at);
  const Tensor index = IndexTensor(std::move(picked));
  return s.Call("index_select", {{"input", &x}, {"index", &index}}, {{"dim", axis}});
}

Tensor ReadSlice(S& s) {
  const Ints starts = s.List("starts", 1);
  const Ints ends = s.List("ends", 2);
  const Ints axes = s.List("axes", 3, AxisRange(0, Rank(starts)));
  const Ints steps = s.List("steps", 4, Ints(starts.size(), 1));
  S::Require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "such lists");
  Tensor x = s[0];
  for (size_t i = 0; i < starts.size(); ++i)
    x = SliceOfAxis(s, x, S::Axis(axes[i], x.rank()), starts[i], ends[i], steps[i]);
  return x;
}

Tensors ReadSplit(S& s) {
  const int64_t axis = S::Axis(s.Int("axis", 0), s[0].rank());
  const int64_t count = std::ssize(s.node.outputs);
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : s.List("split", 1, Ints(count, DivideUp(s[0].shape[axis], count)))) {
    S::Require(size >= 0 && size <= kMaxElements && std::ssize(parts) < count, "such lists");
    parts.push_back(SliceOfAxis(s, s[0], axis, start, start + size, 1));
    start += size;
  }
  return parts;
}

Tensor ReadTrilu(S& s) {
  S::Require(s[0].rank() >= 2, "this rank");
  const int64_t diagonal = s.Optional(1) != nullptr && s[1].ints.size() == 1 ? s[1].ints[0] : 0;
  const int64_t columns = s[0].shape.back();
  Tensor mask = FilledTensor(DType::kBool, Sublist(s[0].shape, s[0].rank() - 2), 0);
  for (int64_t i = 0; i < mask.numel(); ++i) {
    const int64_t above = i % columns - i / columns;
    mask.ints[i] = (s.Int("upper", 1) != 0 ? above < diagonal : above > diagonal) ? 1 : 0;
  }
  return s.Call("masked_fill", {{"input", &s[0]}, {"mask", &mask}}, {{"value", int64_t{0}}});
}

void AddShapeReaders(Translators& t) {
  t["Reshape"] = [](S& s) {
    Ints shape = s.List("shape", 1);
    for (int64_t axis = 0; axis < std::min(Rank(shape), s[0].rank()); ++axis) {
      if (shape[axis] == 0 && s.Int("allowzero", 0) == 0) shape[axis] = s[0].shape[axis];
    }
    return s.Unary("reshape", s[0], {{"shape", shape}});
  };
  t["Flatten"] = [](S& s) {
    const int64_t axis =
        s.Int("axis", 1) == s[0].rank() ? s[0].rank() : S::Axis(s.Int("axis", 1), s[0].rank());
    return s.Unary(
        "reshape", s[0],
        {{"shape", Ints{Numel(Sublist(s[0].shape, 0, axis)), Numel(Sublist(s[0].shape, axis))}}});
  };
  t["Squeeze"] = [](S& s) {
    const Ints axes = s.List("axes", 1);
    return s.Unary("squeeze", s[0], {{"dim", axes.empty() ? Attr() : axes}});
  };
  t["Unsqueeze"] = [](S& s) {
    Ints axes = s.List("axes", 1);
    Shape shape = s[0].shape;
    for (int64_t& axis : axes) axis = S::Axis(axis, Rank(shape) + Rank(axes));
    std::ranges::sort(axes);
    for (const int64_t axis : axes) shape.insert(shape.begin() + std::min(axis, Rank(shape)), 1);
    return axes.size() == 1 ? s.Unary("unsqueeze", s[0], {{"dim", axes[0]}})
                            : s.Unary("reshape", s[0], {{"shape", shape}});
  };
  t["Shape"] = [](S& s) {
    const int64_t rank = s[0].rank();
    const int64_t start = std::clamp(WrapAxis(s.Int("start", 0), rank), int64_t{0}, rank);
    const int64_t end = std::clamp(WrapAxis(s.Int("end", rank), rank), start, rank);
    return Crop(s.Unary("shape", s[0]), 0, IndexRange(start, end));
  };
  t["Size"] = [](S& s) { return Reshaped(s.Unary("shape", Reshaped(s[0], {s[0].numel()})), {}); };
}

}  // namespace

void AddArrangementReaders(Translators& t) {
  t["Transpose"] = [](S& s) {
    const Axes order = AxisRange(0, s[0].rank());
    return s.Unary("permute", s[0], {{"dims", s.Get("perm", Ints(order.rbegin(), order.rend()))}});
  };
  t["Expand"] = [](S& s) {
    return s.Unary("expand", s[0],
                   {{"size", Broadcast(s[0].shape, s.List("shape", 1)).value_or(Shape{-2})}});
  };
  t["Tile"] = [](S& s) { return s.Unary("repeat", s[0], {{"repeats", s.List("repeats", 1)}}); };
  t["Concat"] = [](S& s) {
    S::Inputs parts;
    for (size_t i = 0; i < s.inputs.size(); ++i) parts.emplace_back(EntryName("tensors", i), &s[i]);
    return s.Call("cat", parts, {{"dim", s.Int("axis", 0)}});
  };
  t["ConstantOfShape"] = [](S& s) {
    const Tensor value = s.node.value.value_or(Tensor::Zeros(DType::kFloat32, {1}));
    return s.Call("full", {},
                  {{"size", s.List("shape", 0)},
                   {"fill_value", S(s.node, {&value}, s.opset).Number("", 0)},
                   {"dtype", Name(value.dtype)}});
  };
  t["Range"] = [](S& s) {
    const S::Attrs bounds = {{"start", s.Number("start", 0)},
                             {"end", s.Number("limit", 1)},
                             {"step", s.Number("delta", 2)},
                             {"dtype", Name(s[0].dtype)}};
    // PyTorch refuses a step that leads away from the end.
    const bool none = s[0].numel() * s[1].numel() * s[2].numel() == 1 &&
                      (s[1].At(0) - s[0].At(0)) * s[2].At(0) < 0;
    return none ? s.Call("full", {}, {{"size", Ints{0}}, {"fill_value", int64_t{0}}, bounds.back()})
                : s.Call("arange", {}, bounds);
  };
  t["GatherElements"] = [](S& s) {
    const int64_t axis = S::Axis(s.Int("axis", 0), s[0].rank());
    const Tensor index = FromTheFront(s[1], s[0].shape[axis]);
    return s.Call("gather", {{"input", &s[0]}, {"index", &index}}, {{"dim", axis}});
  };
  t["Gather"] = ReadGather;
  t["Slice"] = ReadSlice;
  t["Split"] = ReadSplit;
  t["Trilu"] = ReadTrilu;
  AddShapeReaders(t);
}

}  // namespace opsieve
