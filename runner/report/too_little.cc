#include "runner/report/too_little.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ops/fused/fused.h"

namespace opsieve {
namespace {

// One case in a hundred, but no more than this, has to be compared.
constexpr int64_t kEnoughCases = 10;

int64_t Failed(const Tally& tally, const Property* property) {
  return tally.Count(property, Verdict::kFailed) + tally.CountKnown(property);
}

std::optional<std::string> Shortfall(const Tally& tally, const Properties& properties) {
  const int64_t tried = tally.cases + tally.skipped;
  const auto failed = [&](const Property* property) { return Failed(tally, property) > 0; };
  // A kernel that ends its worker gets few cases, and has been shown for what it is.
  if (std::ranges::any_of(properties, failed)) return std::nullopt;
  if (tried == 0) return "no case ran";
  // Examples of a real size may fix sizes that leave room for no other case.
  const auto& definition = tally.kernel.op->definition;
  const auto too_large = tally.skips.find(kTooLarge);
  const bool excused =
      definition && !definition->examples.empty() && too_large != tally.skips.end();
  const int64_t owed = (tried - (excused ? too_large->second : 0)) / 100;
  if (tally.compared >= std::clamp<int64_t>(owed, 1, kEnoughCases)) {
    const bool unpaid = tally.kernel.promises_gradients && !tally.backward_skips.empty() &&
                        std::ranges::count(properties, &kGradientProperty) > 0 &&
                        tally.Count(&kGradientProperty, Verdict::kPassed) == 0;
    if (!unpaid) return std::nullopt;
    return "no gradient was compared, since its backward pass " +
           tally.backward_skips.begin()->first;
  }
  std::vector<std::string> causes;
  causes.reserve(tally.skips.size() + 1);
  for (const auto& [reason, count] : tally.skips)
    causes.push_back(absl::StrCat(count, " ", reason));
  if (const int64_t count = tally.judged - tally.compared; count > 0)
    causes.push_back(absl::StrCat(count, " empty or inconclusive"));
  if (const int64_t count = tally.cases - tally.judged; count > 0)
    causes.push_back(absl::StrCat(count, " to which no property applied"));
  return absl::StrFormat("%d of %d cases were compared (%s)", tally.compared, tried,
                         absl::StrJoin(causes, "; "));
}

}  // namespace

std::vector<std::string> TestedTooLittle(const TargetResults& results,
                                         const SearchOptions& options) {
  const bool built_in = FindBuiltIn(ShortTargetName(results.target)) != nullptr;
  std::vector<std::string> lines;
  const bool all_ops = !options.globs || options.globs->empty();
  if (built_in && all_ops) return lines;
  std::vector<Tally> owed;
  for (const Tally& tally : results.tallies) {
    const std::optional<Domain> domain = SelectedDomain(tally.kernel, options);
    if (const std::string fault = domain ? FaultOf(*tally.kernel.op) : ""; !fault.empty()) {
      if (std::ranges::count(lines, fault) == 0) lines.push_back(fault);
      continue;
    }
    const auto applies = [&](const Property* property) {
      return Applies(*property, tally.kernel, !results.peer.empty());
    };
    if (!domain || domain->dtypes.empty() || std::ranges::none_of(options.properties, applies))
      continue;
    // The function and the module of a built-in op stand in for each other. So do all the ops of
    // one kernel for "*", since ONNX or a runtime may lack some.
    if (!owed.empty() &&
        (built_in ? owed.back().kernel.op == tally.kernel.op
                  : all_ops && owed.back().kernel.in_worker == tally.kernel.in_worker)) {
      owed.back().Add(tally);
    } else {
      owed.push_back(tally);
    }
  }
  for (const Tally& tally : owed) {
    const std::optional<std::string> cause = Shortfall(tally, options.properties);
    if (!cause) continue;
    const Kernel& kernel = tally.kernel;
    const bool named = !built_in && kernel.name != kernel.op->name;
    lines.push_back(absl::StrCat(kernel.op->name, named ? " (" + kernel.name + ")" : "", " on ",
                                 results.target, " was tested too little to pass: ", *cause));
  }
  return lines;
}

}  // namespace opsieve
