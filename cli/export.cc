#include "repro/export.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/match.h"
#include "cli/common.h"
#include "cli/options.h"
#include "core/names.h"
#include "core/status.h"
#include "onnx_io/component.h"
#include "repro/pytorch_table.h"
#include "worker/built_in.h"

namespace opsieve {
namespace {

ExitCode PrintProgram(const std::string& program) {
  std::cout << program << std::flush;
  return std::cout ? kNothingFailed : Complain(Error("cannot write to stdout"));
}

}  // namespace

ExitCode RunExport(const Flags& flags) {
  const std::vector<std::string> libraries = {"ggml", "libtorch", "onednn"};
  std::vector<std::string> forms = {"pytorch", "cpp", "onnx"};
  forms.insert(forms.end(), libraries.begin(), libraries.end());
  if (std::ranges::count(forms, flags.language) == 0)
    return Complain(UnknownName("form", flags.language, forms));
  const absl::StatusOr<CaseFile> file =
      ReadCaseFile(flags.files[0], TargetOptionsOf(flags).max_memory);
  if (!file.ok()) return Complain(Within(flags.files[0], file.status()));
  if (flags.language == "onnx") {
    const std::filesystem::path folder =
        std::filesystem::path(flags.out) /
        ("test_" + std::filesystem::path(flags.files[0]).stem().string());
    const absl::Status written = WriteBackendTest(*file, flags.opset, folder);
    if (!written.ok()) return Complain(Within(flags.files[0], written));
    Print(folder.string() + "\n");
    return kNothingFailed;
  }
  if (std::ranges::count(libraries, flags.language) > 0) {
    const absl::StatusOr<std::string> program =
        LibraryProgram(*file, flags.language, RuntimeFolder());
    return program.ok() ? PrintProgram(*program)
                        : Complain(Within(flags.files[0], program.status()));
  }
  const auto is_4_bit = [](DType dtype) { return RowOf(RealPart(dtype)).bits == 4; };
  if (flags.language == "pytorch" && (is_4_bit(Arguments(*file->op, file->valid.c).dtype()) ||
                                      is_4_bit(file->valid.plan.outputs[0].dtype)))
    return Complain(Error(flags.files[0], ": PyTorch does not convert 4-bit floats; try --as cpp"));
  const PyTorchRow row = PyTorchRowOf(*file->op);
  const bool in_pytorch = !file->valid.plan.recording &&
                          (file->valid.plan.program || row.function != "-" || row.module != "-");
  if (flags.language == "pytorch" && !in_pytorch &&
      !(file->failure && absl::StrContains(file->failure->target, ".py")))
    return Complain(
        Error(flags.files[0], ": PyTorch has no ", file->op->name,
              ", and this is no repro of a Python kernel that a script could call; try --as cpp"));
  return PrintProgram((flags.language == "cpp" ? GoogleTestSource : PyTorchScript)(*file));
}

}  // namespace opsieve
