// Stands in for the component in a build without ONNX and protobuf.
#include "core/status.h"
#include "onnx_io/component.h"

namespace opsieve {

void EnableOnnxKernels() {}

absl::Status CheckModel(const std::filesystem::path&, const std::string&, const SearchOptions&,
                        TargetResults&) {
  return Error(kBuiltWithoutOnnx);
}

absl::Status SaveModelSeeds(const std::filesystem::path&, const std::filesystem::path&) {
  return Error(kBuiltWithoutOnnx);
}

absl::Status WriteBackendTest(const CaseFile& /*file*/, std::optional<int64_t> /*opset*/,
                              const std::filesystem::path&) {
  return Error(kBuiltWithoutOnnx);
}

}  // namespace opsieve
