#include "runner/report/not_tested.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "worker/open.h"

namespace opsieve {
namespace {

using Texts = std::vector<std::string>;

struct Gap {
  std::string sort;  // What it has in common with the gaps of other kernels.
  std::string text;
};
using Gaps = std::vector<Gap>;

// Past this many kernels, a list names the first few and counts the rest.
constexpr size_t kMostNamed = 4;
// Further apart than this, two lines may have another function between them.
constexpr int64_t kLongestLeap = 3;

std::string SomeOf(const Texts& labels) {
  if (labels.size() <= kMostNamed) return absl::StrJoin(labels, ", ");
  return absl::StrCat(absl::StrJoin(labels.begin(), labels.begin() + kMostNamed - 1, ", "), " and ",
                      labels.size() - kMostNamed + 1, " more");
}

std::string Share(int64_t part, int64_t whole) {
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return percent < 1 ? "under 1%" : absl::StrFormat("%.0f%%", std::floor(percent));
}

void AddUndeclared(const Kernel& kernel, const std::vector<DType>& selected, Gaps& gaps) {
  std::vector<DType> dtypes = selected.empty() ? kernel.op->dtypes : selected;
  std::erase_if(dtypes, [&](DType dtype) {
    return kernel.domain.Takes(dtype) || std::ranges::count(kernel.op->dtypes, dtype) == 0;
  });
  if (!dtypes.empty())
    gaps.push_back({"dtypes that are not declared", Names(dtypes) + " (not declared)"});
  Texts options;
  for (const Param& param : kernel.op->params) {
    if (!param.required() && !kernel.domain.Takes(param.name)) options.push_back(param.name);
  }
  if (!options.empty())
    gaps.push_back({"arguments that are not taken",
                    "the arguments " + absl::StrJoin(options, ", ") + " (not taken)"});
}

void AddSizesNotReached(const Tally& tally, const SearchOptions& options, Gaps& gaps) {
  if (tally.compared == 0 || options.max_elements < kLeastRoomForLarge) return;
  Texts missed;
  for (const DType dtype : tally.kernel.domain.dtypes) {
    const bool selected = options.dtypes.empty() || std::ranges::count(options.dtypes, dtype) > 0;
    if (selected && !tally.large.contains(Name(dtype))) missed.emplace_back(Name(dtype));
  }
  for (const char* tiles : kTilesNames) {
    if (!tally.large.contains(tiles)) missed.emplace_back(tiles);
  }
  if (tally.large.empty()) {
    gaps.push_back(
        {"large cases",
         absl::StrFormat("large cases (its largest input had %d elements)", tally.largest)});
  } else if (!missed.empty()) {
    gaps.push_back(
        {"some kinds of large cases", "large cases with " + absl::StrJoin(missed, ", ")});
  }
}

Gaps GapsOf(const Tally& tally, const SearchOptions& options) {
  Gaps gaps;
  if (tally.cases == 0) gaps.push_back({"anything, since no case ran", "no case ran"});
  for (const auto& [reason, count] : tally.skips) {
    gaps.push_back({"cases that were declined or left out",
                    Share(count, tally.cases + tally.skipped) + " of cases " + reason});
  }
  for (const Property* property : options.properties) {
    const int64_t blind = tally.Count(property, Verdict::kInconclusive);
    const int64_t decided = tally.Count(property, Verdict::kPassed) +
                            tally.Count(property, Verdict::kFailed) + tally.CountKnown(property);
    if (tally.cases == 0 || decided > 0 || !Applies(*property, tally.kernel, !options.peer.empty()))
      continue;
    const bool no_backward = property == &kGradientProperty && !tally.kernel.domain.backward;
    const char* why = no_backward ? "no backward pass" : "applied to no case";
    gaps.push_back({property->name, absl::StrFormat("%s (%s)", property->name,
                                                    blind > 0 ? "all inconclusive" : why)});
  }
  for (const auto& [reason, count] : tally.backward_skips) {
    gaps.push_back({"some backward passes", absl::StrFormat("backward in %s of cases, %s",
                                                            Share(count, tally.cases), reason)});
  }
  for (const auto& [gap, count] : tally.gaps)
    gaps.push_back({"a part of some property",
                    absl::StrFormat("%s, in %s of cases", gap, Share(count, tally.cases))});
  AddSizesNotReached(tally, options, gaps);
  AddUndeclared(tally.kernel, options.dtypes, gaps);
  return gaps;
}

// "12-15, 31". A range runs over the lines between that have no code.
std::string UnreachedRanges(const Reached& lines) {
  Texts ranges;
  const auto is_reached = [](const auto& line) { return line.second; };
  for (auto end = lines.begin();;) {
    const auto first = std::find_if_not(end, lines.end(), is_reached);
    if (first == lines.end()) return absl::StrJoin(ranges, ", ");
    end = std::adjacent_find(first, lines.end(), [](const auto& line, const auto& next) {
      return next.second || next.first > line.first + kLongestLeap;
    });
    const int64_t last = end == lines.end() ? lines.rbegin()->first : (end++)->first;
    ranges.push_back(last == first->first ? absl::StrCat(last)
                                          : absl::StrCat(first->first, "-", last));
  }
}

void AddUnreached(const SourceCoverage& coverage, Texts& lines) {
  for (const auto& [file, reached] : coverage.lines) {
    const std::string ranges = UnreachedRanges(reached);
    std::error_code no_folder;
    const std::string near = std::filesystem::proximate(file, no_folder);
    if (!ranges.empty())
      lines.push_back(absl::StrCat(
          "lines that no case reached: ", near.starts_with("..") ? file : near, ":", ranges));
  }
  lines.insert(lines.end(), coverage.gaps.begin(), coverage.gaps.end());
}

// Adds what no one kernel is the cause of.
Texts WithSharedGaps(Texts lines, const TargetResults& results, const SearchOptions& options) {
  const std::vector<Tally>& tallies = results.tallies;
  AddUnreached(results.coverage, lines);
  int64_t largest = 0;
  for (const Tally& tally : tallies) largest = std::max(largest, tally.largest);
  if (largest > 0) {
    lines.push_back(absl::StrCat(
        "inputs of more than ", largest, " elements",
        options.max_elements < kLeastRoomForLarge
            ? absl::StrCat(", and large cases, which need --max-elements ", kLeastRoomForLarge)
            : ""));
  }
  Texts missing;
  for (const Op* op : options.ops) {
    const auto serves = [&](const Tally& tally) { return tally.kernel.op->name == op->name; };
    if (std::ranges::none_of(tallies, serves)) missing.push_back(op->name);
  }
  if (missing.size() > 4) missing = {absl::StrFormat("%d other ops", missing.size())};
  if (!missing.empty() && results.target != kCallersKernel)
    lines.push_back(absl::StrJoin(missing, ", ") + ": the target has no kernel");
  Texts unselected;
  for (const Property* property : AllProperties()) {
    if (std::ranges::count(options.properties, property) == 0)
      unselected.emplace_back(property->name);
  }
  if (!unselected.empty()) lines.push_back(absl::StrJoin(unselected, ", ") + ": not selected");
  return lines;
}

}  // namespace

std::string KernelLabel(const Tally& tally, const std::vector<Tally>& all) {
  const Kernel& kernel = tally.kernel;
  const auto same_op = [&](const Tally& other) { return other.kernel.op == kernel.op; };
  const auto same_name = [&](const Tally& other) {
    return same_op(other) && other.kernel.name == kernel.name;
  };
  if (std::ranges::count_if(all, same_op) == 1 ||
      (kernel.name == kernel.op->name && std::ranges::count_if(all, same_name) == 1))
    return kernel.op->name;
  return absl::StrFormat("%s (%s)", kernel.op->name,
                         kernel.name != kernel.op->name
                             ? kernel.name
                             : absl::StrFormat("kernel %d", kernel.index + 1));
}

Texts NotTested(const TargetResults& results, const SearchOptions& options) {
  const std::vector<Tally>& tallies = results.tallies;
  Texts lines;
  for (const Tally& tally : tallies) {
    const Gaps gaps = GapsOf(tally, options);
    const auto text = [](std::string* out, const Gap& gap) { *out += gap.text; };
    if (!gaps.empty())
      lines.push_back(KernelLabel(tally, tallies) + ": " + absl::StrJoin(gaps, "; ", text));
  }
  return WithSharedGaps(std::move(lines), results, options);
}

Texts NotTestedInBrief(const TargetResults& results, const SearchOptions& options) {
  const std::vector<Tally>& tallies = results.tallies;
  if (tallies.size() <= kMostNamed) return {};
  Named<Texts> kernels;
  for (const Tally& tally : tallies) {
    const std::string label = KernelLabel(tally, tallies);
    for (const Gap& gap : GapsOf(tally, options)) {
      Texts& labels =
          kernels.Find(gap.sort) != nullptr ? *kernels.Find(gap.sort) : kernels.Set(gap.sort, {});
      if (labels.empty() || labels.back() != label) labels.push_back(label);
    }
  }
  Texts lines;
  for (const auto& [sort, labels] : kernels)
    lines.push_back(absl::StrCat(sort, ", for ", SomeOf(labels)));
  return WithSharedGaps(std::move(lines), results, options);
}

Texts Declared(const std::vector<Tally>& tallies) {
  std::map<std::string, Texts> kernels;
  for (const Tally& tally : tallies) {
    if (!tally.kernel.declared.empty() && tally.cases > 0)
      kernels[tally.kernel.declared].push_back(KernelLabel(tally, tallies));
  }
  Texts lines;
  for (const auto& [declared, labels] : kernels)
    lines.push_back(absl::StrCat(SomeOf(labels), ": ", declared));
  return lines;
}

}  // namespace opsieve
