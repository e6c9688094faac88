#include <algorithm>

#include "absl/strings/str_cat.h"
#include "properties/judging.h"

namespace opsieve {
namespace {

// A larger case is not worth a session for every opset.
constexpr int64_t kMostElementsForAllModels = 1 << 13;

std::vector<Variant> OtherModels(const Trial& trial) {
  std::vector<Variant> variants;
  if (!trial.kernel.Has(Trait::kOnnx)) return variants;
  std::vector<OnnxForm> forms = OtherOnnxForms();
  if (InputElements(trial.valid.c) > kMostElementsForAllModels) forms.resize(2);
  for (auto& [label, options] : forms) {
    // A contrib op is the same at every opset.
    if (options.opset == kNewestOpset || !trial.kernel.Has(Trait::kContrib))
      variants.push_back({.label = std::move(label), .options = {.onnx = options}});
  }
  return variants;
}

Verdict JudgeOnnx(Trial& trial, std::span<const Variant> variants) {
  Verdict worst;
  int64_t oldest = kNewestOpset;
  for (const Variant& variant : variants) {
    oldest = std::min(oldest, variant.options.onnx.opset);
    Verdict verdict = JudgeAgreement(trial, variant);
    // Each model may run other code, and so have a bug of its own.
    if (verdict.status == Verdict::kFailed &&
        JudgeResult(trial.kernel, trial.valid, variant.result).status == Verdict::kFailed) {
      verdict.place = variant.label;
      return verdict;
    }
    worst = Worse(worst, verdict);
  }
  if (worst.status != Verdict::kFailed && !variants.empty() && oldest > kOldestOpset &&
      !trial.kernel.Has(Trait::kContrib) &&
      InputElements(trial.valid.c) <= kMostElementsForAllModels) {
    worst.text = absl::StrCat("opsets before ", oldest, " (declined)");
  }
  return worst;
}

}  // namespace

const Property kOnnxProperty = {
    .name = "onnx",
    .summary =
        "a runtime gives one result at every opset, optimised or not, and inside If and Loop",
    .uses_backward = false,
    .variants = OtherModels,
    .judge = JudgeOnnx};

}  // namespace opsieve
