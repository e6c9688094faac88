// The interface between the commands and the ONNX component. In a build without ONNX, absent.cc
// implements it with errors that say how to get the component.
#ifndef OPSIEVE_ONNX_IO_COMPONENT_H_
#define OPSIEVE_ONNX_IO_COMPONENT_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "runner/search/search.h"

namespace opsieve {

// Lets kernels with the trait `onnx` run. Call it before any target opens.
void EnableOnnxKernels();

// Checks each node that the target has a kernel for. The findings are in the order of the nodes.
absl::Status CheckModel(const std::filesystem::path& model, const std::string& target,
                        const SearchOptions& options, TargetResults& results);
// Saves a seed case for each kind and shape of node. Its values repeat, to keep the file short.
absl::Status SaveModelSeeds(const std::filesystem::path& model,
                            const std::filesystem::path& folder);

// Writes model.onnx and test_data_set_0/, as ONNX's backend tests have them, and a script that runs
// them. A repro's model has the form in which it failed. The folder must be new.
absl::Status WriteBackendTest(const CaseFile& file, std::optional<int64_t> opset,
                              const std::filesystem::path& folder);

}  // namespace opsieve

#endif  // OPSIEVE_ONNX_IO_COMPONENT_H_
