#include "onnx_io/lowering.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace opsieve {

void Lowering::Needs(int64_t opset) const {
  if (!Since(opset)) throw Inexpressible(absl::StrCat("it needs opset ", opset));
}

void Lowering::Require(bool holds, const std::string& lacking) {
  if (!holds) throw Inexpressible("ONNX has no " + lacking);
}

V Lowering::operator[](absl::string_view name) const {
  const V* value = inputs_.Find(name);
  return value != nullptr ? *value : V();
}

// No name in a case has a slash, so these names cannot collide with one.
V Lowering::NewName() {
  return absl::StrCat(op().name, "/", model_.nodes.size(), "/",
                      model_.constants.end() - model_.constants.begin());
}

Vs Lowering::EmitMany(const char* type, Vs inputs, const Attrs& attrs, int64_t count) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  OnnxNode node{type, std::move(inputs)};
  for (const auto& [name, attr] : attrs) {
    const auto* real = std::get_if<double>(&attr);
    Require(real == nullptr || dtype() != DType::kFloat64 || static_cast<float>(*real) == *real,
            "attributes in float64");
    node.attrs.Set(name, attr);
  }
  for (int64_t i = 0; i < count; ++i) node.outputs.push_back(absl::StrCat(NewName(), "/", i));
  return model_.nodes.emplace_back(std::move(node)).outputs;
}

V Lowering::EmitWithList(const char* type, const V& x, const char* name, const Ints& list,
                         int64_t since, Attrs attrs) {
  if (Since(since)) return Emit(type, {x, Integers(list)}, attrs);
  attrs.emplace_back(name, list);
  return Emit(type, {x}, attrs);
}

V Lowering::Constant(Tensor tensor) {
  const V name = NewName();
  model_.constants.Set(name, std::move(tensor));
  return name;
}

V Lowering::Filled(const Shape& shape, double number, DType dtype) {
  Require(!IsFloat(dtype) || std::isinf(number) || !std::isinf(Round(number, dtype)),
          "a constant that overflows its dtype");
  Tensor tensor = Tensor::Zeros(dtype, shape);
  for (int64_t i = 0, count = tensor.numel(); i < count; ++i)
    tensor.Set(i, IsIntegral(dtype) && dtype != DType::kBool ? std::trunc(number) : number);
  return Constant(std::move(tensor));
}

V Lowering::Attribute(absl::string_view name, DType to) {
  if (!IsIntegral(to) || ScalarDType(name) != DType::kInt64) return Filled({}, Float(name), to);
  Tensor tensor = Tensor::Zeros(to, {});
  tensor.ints = {Wrap(Int(name), to)};
  return Constant(std::move(tensor));
}

V Lowering::Integers(const Ints& list) {
  return Constant(
      {.dtype = DType::kInt64, .shape = {Rank(list)}, .ints = {list.begin(), list.end()}});
}

V Lowering::Reshape(const V& x, const Shape& shape) {
  if (Numel(shape) > 0) return Emit("Reshape", {x, Integers(shape)});
  Needs(14);
  return Emit("Reshape", {x, Integers(shape)}, {{"allowzero", true}});
}

V Lowering::Swap(const V& x, int64_t rank, int64_t a, int64_t b) {
  if (a == b) return x;
  Axes order = AxisRange(0, rank);
  std::swap(order[a], order[b]);
  return Emit("Transpose", {x}, {{"perm", order}});
}

V Lowering::Slice(const V& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step != 1) Needs(10);
  if (!Since(10))
    return Emit("Slice", {x}, {{"starts", Ints{start}}, {"ends", Ints{end}}, {"axes", Ints{axis}}});
  return Emit("Slice", {x, Integers({start}), Integers({end}), Integers({axis}), Integers({step})});
}

V Lowering::ZeroPadded(const V& x, Shape shape, int64_t size, DType dtype) {
  if (shape.back() == size) return x;
  shape.back() = size - shape.back();
  return Emit("Concat", {x, Filled(shape, 0, dtype)}, {{"axis", Rank(shape) - 1}});
}

V Lowering::Reduce(const std::string& kind, const V& x, const Axes& axes, bool keep) {
  const std::string type = "Reduce" + kind;
  return axes.empty() ? Emit(type.c_str(), {x}, {{"keepdims", keep}})
                      : EmitWithList(type.c_str(), x, "axes", axes, kind == "Sum" ? 13 : 18,
                                     {{"keepdims", keep}});
}

V Lowering::Where(const V& condition, const V& a, const V& b) {
  Needs(9);
  return Emit("Where", {condition, a, b});
}

// Before opset 13, ONNX normalizes over all axes from `axis` on, so the axis is moved to the end.
V Lowering::AlongAxis(const char* type, const V& x, int64_t rank, int64_t axis) {
  Require(rank > 0, "softmax of a scalar");
  if (Since(13)) return Emit(type, {x}, {{"axis", axis}});
  return Swap(Emit(type, {Swap(x, rank, axis, rank - 1)}, {{"axis", rank - 1}}), rank, axis,
              rank - 1);
}

}  // namespace opsieve
