#include "ops/condition/attributes.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "core/names.h"
#include "core/status.h"
#include "ops/condition/features.h"
#include "ops/registry.h"

namespace opsieve {
namespace {

using enum Phase;

// What a tensor at offset 0 is aligned to, in bytes.
constexpr double kFullAlignment = 64;

Reals AsReals(const Ints& list) { return {list.begin(), list.end()}; }

// Whether a convolution or a pool has a window that meets no element of its input.
bool HasWindowInPadding(const Arguments& a, const Plan& plan) {
  const bool slides = a.Takes("dilation") && (a.Takes("padding_mode") || a.Takes("ceil_mode"));
  if (!slides || !std::holds_alternative<Ints>(a.Get("padding"))) return false;
  const Ints size = a.Takes("weight") ? Sublist(a.shape("weight"), 2) : a.List("kernel_size");
  const Shape input = Sublist(a.shape("input"), -Rank(size));
  const Shape output = Sublist(plan.outputs[0].shape, -Rank(size));
  const Ints stride = a.List("stride");
  const Ints padding = a.List("padding");
  const Ints dilation = a.List("dilation");
  for (int64_t axis = 0; axis < Rank(size) && dilation[axis] > 0; ++axis) {
    for (int64_t position = 0; position < output[axis]; ++position) {
      const int64_t start = position * stride[axis] - padding[axis];
      const int64_t taps_before =
          std::max<int64_t>(0, (dilation[axis] - 1 - start) / dilation[axis]);
      if (taps_before >= size[axis] || start + taps_before * dilation[axis] >= input[axis])
        return true;
    }
  }
  return false;
}

bool IsLastAxisContiguous(const Shape& shape, const Layout& layout) {
  return layout.strides.empty() || shape.back() < 2 || layout.strides.back() == 1;
}

double AlignmentOf(DType dtype, const Layout& layout) {
  return layout.offset == 0 ? kFullAlignment : static_cast<double>(ByteSize(dtype));
}

// NaN if it holds one. Without elements it is infinite, so that any bound holds.
double Extreme(const Tensor& tensor, double sign) {
  double largest = -kInf;
  for (const std::vector<double>* numbers : {&tensor.values, &tensor.imag}) {
    for (const double x : *numbers) {
      if (std::isnan(x)) return x;
      largest = std::max(largest, sign * x);
    }
  }
  for (const int64_t x : tensor.ints) largest = std::max(largest, sign * static_cast<double>(x));
  return sign * largest;
}

bool IsFinite(const Tensor& tensor) {
  const auto finite = [](double x) { return std::isfinite(x); };
  return std::ranges::all_of(tensor.values, finite) && std::ranges::all_of(tensor.imag, finite);
}

// The least of measure(dtype, shape, layout) over the case's tensors, its outputs included.
template <typename Measure>
double Least(const ValidCase& valid, double start, Measure measure) {
  const auto note = [&](DType dtype, const Shape& shape, const Layout& layout) {
    start = std::min<double>(start, measure(dtype, shape, layout));
  };
  ForEachTensor(valid.c,
                [&](const std::string&, const Tensor& t) { note(t.dtype, t.shape, t.layout); });
  for (size_t i = 0; i < valid.c.output_layouts.size(); ++i)
    note(valid.plan.outputs[i].dtype, valid.plan.outputs[i].shape, valid.c.output_layouts[i]);
  return start;
}

template <typename Test>
bool EveryTensor(const Case& c, Test test) {
  bool all = true;
  ForEachTensor(c, [&](const std::string&, const Tensor& tensor) { all = all && test(tensor); });
  return all;
}

template <typename T>
AttributeValue AsAttribute(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_same_v<T, Ints>) {
    return AsReals(value);
  } else {
    return value;
  }
}

template <typename... Of>
struct AttributeRow {
  template <typename Get>
  AttributeRow(Phase phase, Get get)
      : phase(phase), get([get](const Of&... of) { return AsAttribute(get(of...)); }) {}

  Phase phase;
  std::function<AttributeValue(const Of&...)> get;
};

constexpr std::array kValueFeatures = {"has_nan", "has_inf", "has_subnormals", "has_large_values",
                                       "has_large_mean"};

const auto& CaseAttributes() {
  using A = const Arguments&;
  using V = const ValidCase&;
  static const auto* const table = [] {
    auto* rows = new std::map<std::string, AttributeRow<Arguments, ValidCase>>{
        {"dtype", {kDTypes, [](A a, V) { return std::string(Name(a.dtype())); }}},
        {"same_dtype",
         {kDTypes,
          [](A a, V v) {
            return std::ranges::all_of(v.c.inputs, [&](const auto& input) {
              const Param* param = a.op().Find(input.first);
              const bool computes_integers = std::ranges::any_of(a.op().dtypes, IsIntegral);
              const bool selects =
                  IsIntegral(input.second.dtype) && param != nullptr &&
                  (param->is_mask() || !param->differentiable() || !computes_integers);
              return selects || input.second.dtype == a.dtype();
            });
          }}},
        {"elements", {kSizes, [](A, V v) { return LargestInput(v.c); }}},
        {"empty",
         {kSizes,
          [](A, V v) { return !EveryTensor(v.c, [](const Tensor& t) { return t.numel() > 0; }); }}},
        {"window_in_padding", {kSizes, [](A a, V v) { return HasWindowInPadding(a, v.plan); }}},
        {"backward", {kGradients, [](A, V v) { return v.c.has_backward(); }}},
        {"contiguous", {kLayouts, [](A, V v) { return IsPlain(v.c); }}},
        {"last_axis_contiguous",
         {kLayouts,
          [](A, V v) {
            return Least(v, 1, [](DType, const Shape& shape, const Layout& layout) {
              return IsLastAxisContiguous(shape, layout);
            });
          }}},
        {"alignment",
         {kLayouts,
          [](A, V v) {
            return Least(v, kFullAlignment, [](DType dtype, const Shape&, const Layout& layout) {
              return AlignmentOf(dtype, layout);
            });
          }}},
        {"magnitude", {kValues, [](A, V v) { return LargestMagnitude(v.c); }}},
        {"finite", {kValues, [](A, V v) { return EveryTensor(v.c, IsFinite); }}}};
    for (const char* name : kValueFeatures)
      rows->try_emplace(name, kValues,
                        [name](A, V v) { return ValueFeatures(v.c).contains(name); });
    return rows;
  }();
  return *table;
}

const auto& TensorAttributes() {
  using T = const Tensor&;
  static const auto* const table = [] {
    auto* rows = new std::map<std::string, AttributeRow<Tensor>>{
        {"rank", {kStructure, [](T t) { return t.rank(); }}},
        {"shape", {kSizes, [](T t) { return t.shape; }}},
        {"size", {kSizes, [](T t) { return t.numel(); }}},
        {"dtype", {kDTypes, [](T t) { return std::string(Name(t.dtype)); }}},
        {"requires_grad", {kGradients, [](T t) { return t.requires_grad; }}},
        {"strides", {kLayouts, [](T t) { return Strides(t.shape, t.layout); }}},
        {"offset", {kLayouts, [](T t) { return t.layout.offset; }}},
        {"contiguous", {kLayouts, [](T t) { return t.layout.plain(); }}},
        {"last_axis_contiguous",
         {kLayouts, [](T t) { return IsLastAxisContiguous(t.shape, t.layout); }}},
        {"alignment", {kLayouts, [](T t) { return AlignmentOf(t.dtype, t.layout); }}},
        {"values",
         {kValues,
          [](T t) {
            return IsIntegral(t.dtype) ? Reals(t.ints.begin(), t.ints.end()) : t.values;
          }}},
        {"min", {kValues, [](T t) { return Extreme(t, -1); }}},
        {"max", {kValues, [](T t) { return Extreme(t, 1); }}},
        {"finite", {kValues, IsFinite}}};
    for (const char* name : kValueFeatures)
      rows->try_emplace(name, kValues, [name](T t) { return ValueFeatures(t).contains(name); });
    return rows;
  }();
  return *table;
}

AttributeValue OfTensor(const Tensor& tensor, const std::string& field) {
  return field.empty() || field == "given" ? 1.0 : TensorAttributes().at(field).get(tensor);
}

AttributeValue Unindexed(const Op& op, const ValidCase& valid, const AttributeName& name) {
  const Arguments arguments(op, valid.c);
  const Param* param = op.Find(name.subject);
  if (param != nullptr && !param->is_tensor()) {
    if (name.field == "given") return AsAttribute(!arguments.IsDefault(*param));
    if (!name.field.empty()) return None();
    return std::visit([](const auto& value) { return AsAttribute(value); },
                      arguments.Get(param->name));
  }
  if (const Tensor* input = valid.c.inputs.Find(name.subject)) return OfTensor(*input, name.field);
  if (name.subject.starts_with(kNodes))
    return AsAttribute(
        std::ranges::count(valid.c.graph.nodes, name.subject.substr(kNodes.size()), &Node::op));
  if (const auto found = CaseAttributes().find(name.subject); found != CaseAttributes().end())
    return found->second.get(arguments, valid);
  if (name.subject == "output" && !valid.plan.outputs.empty()) {
    if (name.field == "contiguous")
      return AsAttribute(std::ranges::all_of(valid.c.output_layouts, &Layout::plain));
    return OfTensor({valid.plan.outputs[0].dtype, valid.plan.outputs[0].shape}, name.field);
  }
  for (size_t i = 0; i < valid.c.grad_outputs.size(); ++i) {
    const std::optional<Tensor>& grad = valid.c.grad_outputs[i];
    if (grad && GradOutputName(static_cast<int64_t>(i)) == name.subject)
      return OfTensor(*grad, name.field);
  }
  return None();
}

bool Means(const Op& op, const AttributeName& name) {
  const bool bare = name.field.empty();
  if (const Param* param = op.Find(name.subject))
    return param->is_tensor() || bare || name.field == "given";
  if (CaseAttributes().contains(name.subject)) return bare;
  if (name.subject.starts_with(kNodes))
    return op.is_graph() && FindOp(name.subject.substr(kNodes.size())).ok();
  if (name.subject == "output")
    return std::set<std::string>{"shape", "rank", "size", "dtype", "contiguous"}.contains(
        name.field);
  return (name.subject.starts_with("grad_outputs[") && name.subject.ends_with("]")) ||
         (op.module && IsParameterName(name.subject));
}

}  // namespace

AttributeName AttributeName::Of(const Op& op, std::string name) {
  AttributeName parts;
  const size_t bracket = name.rfind('[');
  int64_t index = 0;
  if (name.ends_with("]") && bracket != std::string::npos &&
      absl::SimpleAtoi(name.substr(bracket + 1, name.size() - bracket - 2), &index)) {
    const std::string stem = name.substr(0, bracket);
    const Param* param = op.Find(stem);
    if (stem != "grad_outputs" && (param == nullptr || !param->is_list() || stem != param->name)) {
      parts.index = index;
      name = stem;
    }
  }
  const size_t dot = name.rfind('.');
  const std::string last = dot != std::string::npos ? name.substr(dot + 1) : "";
  if (last == "given" || TensorAttributes().contains(last)) parts.field = last;
  parts.subject = parts.field.empty() ? name : name.substr(0, dot);
  return parts;
}

AttributeValue LookUp(const Op& op, const ValidCase& valid, const std::string& name) {
  const AttributeName parts = AttributeName::Of(op, name);
  AttributeValue attribute = Unindexed(op, valid, parts);
  if (!parts.index) return attribute;
  const auto* list = std::get_if<Reals>(&attribute);
  if (list == nullptr) return None();
  const int64_t index = *parts.index < 0 ? *parts.index + std::ssize(*list) : *parts.index;
  if (index < 0 || index >= std::ssize(*list) || (*list)[index] == static_cast<double>(kNoSize))
    return None();
  return (*list)[index];
}

Phase PhaseOf(const Op& op, const std::string& name) {
  const auto [subject, field, index] = AttributeName::Of(op, name);
  const Phase least = subject.starts_with("grad_outputs[") ? kGradients : kStructure;
  if (TensorAttributes().contains(field))
    return std::max(least, TensorAttributes().at(field).phase);
  if (const Param* param = op.Find(subject)) {
    // Sizes decide which numbers an attribute can take.
    return field.empty() &&
                   (param->kind == Param::Kind::kInt || param->kind == Param::Kind::kInts ||
                    param->kind == Param::Kind::kSizes)
               ? kSizes
               : kStructure;
  }
  return CaseAttributes().contains(subject) ? CaseAttributes().at(subject).phase : least;
}

absl::Status CheckAttributeName(const std::vector<const Op*>& ops, const std::string& name) {
  if (std::ranges::any_of(ops,
                          [&](const Op* op) { return Means(*op, AttributeName::Of(*op, name)); }))
    return absl::OkStatus();
  std::vector<std::string> known = ops.front()->axes.names();
  for (const auto& [attribute, compute] : CaseAttributes()) known.push_back(attribute);
  for (const Param& param : ops.front()->params) {
    known.insert(known.end(), {param.name, Given(param.name)});
    for (const auto& [field, compute] : TensorAttributes()) {
      if (param.is_tensor()) known.push_back(param.name + "." + field);
    }
  }
  return UnknownName("name", name, known);
}

}  // namespace opsieve
