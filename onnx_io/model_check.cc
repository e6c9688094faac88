// Checks a real model, node by node.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/status.h"
#include "onnx_io/component.h"
#include "onnx_io/import.h"
#include "repro/text_file.h"
#include "runner/search/replay.h"
#include "runner/search/triage.h"
#include "worker/interrupt.h"

namespace opsieve {
namespace {

class ModelChecker {
 public:
  ModelChecker(Target& target, const SearchOptions& options, TargetResults& results)
      : target_(target),
        options_(options),
        results_(results),
        keeper_(options.out, results, options.target),
        triage_(RulesFor(options.known, results.target, results.version),
                {.repeat = options.repeat, .keeper = &keeper_}) {}

  absl::Status Visit(const ModelNode& node) {
    if (interrupted) return absl::CancelledError("interrupted");
    ++nodes_;
    if (options_.on_progress) options_.on_progress({0, nodes_, places_.size(), node.type});
    std::string why_not = node.why_not;
    bool selected = !options_.globs || options_.globs->empty();
    for (const NodeCase& each : node.cases) {
      OPSIEVE_ASSIGN_OR_RETURN(reason, CheckOnEachKernel(node, each));
      if (why_not.empty()) why_not = reason;
      selected = selected || Selects(options_, *each.op);
    }
    if (why_not == kNotSelected || (!selected && !why_not.empty())) ++unselected_;
    if (!why_not.empty()) ++untested_[{node.type, why_not}];
    return absl::OkStatus();
  }

  void Finish() && {
    std::erase_if(results_.tallies,
                  [](const Tally& tally) { return tally.cases + tally.skipped == 0; });
    for (const Finding& finding : triage_.Locked(std::mem_fn(&Findings::all)))
      results_.findings.push_back(finding);
    keeper_.Finish(results_.findings, target_.kernels());
    triage_.NoteKnown(results_);
    int64_t missed = 0;
    for (const auto& [kind, count] : untested_) {
      missed += count;
      results_.not_tested.push_back(
          absl::StrFormat("%d of type %s: %s", count, kind.first, kind.second));
    }
    results_.not_tested.insert(results_.not_tested.begin(),
                               absl::StrFormat("%d of the model's %d nodes", missed, nodes_));
    if (2 * (missed - unselected_) > nodes_ - unselected_) {
      results_.too_little.push_back(
          absl::StrFormat("the model was tested too little to pass on %s: %d of its %d selected "
                          "nodes went untested",
                          results_.target, missed - unselected_, nodes_ - unselected_));
    }
  }

 private:
  // These return the reason why the case was not tested, or an empty string if it was.
  absl::StatusOr<std::string> CheckOnEachKernel(const ModelNode& node, const NodeCase& each) {
    std::string why_not = "the target has no kernel for " + each.op->name;
    for (Tally& tally : results_.tallies) {
      if (tally.kernel.op != each.op) continue;
      OPSIEVE_ASSIGN_OR_RETURN(reason, Check(node, each.valid, tally));
      if (!why_not.empty()) why_not = reason;
    }
    return why_not;
  }

  absl::StatusOr<std::string> Check(const ModelNode& node, const ValidCase& valid, Tally& tally) {
    const Subject subject{&target_, &tally.kernel, options_.properties, options_.target.timeout};
    if (!SelectedDomain(tally.kernel, options_)) return kNotSelected;
    if (triage_.Skips(subject, valid, tally)) return "left out for a known failure";
    OPSIEVE_ASSIGN_OR_RETURN(examinations,
                             ExamineRepeatedly(subject, {&valid, 1}, options_.repeat));
    const Examination& examination = examinations[0];
    if (triage_.Record(subject, valid, examination, tally, /*drawn=*/false).shrinking >
        Seconds(0)) {
      // The finding that Record just added is the last in the list.
      Finding& finding = triage_.Locked(std::mem_fn(&Findings::all)).back();
      if (!absl::StrContains(finding.text, kAt)) absl::StrAppend(&finding.text, kAt, node.label);
      places_.insert(node.label);
    }
    if (examination.declined) return "declined: " + *examination.declined;
    return IsDecided(subject.properties, examination) ? "" : "inconclusive";
  }

  static constexpr const char* kNotSelected = "not selected";
  static constexpr const char* kAt = "\nfirst at ";

  Target& target_;
  const SearchOptions& options_;
  TargetResults& results_;
  ReproKeeper keeper_;
  Triage triage_;
  int64_t unselected_ = 0;
  int64_t nodes_ = 0;
  std::set<std::string> places_;
  std::map<std::pair<std::string, std::string>, int64_t> untested_;  // By type and reason.
};

}  // namespace

absl::Status CheckModel(const std::filesystem::path& model, const std::string& target,
                        const SearchOptions& options, TargetResults& results) {
  absl::StatusOr<OnnxModel> read = ReadModel(model);
  if (!read.ok()) return Within(model.string(), read.status());
  OPSIEVE_ASSIGN_OR_RETURN(opened, OpenSelected(target, options));
  results = ResultsOf(target, *opened);
  ModelChecker checker(*opened, options, results);
  absl::Status status = WalkModel(*std::move(read), options.seed,
                                  [&](const ModelNode& node) { return checker.Visit(node); });
  std::move(checker).Finish();
  return status;
}

absl::Status SaveModelSeeds(const std::filesystem::path& model,
                            const std::filesystem::path& folder) {
  absl::StatusOr<OnnxModel> read = ReadModel(model);
  if (!read.ok()) return Within(model.string(), read.status());
  std::set<std::string> seen;
  return WalkModel(*std::move(read), 0, [&](const ModelNode& node) {
    for (const auto& [op, valid] : node.cases) {
      CaseFile file{op, valid};
      std::string kind = op->name;
      for (const auto& [name, attr] : file.valid.c.attrs) kind += ToString(attr);
      for (auto& [name, input] : file.valid.c.inputs) {
        kind += TypeText(input.dtype, input.shape);
        for (size_t i = kShortPeriod; i < input.values.size(); ++i)
          input.values[i] = input.values[i - kShortPeriod];
      }
      if (seen.insert(kind).second)
        OPSIEVE_RETURN_IF_ERROR(SaveUnderOwnName(folder, op->name, CaseFileText(file)).status());
    }
    return absl::OkStatus();
  });
}

}  // namespace opsieve
