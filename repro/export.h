// A case as a program that stands by itself.
#ifndef OPSIEVE_REPRO_EXPORT_H_
#define OPSIEVE_REPRO_EXPORT_H_

#include <filesystem>
#include <optional>
#include <string>

#include "repro/case_file.h"

namespace opsieve {

// A script that needs only PyTorch. It prints got and expected, and exits with 1 if they differ.
std::string PyTorchScript(const CaseFile& file);
// A GoogleTest case that runs the kernels linked with it.
std::string GoogleTestSource(const CaseFile& file);

// A C++ program that needs only the library of a built-in plug-in, whose source it copies from the
// folder `runtime`. It prints got and expected, and exits with 1 if they differ.
absl::StatusOr<std::string> LibraryProgram(const CaseFile& file, const std::string& library,
                                           const std::filesystem::path& runtime);

// The file of a user's Python kernel, if the failure was one of those.
std::optional<std::string> KernelFile(const RecordedFailure& failure);
// The note and the recorded failure, for a comment.
std::string Provenance(const CaseFile& file);

}  // namespace opsieve

#endif  // OPSIEVE_REPRO_EXPORT_H_
