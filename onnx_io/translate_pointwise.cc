// Reads activations and elementwise operators.
#include "onnx_io/translation.h"

namespace opsieve {
namespace {

using S = Translation;
using OpsByType = std::map<std::string, std::string>;

Tensor SameShape(S& s) { return s.Unary("reshape", s[0], {{"shape", s[0].shape}}); }

// For the operators that take any number of operands.
Tensor Folded(S& s, const std::string& op) {
  Tensor result = s.inputs.size() == 1 ? SameShape(s) : s[0];
  for (size_t i = 1; i < s.inputs.size(); ++i) result = s.Binary(op, result, s[i]);
  return result;
}

Tensor Quotient(S& s, bool truncates) {
  return s.Binary("div", s[0], s[1], truncates ? S::Attrs{{"rounding_mode", "trunc"}} : S::Attrs());
}

Tensor ScalarLike(const Tensor& x, double value) { return FilledTensor(x.dtype, {}, value); }

void AddActivationReaders(Translators& t) {
  t["LeakyRelu"] = [](S& s) {
    return s.Unary("leaky_relu", s[0], {{"negative_slope", s.Get("alpha", 0.01)}});
  };
  t["Elu"] = [](S& s) { return s.Unary("elu", s[0], {{"alpha", s.Get("alpha", 1.0)}}); };
  t["Celu"] = [](S& s) { return s.Unary("celu", s[0], {{"alpha", s.Get("alpha", 1.0)}}); };
  t["Selu"] = [](S& s) {
    return s.Binary("mul",
                    s.Unary("elu", s[0], {{"alpha", s.Get("alpha", 1.67326319217681884765625)}}),
                    ScalarLike(s[0], s.Get("gamma", 1.05070102214813232421875)));
  };
  t["HardSigmoid"] = [](S& s) {
    const Tensor line = s.Binary("add", ScalarLike(s[0], s.Get("beta", 0.5)), s[0],
                                 {{"alpha", s.Get("alpha", 0.2)}});
    return s.Unary("clamp", line, {{"min", 0.0}, {"max", 1.0}});
  };
  t["PRelu"] = [](S& s) {
    const Tensor negative = s.Binary("lt", s[0], ScalarLike(s[0], 0));
    const Tensor sloped = s.Binary("mul", s[0], s[1]);
    return s.Call("where", {{"condition", &negative}, {"input", &sloped}, {"other", &s[0]}});
  };
  t["Gelu"] = [](S& s) {
    return s.Unary("gelu", s[0], {{"approximate", s.Word("approximate", "none")}});
  };
  t["Clip"] = [](S& s) {
    const Attr low = s.Number("min", 1);
    const Attr high = s.Number("max", 2);
    return low == Attr() && high == Attr() ? SameShape(s)
                                           : s.Unary("clamp", s[0], {{"min", low}, {"max", high}});
  };
  t["Identity"] = SameShape;
  t["Dropout"] = [](S& s) {
    S::Require(s.Number("training_mode", 2, int64_t{0}) == Attr(int64_t{0}) ||
                   s.Number("ratio", 1) == Attr(0.0),
               "the random draws of a model");
    return std::vector{SameShape(s),
                       FilledTensor(s.opset >= 10 ? DType::kBool : s[0].dtype, s[0].shape, 1)};
  };
}

}  // namespace

void AddPointwiseReaders(Translators& t) {
  for (const auto& [type, op] : OpsByType{{"Relu", "relu"},
                                          {"Sigmoid", "sigmoid"},
                                          {"Tanh", "tanh"},
                                          {"Erf", "erf"},
                                          {"Sqrt", "sqrt"},
                                          {"Exp", "exp"},
                                          {"Log", "log"},
                                          {"Neg", "neg"},
                                          {"Abs", "abs"},
                                          {"Reciprocal", "reciprocal"},
                                          {"Sin", "sin"},
                                          {"Cos", "cos"},
                                          {"Tan", "tan"},
                                          {"Asin", "asin"},
                                          {"Acos", "acos"},
                                          {"Atan", "atan"},
                                          {"Floor", "floor"},
                                          {"Ceil", "ceil"},
                                          {"HardSwish", "hardswish"},
                                          {"Mish", "mish"},
                                          {"Softplus", "softplus"},
                                          {"Softsign", "softsign"}}) {
    t[type] = [name = op](S& s) { return s.As(s.Unary(name, s[0]), s[0].dtype); };
  }
  for (const auto& [type, op] : OpsByType{{"Add", "add"},
                                          {"Sum", "add"},
                                          {"Sub", "sub"},
                                          {"Mul", "mul"},
                                          {"Max", "maximum"},
                                          {"Min", "minimum"},
                                          {"Equal", "eq"},
                                          {"Less", "lt"},
                                          {"Greater", "gt"},
                                          {"LessOrEqual", "le"},
                                          {"GreaterOrEqual", "ge"},
                                          {"And", "logical_and"},
                                          {"Or", "logical_or"}}) {
    t[type] = [name = op](S& s) { return Folded(s, name); };
  }
  t["Mean"] = [](S& s) {
    return s.Binary("div", Folded(s, "add"),
                    ScalarLike(s[0], static_cast<double>(s.inputs.size())));
  };
  t["Div"] = [](S& s) { return Quotient(s, IsIntegral(s[0].dtype)); };
  t["Mod"] = [](S& s) {
    return s.Int("fmod", 0) == 0 ? s.Binary("remainder", s[0], s[1])
                                 : s.Binary("sub", s[0], s.Binary("mul", Quotient(s, true), s[1]));
  };
  t["Pow"] = [](S& s) {
    return s.As(s.Call("pow", {{"input", &s[0]}, {"exponent", &s[1]}}), s[0].dtype);
  };
  t["IsNaN"] = [](S& s) { return s.Unary("isnan", s[0]); };
  t["Not"] = [](S& s) { return s.Binary("eq", s[0], ScalarLike(s[0], 0)); };
  t["Where"] = [](S& s) {
    return s.Call("where", {{"condition", &s[0]}, {"input", &s[1]}, {"other", &s[2]}});
  };
  t["Cast"] = [](S& s) {
    const std::optional<DType> to = DTypeOfOnnx(s.Int("to", 0));
    S::Require(to.has_value(), "this type");
    return s.Unary("to", s[0], {{"dtype", Name(*to)}});
  };
  t["CastLike"] = [](S& s) { return s.Unary("to", s[0], {{"dtype", Name(s[1].dtype)}}); };
  AddActivationReaders(t);
}

}  // namespace opsieve
