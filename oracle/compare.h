// Judging a target's tensor by a reference value.
#ifndef OPSIEVE_ORACLE_COMPARE_H_
#define OPSIEVE_ORACLE_COMPARE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "oracle/value.h"

namespace opsieve {

// The distinct values of the wrong elements, as long as they are few.
class WrongValues {
 public:
  static constexpr size_t kMost = 8;

  void Add(double value, double wanted);
  void Add(const WrongValues& more);
  // Whether there are some, and all are listed. A NaN equals a NaN here.
  bool AllAmong(std::span<const double> listed) const;
  // Whether there are some, and each should have been NaN.
  bool AllReplaceNaN() const { return !values_.empty() && all_replace_nan_; }

 private:
  bool all_replace_nan_ = true;
  std::vector<double> values_;  // One more than the most stands for many.
};

struct Mismatch {
  std::string text;  // "output[0] = 1, expected 2 ± 1e-07".
  int64_t wrong = 0;
  int64_t total = 0;
  // Whether a wrong element is NaN or infinite, which no rounding explains.
  bool non_finite = false;
  WrongValues values;
  // The furthest that a wrong element lies from the right one, over the tensor's largest true
  // magnitude. So zeros have an error of 1, and a wrong NaN an infinite one.
  double error = 0;
  double excess = 0;  // The most times that an element is off by its own budget.
  Shape shape;
  std::vector<int64_t> places;  // Of the wrong elements, where each is wrong by itself.
};

// Accepts an element when RN(v - w) <= got <= RN(v + w), with RN rounding to got's dtype.
std::optional<Mismatch> Compare(const std::string& name, const Tensor& got, const Value& expected);

// Two results agree when they are no further apart than two accepted results can be. `part`
// holds the elements `places` of `whole`, or all of them if `places` is empty.
std::optional<Mismatch> CompareResults(const std::string& name, const Tensor& whole,
                                       const Tensor& part, std::span<const int64_t> places,
                                       const std::string& part_label, const Value& expected);

// Whether a tensor of zeros would be accepted, though the true result is not zero.
bool AcceptsZeros(const Value& expected, DType dtype);

// How many elements are held to one outcome, within less than the tensor's largest magnitude.
int64_t CountConstrained(const Value& expected, DType dtype);

// The furthest that an accepted element can lie from `center`; infinite if any value is accepted.
double Budget(const Value& expected, int64_t index, DType dtype, double center);

// The largest finite magnitude among the true values.
double Scale(const Value& expected);

}  // namespace opsieve

#endif  // OPSIEVE_ORACLE_COMPARE_H_
