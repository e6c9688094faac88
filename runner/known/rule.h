// Rules for failures that are known. docs/known-failures.md has the format.
#ifndef OPSIEVE_RUNNER_KNOWN_RULE_H_
#define OPSIEVE_RUNNER_KNOWN_RULE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "ops/condition/condition.h"
#include "properties/examine.h"

namespace opsieve {

// One bound of a range such as ">=2.14, <2.15".
struct VersionBound {
  std::string sign;
  Ints version;
};

// An empty list restricts nothing.
struct Rule {
  bool IsFor(const std::string& target) const;
  bool IsForVersion(const std::string& version) const;
  // A fused op may share its name with an op of the catalogue, and a rule is for both.
  bool Names(const Op& op) const;
  bool Covers(const Kernel& kernel, const ValidCase& valid) const;
  // Whether the failure is of its sort, whatever the size of the error.
  bool Describes(const Kernel& kernel, const ValidCase& valid, const Failure& failure) const;
  bool Explains(const Kernel& kernel, const ValidCase& valid, const Failure& failure) const {
    return failure.error <= max_error.value_or(kInf) && Describes(kernel, valid, failure);
  }
  bool bounded() const { return max_error || max_share || !wrong_values.empty(); }

  std::string place;  // "known.toml:12".
  std::string reason;
  std::vector<std::string> targets;  // Globs.
  std::vector<VersionBound> versions;
  std::vector<const Op*> ops;
  std::vector<std::string> kernels;
  Properties properties;
  std::vector<FailureKind> kinds;
  std::vector<DType> dtypes;
  std::vector<std::string> devices;
  std::optional<CaseCondition> when;
  std::optional<double> max_error;   // As in a Mismatch.
  std::optional<double> max_share;   // Of the cases that it covers, for each op and dtype.
  bool half_arithmetic = false;      // Only for errors that it can cause.
  bool drops_nan = false;            // Only for elements that should be NaN.
  std::vector<double> wrong_values;  // Every wrong element has to be one of these.
  bool skip = false;                 // Its cases are not run at all.
  bool shipped = false;
};

using Rules = std::vector<Rule>;

// The error names the line and the rule. `file_name` is for messages.
absl::StatusOr<Rules> ParseRules(const std::string& text, const std::string& file_name);
// Those that come with the built-in targets.
Rules ShippedRules();
// Those for this target in this version.
Rules RulesFor(Rules rules, const std::string& target, const std::string& version);
// The first that explains the failure, or null.
const Rule* FindRule(const Rules& rules, const Kernel& kernel, const ValidCase& valid,
                     const Failure& failure);

// The first dotted number in a text such as "torch 2.14.1+cpu".
Ints VersionIn(const std::string& text);
// A target without the folder of its file, or the Python that it runs under.
std::string ShortTargetName(const std::string& target);

}  // namespace opsieve

#endif  // OPSIEVE_RUNNER_KNOWN_RULE_H_
