// How a case is handed to a runtime as an ONNX model. Writing the model is left to an optional
// component, onnx_io/, so that the engine needs no protobuf.
#ifndef OPSIEVE_WORKER_ONNX_OPTIONS_H_
#define OPSIEVE_WORKER_ONNX_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/checker.h"

namespace opsieve {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 24;

// The name of the input that an If wrapper reads, which must be fed `true`. A constant condition
// would be folded away.
inline constexpr const char* kOnnxCondition = "opsieve_condition";

struct OnnxOptions {
  enum Constants : uint8_t { kFed, kParameters, kAll };
  enum Wrapper : uint8_t { kNone, kIf, kLoop };

  // Whether this input is fed to the model, and is no constant in it.
  bool Feeds(const Arguments& arguments, const std::string& input) const {
    return embedded == kFed || (embedded == kParameters && input == arguments.main_input());
  }

  int64_t opset = kNewestOpset;
  Constants embedded = kFed;  // The parameters are all inputs but the main one.
  bool optimized = true;
  bool dynamic_batch = false;
  Wrapper wrapper = kNone;  // The control-flow node that the whole graph is put in.
  bool contrib = false;     // With ONNX Runtime's own operators.
};

struct OnnxForm {
  std::string label;
  OnnxOptions options;
};

// The forms that the property `onnx` compares with the default one. The first two differ most.
std::vector<OnnxForm> OtherOnnxForms();

struct OnnxWriter {
  std::vector<std::string> (*ops)(bool contrib);
  // The bytes of the model, or why ONNX cannot express the case.
  absl::StatusOr<std::string> (*write)(const Op&, const ValidCase&, const OnnxOptions&);
};

// Set before any target opens. It stays null in a build without the ONNX component.
inline const OnnxWriter* onnx_writer = nullptr;

inline constexpr const char* kBuiltWithoutOnnx =
    "this opsieve was built without ONNX; `./run install onnx` or CMake's -DOPSIEVE_ONNX=ON adds "
    "it";

}  // namespace opsieve

#endif  // OPSIEVE_WORKER_ONNX_OPTIONS_H_
