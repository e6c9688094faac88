// Functions of one element, and of two that broadcast.
#include <algorithm>
#include <cmath>

#include "targets/eigen/dense.h"

// `value` is a formula of x, and `slope` one of x and the result y. Both may read `option`.
#define EIGEN_POINTWISE(op, option_name, value, slope)                                 \
  EIGEN_KERNEL(op)(Call & call) {                                                      \
    return Map(call, option_name,                                                      \
               []<typename T>(T x, [[maybe_unused]] T option) -> T { return value; }); \
  }                                                                                    \
  OPSIEVE_BACKWARD(op)(Call & call) {                                                  \
    return MapBack(call, option_name,                                                  \
                   []<typename T>([[maybe_unused]] T x, [[maybe_unused]] T y,          \
                                  [[maybe_unused]] T option) -> T { return slope; });  \
  }

namespace opsieve::eigen {
namespace {

template <typename T>
T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

double Option(const Call& call, const char* name) { return name != nullptr ? call.Float(name) : 0; }

template <typename Function>
Call::Status Map(Call& call, const char* option_name, Function f) {
  return Accumulating(call, [&]<typename T> {
    const auto option = static_cast<T>(Option(call, option_name));
    Store<T>(call.Output(),
             Load<T>(call.Input("input")).unaryExpr([=](T x) { return f(x, option); }));
  });
}

template <typename Function>
Call::Status MapBack(Call& call, const char* option_name, Function slope) {
  return Accumulating(call, [&]<typename T> {
    const auto option = static_cast<T>(Option(call, option_name));
    const Rows<T> slopes =
        Load<T>(call.Input("input")).binaryExpr(Load<T>(call.Output()), [=](T x, T y) {
          return slope(x, y, option);
        });
    Store<T>(*call.Grad("input"), Load<T>(Upstream(call)) * slopes);
  });
}

// Operands of another dtype are converted as they are loaded.
template <typename Integer = void, typename Function>
Call::Status Combine(Call& call, Function f) {
  return Accumulating<Integer>(call, [&]<typename T> {
    const auto operand = [&](const char* name) {
      return Load<T>(View(call.Input(name)).BroadcastTo(call.Output().shape()));
    };
    const auto alpha = static_cast<T>(call.Has("alpha") ? call.Float("alpha") : 1);
    Store<T>(call.Output(), operand("input").binaryExpr(operand("other"),
                                                        [=](T x, T y) { return f(x, y, alpha); }));
  });
}

}  // namespace

EIGEN_POINTWISE(sigmoid, nullptr, Sigmoid(x), y * (1 - y))
EIGEN_POINTWISE(tanh, nullptr, std::tanh(x), 1 - y * y)
EIGEN_POINTWISE(silu, nullptr, x* Sigmoid(x), Sigmoid(x) * (1 + x * Sigmoid(-x)))
EIGEN_POINTWISE(relu6, nullptr, std::clamp<T>(x, 0, 6), x > 0 && x < 6)
EIGEN_POINTWISE(hardsigmoid, nullptr, std::clamp<T>(x + 3, 0, 6) / 6,
                std::abs(x) < 3 ? T{1} / 6 : 0)
EIGEN_POINTWISE(hardswish, nullptr, x*(std::clamp<T>(x + 3, 0, 6) / 6),
                x <= -3 ? 0 : (x < 3 ? x / 3 + T{0.5} : 1))
EIGEN_POINTWISE(logsigmoid, nullptr, std::min<T>(x, 0) - std::log1p(std::exp(-std::abs(x))),
                Sigmoid(-x))
EIGEN_POINTWISE(neg, nullptr, -x, -1)
EIGEN_POINTWISE(abs, nullptr, std::abs(x), (x > 0) - (x < 0))
EIGEN_POINTWISE(exp, nullptr, std::exp(x), y)
EIGEN_POINTWISE(log, nullptr, std::log(x), 1 / x)
EIGEN_POINTWISE(sqrt, nullptr, std::sqrt(x), 1 / (2 * y))
EIGEN_POINTWISE(rsqrt, nullptr, 1 / std::sqrt(x), -y* y* y / 2)
EIGEN_POINTWISE(sin, nullptr, std::sin(x), std::cos(x))
EIGEN_POINTWISE(cos, nullptr, std::cos(x), -std::sin(x))
EIGEN_POINTWISE(elu, "alpha", x > 0 ? x : option * std::expm1(x), x > 0 ? 1 : option * std::exp(x))
EIGEN_POINTWISE(leaky_relu, "negative_slope", x > 0 ? x : option * x, x > 0 ? 1 : option)

EIGEN_KERNEL(add, kInt64, kInt32)(Call& call) {
  return Combine<int64_t>(call, [](auto x, auto y, auto alpha) { return x + alpha * y; });
}

EIGEN_KERNEL(sub, kInt64, kInt32)(Call& call) {
  return Combine<int64_t>(call, [](auto x, auto y, auto alpha) { return x - alpha * y; });
}

EIGEN_KERNEL(mul, kInt64, kInt32)(Call& call) {
  return Combine<int64_t>(call, [](auto x, auto y, auto) { return x * y; });
}

OPSIEVE_KERNEL(div, .dtypes = {kFloat64, kFloat32, kFloat16, kBFloat16}, .strided_outputs = true)
(Call& call) {
  return Combine(call, [](auto x, auto y, auto) { return x / y; });
}

EIGEN_KERNEL(maximum)(Call& call) {
  return Combine(call, [](auto x, auto y, auto) { return x < y || std::isnan(y) ? y : x; });
}

}  // namespace opsieve::eigen
