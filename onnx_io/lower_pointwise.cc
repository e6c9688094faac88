// Activations and elementwise ops.
#include <numbers>

#include "onnx_io/lowering.h"

namespace opsieve {
namespace {

using L = Lowering;

struct Plain {
  const char* op;
  const char* type;
  int64_t opset = kOldestOpset;
};

V Clip(L& l, const V& x, std::optional<double> low, std::optional<double> high) {
  const DType dtype = l.result().dtype;
  if (IsIntegral(dtype)) l.Needs(12);
  if (low && high && *low > *high) l.Needs(13);
  // ONNX's default bounds are the largest finite numbers, which would clip an infinity.
  if (!IsIntegral(dtype)) {
    low = low.value_or(-kInf);
    high = high.value_or(kInf);
  }
  if (!l.Since(11))
    return l.Emit(
        "Clip", {x},
        {{"min", Round(low.value_or(-kInf), dtype)}, {"max", Round(high.value_or(kInf), dtype)}});
  return l.Emit("Clip", {x, low ? l.Number(*low) : "", high ? l.Number(*high) : ""});
}

V Gelu(L& l) {
  L::Require(l.Is("approximate", "none") || l.dtype() != DType::kFloat64,
             "constants in float64 in its Gelu");
  if (l.Since(20)) return l.Emit("Gelu", {l.In()}, {{"approximate", l.Word("approximate")}});
  if (l.Is("approximate", "tanh")) l.Needs(20);
  l.Needs(9);
  const V erf = l.Emit("Erf", {l.Emit("Div", {l.In(), l.Number(std::numbers::sqrt2)})});
  return l.Scaled(l.Emit("Mul", {l.In(), l.Emit("Add", {erf, l.Number(1)})}), 0.5);
}

V Softplus(L& l) {
  const V x = l.Scaled(l.In(), l.Float("beta"));
  const V smooth = l.Emit("Div", {l.Emit("Softplus", {x}), l.Number(l.Float("beta"))});
  return l.Where(l.Emit("Greater", {x, l.Number(l.Float("threshold"))}), l.In(), smooth);
}

V Prelu(L& l) {
  Shape shape(std::max<int64_t>(l.rank("input") - 1, 0), 1);
  if (!shape.empty()) shape[0] = l.tensor("weight").numel();
  return l.Emit("PRelu", {l.In(), l.Reshape(l["weight"], shape)});
}

void AddActivations(Lowerings& t) {
  t["relu6"] = [](L& l) { return Clip(l, l.In(), 0, 6); };
  t["hardtanh"] = [](L& l) { return Clip(l, l.In(), l.Float("min_val"), l.Float("max_val")); };
  t["threshold"] = [](L& l) {
    const DType dtype = l.dtype();
    l.Needs(9);
    V kept = l.Emit("Greater", {l.In(), l.Attribute("threshold", dtype)});
    if (IsFloat(dtype)) kept = l.Emit("Or", {kept, l.Emit("IsNaN", {l.In()})});
    return l.Where(kept, l.In(), l.Attribute("value", dtype));
  };
  t["leaky_relu"] = [](L& l) {
    return l.Emit("LeakyRelu", {l.In()}, {{"alpha", l.Float("negative_slope")}});
  };
  t["rrelu"] = [](L& l) {
    return l.Emit("LeakyRelu", {l.In()}, {{"alpha", (l.Float("lower") + l.Float("upper")) / 2}});
  };
  t["prelu"] = Prelu;
  for (const bool soft : {false, true}) {
    t[soft ? "softshrink" : "hardshrink"] = [=](L& l) {
      l.Needs(9);
      L::Require(l.Float("lambd") >= 0, "negative lambd");
      return l.Emit("Shrink", {l.In()},
                    {{"lambd", l.Float("lambd")}, {"bias", soft ? l.Float("lambd") : 0.0}});
    };
  }
  t["hardsigmoid"] = [](L& l) { return l.Emit("HardSigmoid", {l.In()}, {{"alpha", 1.0 / 6}}); };
  t["hardswish"] = [](L& l) {
    L::Require(l.dtype() != DType::kFloat64, "attributes in float64");
    return l.Since(14)
               ? l.Emit("HardSwish", {l.In()})
               : l.Emit("Mul", {l.In(), l.Emit("HardSigmoid", {l.In()}, {{"alpha", 1.0 / 6}})});
  };
  t["elu"] = [](L& l) { return l.Emit("Elu", {l.In()}, {{"alpha", l.Float("alpha")}}); };
  t["celu"] = [](L& l) {
    l.Needs(12);
    return l.Emit("Celu", {l.In()}, {{"alpha", l.Float("alpha")}});
  };
  t["selu"] = [](L& l) {
    return l.Emit("Selu", {l.In()}, {{"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}});
  };
  t["gelu"] = Gelu;
  t["silu"] = [](L& l) { return l.Emit("Mul", {l.In(), l.Emit("Sigmoid", {l.In()})}); };
  t["tanhshrink"] = [](L& l) { return l.Emit("Sub", {l.In(), l.Emit("Tanh", {l.In()})}); };
  t["logsigmoid"] = [](L& l) {
    return l.Emit("Neg", {l.Emit("Softplus", {l.Emit("Neg", {l.In()})})});
  };
  t["softplus"] = Softplus;
  t["softmax"] = [](L& l) {
    return l.AlongAxis("Softmax", l.In(), l.rank("input"), l.Axis("dim"));
  };
  t["softmin"] = [](L& l) {
    return l.AlongAxis("Softmax", l.Emit("Neg", {l.In()}), l.rank("input"), l.Axis("dim"));
  };
  t["log_softmax"] = [](L& l) {
    return l.AlongAxis("LogSoftmax", l.In(), l.rank("input"), l.Axis("dim"));
  };
  t["glu"] = [](L& l) {
    const int64_t axis = l.Axis("dim");
    const int64_t half = l.result().shape[axis];
    return l.Emit("Mul", {l.Slice(l.In(), axis, 0, half),
                          l.Emit("Sigmoid", {l.Slice(l.In(), axis, half, 2 * half)})});
  };
  t["dropout"] = [](L& l) { return l.Emit("Dropout", {l.In()}); };
}

V Divide(L& l) {
  const bool whole = IsIntegral(l.result().dtype);
  L::Require(!l.Has("rounding_mode") || (whole && l.Is("rounding_mode", "trunc")),
             "such rounding of a quotient");
  return l.Emit("Div", {l.In(), l.In("other")});
}

void AddBinary(Lowerings& t) {
  for (const auto [op, type, opset] :
       {Plain{"mul", "Mul"}, {"maximum", "Max", 8}, {"minimum", "Min", 8}}) {
    t[op] = [type, opset](L& l) {
      l.Needs(opset);
      return l.Emit(type, {l.In(), l.In("other")});
    };
  }
  for (const auto [op, type, opset] : {Plain{"add", "Add"}, {"sub", "Sub"}}) {
    t[op] = [type](L& l) {
      return l.Emit(
          type,
          {l.In(), l.Float("alpha") == 1
                       ? l.In("other")
                       : l.Emit("Mul", {l.In("other"), l.Attribute("alpha", l.result().dtype)})});
    };
  }
  for (const auto [op, type, opset] : {Plain{"eq", "Equal", 11},
                                       {"lt", "Less"},
                                       {"gt", "Greater"},
                                       {"le", "LessOrEqual", 12},
                                       {"ge", "GreaterOrEqual", 12}}) {
    t[op] = [type, opset](L& l) {
      l.Needs(opset);
      const DType common = l.Promoted({"input", "other"});
      return l.Emit(type, {l.As("input", common), l.As("other", common)});
    };
  }
  t["logical_and"] = [](L& l) { return l.Emit("And", {l.In(), l.In("other")}); };
  t["logical_or"] = [](L& l) { return l.Emit("Or", {l.In(), l.In("other")}); };
  t["div"] = Divide;
  t["remainder"] = [](L& l) {
    l.Needs(10);
    L::Require(IsIntegral(l.result().dtype), "remainder of floats with the divisor's sign");
    return l.Emit("Mod", {l.In(), l.In("other")});
  };
  t["pow"] = [](L& l) {
    L::Require(IsFloat(l.result().dtype), "power of integers that wraps around");
    return l.Emit("Pow", {l.In(), l.In("exponent")});
  };
  t["where"] = [](L& l) { return l.Where(l.As("condition", DType::kBool), l.In(), l.In("other")); };
  t["masked_fill"] = [](L& l) {
    return l.Where(l["mask"], l.Attribute("value", l.dtype()), l.In());
  };
}

}  // namespace

void AddPointwise(Lowerings& t) {
  for (const auto [op, type, opset] : {Plain{"relu", "Relu"},    {"sigmoid", "Sigmoid"},
                                       {"tanh", "Tanh"},         {"mish", "Mish", 18},
                                       {"softsign", "Softsign"}, {"neg", "Neg"},
                                       {"abs", "Abs"},           {"reciprocal", "Reciprocal"},
                                       {"sqrt", "Sqrt"},         {"exp", "Exp"},
                                       {"log", "Log"},           {"erf", "Erf", 9},
                                       {"sin", "Sin"},           {"cos", "Cos"},
                                       {"tan", "Tan"},           {"asin", "Asin"},
                                       {"acos", "Acos"},         {"atan", "Atan"},
                                       {"floor", "Floor"},       {"ceil", "Ceil"}}) {
    t[op] = [type, opset](L& l) {
      l.Needs(opset);
      return l.Emit(type, {l.In()});
    };
  }
  t["rsqrt"] = [](L& l) { return l.Emit("Reciprocal", {l.Emit("Sqrt", {l.In()})}); };
  t["log2"] = [](L& l) {
    return l.Emit("Div", {l.Emit("Log", {l.In()}), l.Number(std::numbers::ln2)});
  };
  t["isnan"] = [](L& l) {
    l.Needs(9);
    return l.Emit("IsNaN", {l["input"]});
  };
  t["clamp"] = [](L& l) {
    const auto bound = [&](const char* name) {
      return l.Has(name) ? std::optional(l.Float(name)) : std::nullopt;
    };
    L::Require(!std::isnan(bound("min").value_or(0)) && !std::isnan(bound("max").value_or(0)),
               "bound that is NaN");
    return Clip(l, l.In(), bound("min"), bound("max"));
  };
  t["to"] = [](L& l) { return l.In(); };
  AddActivations(t);
  AddBinary(t);
}

}  // namespace opsieve
