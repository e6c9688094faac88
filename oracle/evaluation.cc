#include "oracle/evaluation.h"

#include <bit>

#include "core/hash.h"
#include "oracle/primitives.h"
#include "oracle/vector_math.h"

namespace opsieve {
namespace {

thread_local Evaluation* current = nullptr;

// A drawn error is this many times the local bound, so that a few samples cover the worst case.
constexpr double kSampleScale = 4;
// Values that differ only in about this many last bits of their dtype get the same drawn error.
constexpr int kWanderingBits = 9;

double RoundingError(Ball x, const FloatFormat& format) {
  const double size = std::fabs(x.v);
  const double error = std::max(format.unit_roundoff * (size + x.w), format.min_subnormal / 2);
  const double inexact = x.w + std::fabs(RoundToFormat(size, format) - size);
  return size < kInf ? (inexact != 0 ? error : 0) : 0;
}

OPSIEVE_VECTORIZED bool AddRoundings(Elements& elements, const FloatFormat format) {
  int64_t outside = 0;
  const int64_t count = std::ssize(elements.v);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    const Ball x{elements.v[i], elements.w[i]};
    elements.w[i] = x.w + RoundingError(x, format);
    outside |= std::fabs(x.v) + x.w > format.max ? 1 : 0;
  }
  return outside == 0;
}

}  // namespace

Evaluation::Evaluation(const Precision& precision, const Mode& mode)
    : precision_(precision),
      mode_(mode),
      // In float64 the reference errs as much as the kernel does.
      u_(std::max(Format(precision.accumulate).unit_roundoff, 0x1p-52)),
      tiny_(Format(precision.accumulate).min_normal),
      max_(Format(precision.accumulate).max),
      outer_(std::exchange(current, this)) {
  if (precision.accuracy.Has(Accuracy::kTransform)) mode_.exact = false;
}

Evaluation::~Evaluation() { current = outer_; }

Evaluation& Evaluation::Current() { return *current; }

double Evaluation::StorageError(Ball x) const {
  return RoundingError(x, Format(precision_.storage));
}

bool Evaluation::AddStorageErrors(Elements& elements) const {
  return AddRoundings(elements, Format(precision_.storage));
}

Ball Evaluation::Overflowing(Ball result, bool from_exact_operands) const {
  const auto [v, w, flags] = result;
  if (std::isinf(v)) return Ball{v, kInf}.With(from_exact_operands ? Ball::kPastDouble : 0);
  if (std::isnan(v) || !(w <= std::max(max_, std::fabs(v) / 2))) return {v, kInf};
  // The step's own rounding takes nothing past the largest number: half a unit beyond rounds to it.
  const double unrounded = v * (1 - 1.25 * u_);
  return result.With((unrounded + w > max_ ? Ball::kMayBeInf : 0) |
                     (unrounded - w < -max_ ? Ball::kMayBeMinusInf : 0));
}

Value Evaluation::Finish(Shape shape, Elements elements) {
  const bool staged = stages_everything();
  if (staged) AddStorageErrors(elements);
  SampleErrors(elements, staged ? precision_.storage : precision_.accumulate);
  return {std::move(shape), std::move(elements)};
}

void Evaluation::SampleErrors(Elements& elements, DType rounded_to) {
  if (!mode_.sample) return;
  const uint64_t sample = Mix(*mode_.sample);
  // At a fixed point of a recurrence a kernel repeats one error, while a sample's own errors keep
  // its values apart in their last bits.
  const int ignored =
      Is16Bit(rounded_to) ? 0 : 53 + std::ilogb(Format(rounded_to).unit_roundoff) + kWanderingBits;
  for (int64_t i = 0; i < std::ssize(elements.v); ++i) {
    const Ball x = elements[i];
    if (x.w == 0 || x.undecided()) continue;
    // Equal values round alike, so their errors add up in a sum; the rest is independent.
    const auto magnitude = std::bit_cast<uint64_t>(Round(std::fabs(x.v), rounded_to)) >> ignored;
    const double shared = 2 * UnitInterval(Mix(sample ^ magnitude)) - 1;
    // It follows from the element alone, so that no other element changes it.
    const uint64_t identity = Mix(std::bit_cast<uint64_t>(x.v), std::bit_cast<uint64_t>(x.w));
    const double own = UnitInterval(Mix((sample ^ identity) + i)) - 0.5;
    elements.v[i] += kSampleScale * x.w * (std::copysign(1.0, x.v) * shared + own);
    elements.w[i] = 0;
  }
}

Value Evaluation::Track(const Value& value) {
  gradients_.emplace_back();
  return value.View(value.shape(), static_cast<int>(gradients_.size()) - 1);
}

void Evaluation::AddGradient(const Value& value, Value gradient) {
  if (value.tracked()) gradients_[value.node()].push_back(std::move(gradient));
}

Value Evaluation::Gradient(const Value& value) {
  if (!value.tracked() || gradients_[value.node()].empty()) return {};
  std::vector<Value>& parts = gradients_[value.node()];
  if (parts.size() == 1) return parts[0];
  Value total = parts[0];
  if (parts.size() == 2 || stages_everything()) {
    for (size_t i = 1; i < parts.size(); ++i) total = total + parts[i];
  } else {
    // As one sum, so that the bound holds for any order.
    total = Reshape(Sum(Stack(parts), {0}), value.shape());
  }
  if (mode_.distributes) {
    Elements radius = Elements::Reals(total.numel());
    for (const Value& part : parts) {
      const Value wide = Expand(part, total.shape());
      for (size_t i = 0; i < radius.v.size(); ++i) {
        const double term = wide.elements().v[i];
        radius.v[i] += std::isfinite(term) ? kRoundingsOfATerm * u_ * std::fabs(term) : 0;
      }
    }
    total = Widened(total, {total.shape(), std::move(radius)});
  }
  parts = {total};
  return total;
}

void Evaluation::RunBackward() {
  running_backward_ = true;
  for (; !tape_.empty(); tape_.pop_back()) tape_.back()();
  running_backward_ = false;
}

}  // namespace opsieve
