#include "runner/search/findings.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "properties/grading.h"

namespace opsieve {
namespace {

// Past this much shrinking of one kernel's failures of one kind, further ones count toward the
// first finding with their signature.
constexpr int64_t kMaxShrinks = 32;
constexpr Seconds kMaxShrinkTime(60);
constexpr int64_t kCrashesBeforeAvoiding = 12;
constexpr Seconds kRestartTimeBeforeAvoiding(3);

bool Covers(const Finding& finding, const KernelId& kernel, const FailureSignature& signature,
            const Case& c) {
  return finding.id.SharesCode(kernel) && finding.signature == signature &&
         finding.needs.Covers(*finding.op, c);
}

// The same exception from the same lines has one cause, whatever led there.
bool IsSameException(const Finding& finding, const KernelId& kernel,
                     const FailureSignature& signature, const std::string& text) {
  return signature.kind == FailureKind::kException && text.find('\n') != std::string::npos &&
         finding.id.SharesCode(kernel) && text == finding.text;
}

// A bug that gives wrong values also gives some that are only slightly wrong. One that keeps a
// stale result, or crashes by corrupting memory, also fails later calls.
bool IsEchoOf(const Finding& echo, const Finding& finding) {
  if (echo.signature.kind == FailureKind::kPrecision) {
    return Covers(finding, echo.id, {echo.signature.property, FailureKind::kValue}, echo.valid.c);
  }
  if (&echo != &finding && IsSameException(finding, echo.id, echo.signature, echo.text))
    return true;
  if (!echo.id.SharesCode(finding.id) || echo.repeats || !finding.repeats) return false;
  if (finding.signature.kind == FailureKind::kStale)
    return echo.signature.kind == FailureKind::kValue || echo.signature.kind == FailureKind::kBits;
  return echo.signature.kind == FailureKind::kCrash &&
         finding.signature.kind == FailureKind::kCrash;
}

bool IsStrayAccess(const Finding& finding) {
  using enum FailureKind::Id;
  return std::ranges::any_of(
      std::array{kOutOfBounds, kCrash, kStrayRead, kUnwritten, kInputChanged},
      [&](FailureKind::Id id) { return finding.signature.kind == id; });
}

// One wrong address shows as an overrun, a crash, an unwritten element or a wrong value, depending
// on where it lands. All of those need the same of a case.
bool IsSymptomOf(const Finding& symptom, const Finding& finding) {
  if (!IsStrayAccess(finding) || !finding.repeats || !symptom.id.SharesCode(finding.id) ||
      symptom.valid.c.has_backward() != finding.valid.c.has_backward() ||
      !finding.needs.Covers(*finding.op, symptom.valid.c))
    return false;
  // Without a feature in common, only a length ties the two together.
  if (finding.needs.features.empty() && !(finding.needs.size && symptom.needs.size)) return false;
  return IsStrayAccess(symptom)
             ? symptom.signature != finding.signature
             : symptom.signature.kind == FailureKind::kValue && !finding.needs.features.empty();
}

void Absorb(Finding& finding, const Finding& other) {
  finding.count += other.count;
  finding.reach.Widen(other.reach);
  if (other.severity >= finding.severity) return;
  finding.severity = other.severity;
  finding.worst = other.worst.empty()
                      ? Describe(other.valid.c) + "\n" + other.text.substr(0, other.text.find('\n'))
                      : other.worst;
  finding.worst_case = other.worst_case.value_or(other.valid);
  // Its file has the milder grade, so it has to be written again, unless this came from a file too.
  if (other.repro.empty()) finding.repro.clear();
}

}  // namespace

bool Explains(const Finding& finding, const Finding& other) {
  return (finding.repeats || !other.repeats) &&
         Covers(finding, other.id, other.signature, other.valid.c);
}

bool IsCostly(const FailureKind& kind, bool killed_worker, int64_t count, Seconds start_time) {
  return kind == FailureKind::kHang || kind == FailureKind::kOutOfMemory ||
         (killed_worker && count >= kCrashesBeforeAvoiding &&
          count * start_time >= kRestartTimeBeforeAvoiding);
}

bool Findings::Count(const KernelId& kernel, const Failure& failure, const Case& c) {
  const FailureSignature& signature = failure.signature;
  auto found = std::ranges::find_if(findings_, [&](const Finding& finding) {
    return finding.repeats && (Covers(finding, kernel, signature, c) ||
                               IsSameException(finding, kernel, signature, failure.text));
  });
  const Effort& effort = EffortOf(kernel, signature.kind);
  const bool spent =
      effort.shrinks >= kMaxShrinks || (effort.shrinks > 1 && effort.time >= kMaxShrinkTime);
  if (found == findings_.end() && spent) {
    found = std::ranges::find_if(findings_, [&](const Finding& finding) {
      return finding.id.SharesCode(kernel) && finding.signature == signature;
    });
  }
  if (found == findings_.end() || (IsGross(failure) && Grade(failure, c) < found->severity))
    return false;
  ++found->count;
  found->reach.Widen(Reach::Of(*found->op, c, signature));
  return true;
}

void Findings::Add(Finding finding) {
  Effort& effort = EffortOf(finding.id, finding.signature.kind);
  effort = {effort.shrinks + (finding.count > 0 ? 1 : 0), effort.time + finding.shrink_time};
  for (Finding& known : findings_) {
    if (!Explains(known, finding)) continue;
    if (Explains(finding, known) && Complexity(finding.valid.c) < Complexity(known.valid.c)) break;
    Absorb(known, finding);
    known.needs.dtypes.push_back(finding.needs.dtypes.back());
    return;
  }
  std::erase_if(findings_, [&](const Finding& known) {
    if (!Explains(finding, known)) return false;
    Absorb(finding, known);
    return true;
  });
  findings_.push_back(std::move(finding));
}

bool Findings::Avoids(const KernelId& kernel, const Case& c, Seconds start_time) const {
  return std::ranges::any_of(findings_, [&](const Finding& finding) {
    return finding.id.SharesCode(kernel) && finding.repeats &&
           IsCostly(finding.signature.kind, finding.killed_worker, finding.count, start_time) &&
           LargestInput(c) >= finding.needs.elements && finding.needs.Covers(*finding.op, c);
  });
}

std::vector<Finding> Findings::Take() && {
  for (Finding& echo : findings_) {
    for (Finding& finding : findings_) {
      if (finding.count == 0 || echo.count == 0 || !IsEchoOf(echo, finding)) continue;
      Absorb(finding, echo);
      echo.count = 0;
    }
  }
  // An overrun names the cause best, so it is the one to be shown.
  std::ranges::stable_partition(findings_, [](const Finding& finding) {
    return finding.signature.kind == FailureKind::kOutOfBounds;
  });
  for (Finding& finding : findings_) {
    for (Finding& symptom : findings_) {
      if (finding.count == 0 || symptom.count == 0 || !IsSymptomOf(symptom, finding)) continue;
      absl::StrAppend(&finding.text, "\nalso as ", symptom.signature.kind.name(), ": ",
                      Describe(symptom.valid.c));
      Absorb(finding, symptom);
      symptom.count = 0;
    }
  }
  std::erase_if(findings_, [](const Finding& finding) { return finding.count == 0; });
  std::ranges::stable_sort(findings_, {}, [](const Finding& finding) {
    return std::tuple(finding.severity, finding.kernel, -finding.count);
  });
  return std::move(findings_);
}

}  // namespace opsieve
