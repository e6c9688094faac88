#include "fuzz/finding_sync.h"

#include "absl/strings/str_cat.h"
#include "core/status.h"
#include "repro/text_file.h"
#include "runner/report/repro_file.h"

namespace opsieve {

absl::Status FindingSync::Adopt(const IsFixed& is_fixed) {
  for (const std::filesystem::path& path : FilesUnder(campaign_.repros(), ".json")) {
    std::optional<StoredFinding> stored =
        seen_.insert(path).second ? campaign_.ReadFinding(path) : std::nullopt;
    if (!stored || !SameTarget(stored->target, results_.target)) continue;
    OPSIEVE_ASSIGN_OR_RETURN(fixed, is_fixed ? is_fixed(stored->finding) : false);
    if (!fixed) {
      triage_.Locked([&](Findings& findings) { findings.Add(std::move(stored->finding)); });
      continue;
    }
    std::error_code moved_by_another;
    std::filesystem::create_directories(campaign_.fixed());
    std::filesystem::rename(path, campaign_.fixed() / path.filename(), moved_by_another);
    if (!moved_by_another)
      notify_(absl::StrCat(path.string(), " passes now, and has moved to ",
                           campaign_.fixed().string()));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> FindingSync::Save(const TargetOptions& options) {
  bool saved = false;
  for (Finding& finding : triage_.Locked(std::mem_fn(&Findings::all))) {
    if (!finding.repro.empty()) continue;
    OPSIEVE_RETURN_IF_ERROR(SaveRepro(finding, results_, options, campaign_.repros()));
    seen_.insert(finding.repro);
    notify_(absl::StrCat("found ", finding.op->name, " · ", finding.signature.property->name, " · ",
                         finding.signature.kind.name(), " [", Name(finding.severity),
                         "]: ", finding.repro));
    saved = true;
  }
  // Another job may have met the same bug meanwhile, and many more are about to.
  OPSIEVE_RETURN_IF_ERROR(Adopt());
  return saved;
}

}  // namespace opsieve
