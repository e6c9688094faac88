// add_rms_norm, rope, paged_attention and scaled_matmul, forward only.
#include <algorithm>
#include <cmath>

#include "targets/eigen/dense.h"

namespace opsieve::eigen {
namespace {

// The value of one byte of int8, float8_e4m3fn, float8_e5m2 or float8_e8m0fnu.
float Decoded(uint8_t byte, ElementType dtype) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  if (dtype == kInt8) return static_cast<int8_t>(byte);
  if (dtype == kFloat8E8M0FNU) return byte == 255 ? kNaN : std::ldexp(1.0F, byte - 127);
  // float8_e5m2 is the high byte of a float16, and float8_e4m3fn is one with a bit less of
  // exponent.
  const auto half = [](int bits) {
    return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(static_cast<uint16_t>(bits)));
  };
  if (dtype == kFloat8E5M2) return half(byte << 8);
  if (dtype != kFloat8E4M3FN) throw Call::Declined("no float8 without -0, and no float4");
  return (byte & 127) == 127 ? kNaN : 256 * half((byte & 128) << 8 | (byte & 127) << 7);
}

// As Load, for codes too.
template <typename T>
Rows<T> LoadAny(const View& view) {
  if (view.dtype != kInt8 && view.dtype < kFloat8E4M3FN) return Load<T>(view);
  const std::span<const int64_t> shape = view.shape;
  Rows<T> values(Product(shape.first(shape.size() - 1)), shape.back());
  std::ranges::transform(view.Offsets(), values.data(), [&](int64_t offset) {
    return Decoded(static_cast<const uint8_t*>(view.data)[offset], view.dtype);
  });
  return values;
}

template <typename T>
Column<T> LoadOr(const Call& call, const char* name, int64_t count, T fallback) {
  return call.Has(name) ? Column<T>(Load<T>(call.Input(name), 0))
                        : Column<T>::Constant(count, fallback);
}

template <typename T>
void PagedAttention(const Call& call) {
  const TensorView query = call.Input("query");
  const TensorView cache = call.Input("key_cache");
  const int64_t heads = query.shape(1);
  const Rows<T> q = Load<T>(query);
  const Rows<T> keys = LoadAny<T>(cache) * LoadOr<T>(call, "k_scale", 1, 1)[0];
  const Rows<T> values =
      LoadAny<T>(call.Input("value_cache")) * LoadOr<T>(call, "v_scale", 1, 1)[0];
  const Rows<int64_t> table = Load<int64_t>(call.Input("block_table"));
  const Column<int64_t> lengths = Load<int64_t>(call.Input("seq_lens"), 0);
  const Column<int64_t> starts =
      call.Has("cu_seqlens_q") ? Column<int64_t>(Load<int64_t>(call.Input("cu_seqlens_q"), 0))
                               : Column<int64_t>::LinSpaced(lengths.size() + 1, 0, lengths.size());
  const Column<T> sinks = LoadOr<T>(call, "sinks", heads, -kInfinity<T>);
  const Column<T> slopes = LoadOr<T>(call, "alibi_slopes", heads, 0);
  const auto scale =
      static_cast<T>(call.Has("scale") ? call.Float("scale") : 1 / std::sqrt(query.shape(2)));
  const auto cap = static_cast<T>(call.Has("softcap") ? call.Float("softcap") : 0);
  Rows<T> y = Rows<T>::Zero(q.rows(), values.cols());
  Rows<T> lse(q.rows(), 1);
  for (int64_t b = 0; b < lengths.size(); ++b) {
    for (int64_t row = starts[b] * heads; row < starts[b + 1] * heads; ++row) {
      const int64_t head = row % heads;
      const int64_t position = row / heads + lengths[b] - starts[b + 1];
      const int64_t first =
          call.Has("window_left") ? std::max<int64_t>(position - call.Int("window_left"), 0) : 0;
      const int64_t count =
          std::max<int64_t>((call.Bool("causal") ? position + 1 : lengths[b]) - first, 0);
      const auto slot = [&](int64_t j) {
        const int64_t block = table(b, (first + j) / cache.shape(1));
        return (block * cache.shape(1) + (first + j) % cache.shape(1)) * cache.shape(2) +
               head / (heads / cache.shape(2));
      };
      Rows<T> scores(1, count + 1);
      for (int64_t j = 0; j < count; ++j) {
        const T product = scale * (q.row(row) * keys.row(slot(j))).sum();
        scores(j) = (cap > 0 ? cap * std::tanh(product / cap) : product) -
                    slopes[head] * static_cast<T>(std::abs(position - first - j));
      }
      scores(count) = sinks[head];
      const T peak = RowMaxima(scores)[0];
      const Rows<T> weights = Exponentials<T>(scores - peak);
      lse(row) = peak == -kInfinity<T> ? peak : peak + std::log(weights.sum());
      const T total = weights.sum();
      for (int64_t j = 0; j < count; ++j) y.row(row) += weights(j) / total * values.row(slot(j));
    }
  }
  Store(call.Output(), y);
  if (call.Bool("return_lse")) Store(call.Output(1), lse);
}

Rows<float> Dequantized(const Call& call, const char* codes, const char* scale, const char* block) {
  Rows<float> x = LoadAny<float>(call.Input(codes));
  if (call.Input(scale).rank() != 2) throw Call::Declined("scales that are no matrix");
  const Rows<float> scales = LoadAny<float>(call.Input(scale));
  const auto size = [&](int axis) {
    return call.Has(block) && call.Ints(block)[axis] > 0 ? call.Ints(block)[axis] : INT64_MAX;
  };
  const int64_t rows = size(0);
  const int64_t columns = size(1);
  for (int64_t i = 0; i < x.rows(); ++i) {
    for (int64_t j = 0; j < x.cols(); ++j) x(i, j) *= scales(i / rows, j / columns);
  }
  return x;
}

}  // namespace

EIGEN_KERNEL(add_rms_norm)(Call& call) {
  return Accumulating(call, [&]<typename T> {
    const Rows<T> h = Load<T>(call.Input("input")) + Load<T>(call.Input("residual"));
    const Column<T> roots =
        (h.square().rowwise().mean() + static_cast<T>(call.Float("eps"))).sqrt();
    const Rows<T> weight =
        Load<T>(call.Input("weight")) + static_cast<T>(call.Float("weight_offset"));
    Store<T>(call.Output(0), (h.colwise() / roots).rowwise() * weight.row(0));
    Store(call.Output(1), h);
  });
}

EIGEN_KERNEL(rope)(Call& call) {
  return Accumulating(call, [&]<typename T> {
    const int64_t heads = call.Input("input").shape(1);
    const Rows<T> x = Load<T>(call.Input("input"));
    const Rows<T> cos = Load<T>(call.Input("cos"));
    const Rows<T> sin = Load<T>(call.Input("sin"));
    const int64_t step = call.Bool("interleaved") ? 2 : 1;
    const auto first = Eigen::seqN(0, cos.cols(), step);
    const auto second = Eigen::seqN(step == 2 ? 1 : cos.cols(), cos.cols(), step);
    const Column<int64_t> positions = LoadOr<int64_t>(call, "positions", 0, 0);
    Rows<T> y = x;
    for (int64_t row = 0; row < x.rows(); ++row) {
      const int64_t place = positions.size() > 0 ? positions[row / heads] : row / heads;
      y(row, first) = x(row, first) * cos.row(place) - x(row, second) * sin.row(place);
      y(row, second) = x(row, second) * cos.row(place) + x(row, first) * sin.row(place);
    }
    Store(call.Output(), y);
  });
}

EIGEN_KERNEL(paged_attention)(Call& call) {
  return Accumulating(call, [&]<typename T> { PagedAttention<T>(call); });
}

OPSIEVE_KERNEL(scaled_matmul, .dtypes = {kInt8, kFloat8E4M3FN, kFloat8E5M2}, .options = "*",
               .strided_outputs = true)
(Call& call) {
  Rows<float> y = Multiply(Dequantized(call, "a", "scale_a", "block_a"),
                           Transposed(Dequantized(call, "b", "scale_b", "block_b")));
  if (call.Has("bias")) y.rowwise() += Load<float>(call.Input("bias")).row(0);
  Store(call.Output(), y);
  return call.Done();
}

}  // namespace opsieve::eigen
