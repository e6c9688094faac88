#include "worker/onnx_options.h"

#include "absl/strings/str_cat.h"

namespace opsieve {

std::vector<OnnxForm> OtherOnnxForms() {
  using enum OnnxOptions::Constants;
  std::vector<OnnxForm> forms = {
      {"without optimisation", {.optimized = false}},
      {"with its parameters embedded", {.embedded = kParameters}},
      {"with its parameters embedded, without optimisation",
       {.embedded = kParameters, .optimized = false}},
      {"folded into a constant", {.embedded = kAll}},
      {"with a dynamic batch, after a run of one sample", {.dynamic_batch = true}},
      {"inside an If", {.embedded = kParameters, .wrapper = OnnxOptions::kIf}},
      {"inside a Loop", {.wrapper = OnnxOptions::kLoop}}};
  for (int64_t opset = kNewestOpset - 1; opset >= kOldestOpset; --opset) {
    forms.push_back({absl::StrCat("at opset ", opset),
                     {.opset = opset, .embedded = opset % 2 == 0 ? kFed : kParameters}});
  }
  return forms;
}

}  // namespace opsieve
