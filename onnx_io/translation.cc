#include "onnx_io/translation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/reference.h"
#include "ops/registry.h"

namespace opsieve {

Tensors Translation::Results() {
  static const auto* const translators = [] {
    auto* all = new Translators;
    for (const auto add :
         {AddLayerReaders, AddWindowReaders, AddPointwiseReaders, AddArrangementReaders})
      add(*all);
    return all;
  }();
  const auto found = translators->find(node.type);
  if (found == translators->end()) throw Untranslatable("opsieve does not know this operator");
  return found->second(*this);
}

void Translation::Require(bool holds, const char* lacking) {
  if (!holds) throw Untranslatable(absl::StrCat("the catalogue has no op for ", lacking));
}

const Tensor& Translation::operator[](size_t position) const {
  if (Optional(position) == nullptr) throw Untranslatable("an input is missing");
  return *inputs[position];
}

int64_t Translation::Axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw Untranslatable("an axis is out of range");
  return WrapAxis(axis, rank);
}

Ints Translation::List(const char* name, size_t position, const Ints& fallback) const {
  const Tensor* input = Optional(position);
  return input != nullptr ? Ints(input->ints.begin(), input->ints.end()) : Get(name, fallback);
}

Attr Translation::Number(const char* name, size_t position, const Attr& fallback) const {
  if (const Attr* attr = node.attrs.Find(name)) return *attr;
  const Tensor* input = Optional(position);
  if (input == nullptr || input->numel() != 1) return fallback;
  return IsIntegral(input->dtype) ? Attr(input->ints[0]) : Attr(input->values[0]);
}

Tensors Translation::CallForAll(std::string op, const Inputs& operands, const Attrs& attrs) {
  Case c{.op = std::move(op)};
  for (const auto& [name, tensor] : operands) {
    if (tensor != nullptr) c.inputs.Set(name, *tensor);
  }
  for (const auto& [name, attr] : attrs) c.attrs.Set(name, attr);
  const absl::StatusOr<const Op*> found = FindOp(c.op);
  const absl::StatusOr<Plan> plan = found.ok() ? Validate(**found, c) : found.status();
  if (!plan.ok()) throw Untranslatable(std::string(plan.status().message()));
  cases.push_back({*found, {std::move(c), *plan}});
  return NominalOutputs(**found, cases.back().valid);
}

Tensor Translation::As(Tensor x, DType dtype) {
  return x.dtype == dtype ? std::move(x) : Unary("to", x, {{"dtype", Name(dtype)}});
}

Tensor Translation::Expanded(Tensor x, const Shape& shape) {
  return x.shape == shape ? std::move(x) : Unary("expand", x, {{"size", shape}});
}

Tensor Reshaped(Tensor x, const Shape& shape) {
  if (Numel(shape) != x.numel()) throw Untranslatable("its shapes do not fit together");
  x.shape = shape;
  return x;
}

Tensor FilledTensor(DType dtype, const Shape& shape, double value) {
  double count = 1;
  for (const int64_t size : shape) count *= size < 0 ? kInf : static_cast<double>(size);
  if (!(count <= kMaxElements))
    throw Untranslatable("a size is negative, or past the limit of 2^26 elements");
  Tensor tensor = Tensor::Zeros(dtype, shape);
  for (int64_t i = 0; i < tensor.held(); ++i) tensor.Set(i, value);
  return tensor;
}

Tensor IndexTensor(std::vector<int64_t> indices) {
  return {.dtype = DType::kInt64, .shape = {std::ssize(indices)}, .ints = std::move(indices)};
}

}  // namespace opsieve
