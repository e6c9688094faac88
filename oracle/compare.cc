#include "oracle/compare.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "oracle/vector_math.h"

namespace opsieve {
namespace {

// Everything that is accepted for one real element of a result.
struct Outcomes {
  Outcomes(const Elements& expected, int64_t index, DType dtype) : ball(expected[index]) {
    if ((ball.flags & Ball::kPastDouble) != 0) ball.w = 0;
    if ((ball.flags & Ball::kReordered) != 0) ball.flags |= Ball::kNonFinite;
    low = Round(ball.v - ball.w, dtype);
    high = Round(ball.v + ball.w, dtype);
    ball.flags &= Ball::kNonFinite & ~(FlagOf(low) == FlagOf(high) ? FlagOf(low) : 0);
  }

  bool Accept(double got) const {
    if (ball.undecided() || (ball.flags & FlagOf(got)) != 0) return true;
    return std::isnan(got) ? std::isnan(ball.v) : low <= got && got <= high;
  }

  Ball ball;  // Its flags are the outcomes besides [low, high].
  double low;
  double high;
};

// The usual way to be accepted, which needs no rounding to see.
bool WithinRadius(const Elements& expected, int64_t index, double got) {
  return std::fabs(got - expected.v[index]) <= expected.w[index] && expected.w[index] < kInf;
}

OPSIEVE_VECTORIZED bool AllWithinRadius(const Elements& expected, const std::vector<double>& got) {
  int64_t outside = 0;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const double w = expected.w[i];
    outside |= std::fabs(got[i] - expected.v[i]) <= (w < kInf ? w : -1) ? 0 : 1;
  }
  return outside == 0;
}

// Numbers from 0 up are in the order of their bits, whose maximum vectorizes.
OPSIEVE_VECTORIZED double LargestDecided(const Elements& x) {
  int64_t largest = 0;
  for (int64_t i = 0; i < std::ssize(x.v); ++i) {
    const double size = std::fabs(x.v[i]);
    const double decided = x.w[i] < kInf ? size : 0;
    largest = std::max(largest, std::bit_cast<int64_t>(size < kInf ? decided : 0));
  }
  return std::bit_cast<double>(largest);
}

OPSIEVE_VECTORIZED int64_t CountBelow(const std::vector<double>& radii, double bound) {
  int64_t count = 0;
  for (const double w : radii) count += w < bound ? 1 : 0;
  return count;
}

double TrueValue(const Elements& expected, int64_t index) {
  return expected.integral ? static_cast<double>(expected.ints[index]) : expected.v[index];
}

bool Accepts(const Elements& expected, int64_t index, const Tensor& got, int64_t got_index) {
  if (expected.integral) {
    const int64_t integer = got.ints[got_index];
    return integer == expected.ints[index] ||
           std::ranges::binary_search(expected.alternatives, std::pair(index, integer)) ||
           std::ranges::binary_search(expected.any_integer, index);
  }
  return Outcomes(expected, index, got.dtype).Accept(got.values[got_index]);
}

std::string ExpectedText(const Elements& expected, int64_t index, DType dtype) {
  if (expected.integral) return absl::StrCat(expected.ints[index]);
  const Outcomes outcomes(expected, index, dtype);
  const double v = outcomes.ball.v;
  const bool whole = dtype == DType::kFloat64 || !std::isfinite(v);
  std::string text = whole ? NumberText(v) : absl::StrFormat("%.9g", v);
  const double reach = std::max(outcomes.high - v, v - outcomes.low);
  if (std::isfinite(v)) {
    text += reach == 0 ? " exactly"
                       : absl::StrFormat(" ± %.2g", std::isfinite(reach) ? reach : outcomes.ball.w);
  }
  for (const double other : {kNaN, kInf, -kInf}) {
    if ((outcomes.ball.flags & FlagOf(other)) != 0) text += " or " + NumberText(other);
  }
  return text;
}

double Excess(const Elements& expected, int64_t index, DType dtype, double distance) {
  if (expected.integral || !std::isfinite(distance)) return kInf;
  const FloatFormat& format = Format(dtype);
  return distance / (expected.w[index] + format.unit_roundoff * std::fabs(expected.v[index]) +
                     format.min_subnormal);
}

// Counts the elements that are not `right`, and describes the first. `wanted` gives the number that
// an element should have been.
template <typename Right, typename Wanted, typename Place, typename Text>
std::optional<Mismatch> FindMismatch(const Tensor& got, const Value& expected, Right right,
                                     Wanted wanted, Place place, Text text) {
  Mismatch mismatch{.total = got.numel()};
  for (int64_t i = 0; i < mismatch.total; ++i) {
    if (right(i)) continue;
    if (mismatch.wrong++ == 0) mismatch.text = text(i);
    mismatch.places.push_back(i);
    mismatch.non_finite |= !std::isfinite(got.At(i));
    mismatch.values.Add(got.At(i), wanted(i));
    const double distance = std::fabs(got.At(i) - wanted(i));
    mismatch.error = std::isnan(distance) ? kInf : std::max(mismatch.error, distance);
    if (mismatch.excess < kInf)
      mismatch.excess =
          std::max(mismatch.excess, Excess(expected.elements(), place(i), got.dtype, distance));
  }
  if (mismatch.wrong == 0) return std::nullopt;
  mismatch.shape = got.shape;
  if (mismatch.error > 0) mismatch.error /= Scale(expected);
  return mismatch;
}

std::optional<Mismatch> CompareTotals(const std::string& name, const Tensor& got,
                                      const std::vector<Ball>& totals) {
  const FloatFormat format = Format(got.dtype);
  const int64_t run = totals.empty() ? 0 : got.numel() / std::ssize(totals);
  // Each element's own rounding, and that of the sum below.
  const double roundoff = 2 * format.unit_roundoff + static_cast<double>(run) * 0x1p-53;
  for (int64_t i = 0; i < std::ssize(totals); ++i) {
    Ball sum{0, totals[i].w};
    for (const double x : std::span(got.values).subspan(i * run, run)) {
      sum = {sum.v + x, sum.w + roundoff * std::fabs(x) + format.min_subnormal};
    }
    if (!(std::fabs(sum.v - totals[i].v) > sum.w)) continue;
    return Mismatch{.text = absl::StrFormat(
                        "the %d elements from %s on add up to %.9g, expected %.9g ± %.2g", run,
                        ElementName(name, got.shape, i * run), sum.v, totals[i].v, sum.w),
                    .wrong = run,
                    .total = got.numel(),
                    .error = std::fabs(sum.v / totals[i].v - 1),
                    .excess = std::fabs(sum.v - totals[i].v) / sum.w};
  }
  return std::nullopt;
}

bool IsAmong(double value, std::span<const double> values) {
  return std::ranges::any_of(
      values, [=](double x) { return x == value || (std::isnan(x) && std::isnan(value)); });
}

}  // namespace

void WrongValues::Add(double value, double wanted) {
  all_replace_nan_ &= std::isnan(wanted);
  if (values_.size() <= kMost && !IsAmong(value, values_)) values_.push_back(value);
}

void WrongValues::Add(const WrongValues& more) {
  for (const double value : more.values_) Add(value, more.all_replace_nan_ ? kNaN : 0);
}

bool WrongValues::AllAmong(std::span<const double> listed) const {
  return !values_.empty() && values_.size() <= kMost &&
         std::ranges::all_of(values_, [&](double value) { return IsAmong(value, listed); });
}

std::optional<Mismatch> Compare(const std::string& name, const Tensor& got, const Value& expected) {
  const Elements& elements = expected.elements();
  if (!elements.integral && AllWithinRadius(elements, got.values))
    return CompareTotals(name, got, elements.totals);
  const auto right = [&](int64_t i) {
    return (!elements.integral && WithinRadius(elements, i, got.values[i])) ||
           Accepts(elements, i, got, i);
  };
  const auto wanted = [&](int64_t i) { return TrueValue(elements, i); };
  const std::optional<Mismatch> mismatch =
      FindMismatch(got, expected, right, wanted, std::identity(), [&](int64_t i) {
        return absl::StrCat(ElementName(name, got.shape, i), " = ", ElementText(got, i),
                            ", expected ", ExpectedText(elements, i, got.dtype));
      });
  return mismatch ? mismatch : CompareTotals(name, got, elements.totals);
}

std::optional<Mismatch> CompareResults(const std::string& name, const Tensor& whole,
                                       const Tensor& part, std::span<const int64_t> places,
                                       const std::string& part_label, const Value& expected) {
  const Elements& elements = expected.elements();
  const auto place = [&](int64_t i) { return places.empty() ? i : places[i]; };
  const auto agree = [&](int64_t i) {
    const int64_t at = place(i);
    if (SameElement(whole, at, part, i)) return true;
    if (Accepts(elements, at, whole, at) && Accepts(elements, at, part, i)) return true;
    if (elements.integral) return false;
    const Outcomes outcomes(elements, at, whole.dtype);
    const double distance = std::fabs(whole.values[at] - part.values[i]);
    return distance == 0 || distance <= outcomes.high - outcomes.low;
  };
  const auto wanted = [&](int64_t i) { return whole.At(place(i)); };
  return FindMismatch(part, expected, agree, wanted, place, [&](int64_t i) {
    return absl::StrCat(ElementName(name, whole.shape, place(i)), " = ",
                        ElementText(whole, place(i)), ", but ", ElementText(part, i), " ",
                        part_label, "; expected ", ExpectedText(elements, place(i), whole.dtype));
  });
}

double Scale(const Value& expected) {
  const Elements& elements = expected.elements();
  if (!elements.integral) return LargestDecided(elements);
  double scale = 0;
  for (const int64_t x : elements.ints) scale = std::max(scale, std::fabs(static_cast<double>(x)));
  return scale;
}

bool AcceptsZeros(const Value& expected, DType dtype) {
  const Elements& elements = expected.elements();
  bool truly_zero = true;
  for (int64_t i = 0; i < std::ssize(elements.v); ++i) {
    const Outcomes outcomes(elements, i, dtype);
    if (!outcomes.Accept(0)) return false;
    // The reference's own rounding can leave a trace where the true result is zero.
    const Ball ball = outcomes.ball;
    const bool trace =
        dtype != DType::kFloat64 && ball.w < 0x1p-20 && std::fabs(ball.v) <= 0x1p-28 * ball.w;
    truly_zero &= !ball.undecided() && (Round(ball.v, dtype) == 0 || trace);
  }
  const auto may_be_zero = [](Ball total) { return total.may_be_zero(); };
  return !truly_zero && std::ranges::all_of(elements.totals, may_be_zero);
}

int64_t CountConstrained(const Value& expected, DType dtype) {
  const Elements& elements = expected.elements();
  if (elements.integral) return expected.numel() - std::ssize(elements.any_integer);
  const double scale = Scale(expected);
  // A result of zeros has only the radii of its terms to go by.
  const double widest = scale > 0 ? scale : 1;
  if (elements.flags.empty()) return CountBelow(elements.w, widest);
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(elements.v); ++i) {
    const Ball ball = elements[i].flags == 0 ? elements[i] : Outcomes(elements, i, dtype).ball;
    count += ball.flags == 0 && ball.w < widest ? 1 : 0;
  }
  return count;
}

double Budget(const Value& expected, int64_t index, DType dtype, double center) {
  const Elements& elements = expected.elements();
  if (elements.integral) {
    if (std::ranges::binary_search(elements.any_integer, index)) return kInf;
    double reach = 0;
    for (const auto& [at, integer] : std::ranges::equal_range(
             elements.alternatives, index, {}, &std::pair<int64_t, int64_t>::first)) {
      reach = std::max(reach, std::fabs(static_cast<double>(integer) - center));
    }
    return reach;
  }
  const Outcomes outcomes(elements, index, dtype);
  if (outcomes.ball.undecided()) return kInf;
  const Ball ball = outcomes.ball;
  if (!std::isfinite(center)) return std::isfinite(ball.v) ? kInf : 0;
  const double reach = std::max(outcomes.high - center, center - outcomes.low);
  if (std::isfinite(reach)) return std::max(reach, ball.w);
  return ball.w + (std::isfinite(ball.v) ? std::fabs(ball.v - center) : 0);
}

}  // namespace opsieve
