// Writes a case as one of ONNX's backend tests, with a script that runs it.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/status.h"
#include "onnx_io/component.h"
#include "onnx_io/export.h"
#include "onnx_io/run_script.h"
#include "ops/reference.h"
#include "repro/answer.h"
#include "repro/export.h"
#include "repro/json_text.h"
#include "repro/quoting.h"
#include "repro/text_file.h"

namespace opsieve {
namespace {

// The form of the model that the failure needed. One label may be the start of another.
OnnxOptions FailedForm(const RecordedFailure& failure) {
  OnnxForm found;
  for (const OnnxForm& form : OtherOnnxForms()) {
    if (failure.property == "onnx" && absl::StrContains(failure.message, form.label) &&
        form.label.size() > found.label.size())
      found = form;
  }
  found.options.contrib = failure.kernel == "contrib";
  return found.options;
}

std::string RunScript(const CaseFile& file, const RecordedFailure& failure, bool optimized) {
  return absl::StrCat(
      "# ", file.op->name, ", as exported by opsieve.\n#\n", Comment("#", Provenance(file)),
      absl::StrReplaceAll(
          kRunScript,
          {{"KERNEL_FILE = \"\"",
            "KERNEL_FILE = " + json::String(KernelFile(failure).value_or(""))},
           {"OPTIMIZED = True", optimized ? "OPTIMIZED = True" : "OPTIMIZED = False"}}));
}

}  // namespace

absl::Status WriteBackendTest(const CaseFile& file, std::optional<int64_t> opset,
                              const std::filesystem::path& folder) {
  const RecordedFailure failure = file.failure.value_or(RecordedFailure());
  OnnxOptions options = FailedForm(failure);
  options.opset = opset.value_or(options.opset);
  OPSIEVE_ASSIGN_OR_RETURN(model, ToOnnx(*file.op, file.valid, options));
  if (std::filesystem::exists(folder)) return Error(folder.string(), " is there already");
  OPSIEVE_RETURN_IF_ERROR(WriteText(folder / "model.onnx", ModelBytes(model)));
  OPSIEVE_RETURN_IF_ERROR(
      WriteText(folder / "run.py", RunScript(file, failure, options.optimized)));
  OPSIEVE_RETURN_IF_ERROR(WriteText(folder / "answer.json",
                                    AnswerJson(AnswerTo(*file.op, file.valid, failure.accuracy))));
  const auto write = [&](const char* kind, size_t position, const std::string& name,
                         const Tensor& tensor) {
    return WriteText(folder / "test_data_set_0" / absl::StrCat(kind, position, ".pb"),
                     TensorBytes(name, tensor));
  };
  size_t inputs = 0;
  for (const std::string& name : model.inputs.names())
    OPSIEVE_RETURN_IF_ERROR(write("input_", inputs++, name, *file.valid.c.inputs.Find(name)));
  if (options.wrapper == OnnxOptions::kIf)
    OPSIEVE_RETURN_IF_ERROR(
        write("input_", inputs, kOnnxCondition, {.dtype = DType::kBool, .ints = {1}}));
  const std::vector<Tensor> outputs = NominalOutputs(*file.op, file.valid);
  for (size_t i = 0; i < outputs.size(); ++i)
    OPSIEVE_RETURN_IF_ERROR(write("output_", i, model.outputs.names()[i], outputs[i]));
  return absl::OkStatus();
}

}  // namespace opsieve
