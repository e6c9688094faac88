// An ONNX model in plain C++ types, so that only its reader and writer depend on protobuf.
#ifndef OPSIEVE_ONNX_IO_MODEL_H_
#define OPSIEVE_ONNX_IO_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/onnx_options.h"

namespace opsieve {

// Stands for a dynamic dimension in the shape of an input.
inline constexpr int64_t kOpenSize = -1;

struct OnnxNode {
  std::string type;                 // After its domain and a dot, unless that is the standard one.
  std::vector<std::string> inputs;  // An empty name stands for an absent one.
  std::vector<std::string> outputs;
  Named<Attr> attrs;
  std::string name;
  std::optional<Tensor> value;  // The attribute named "value", if it is a tensor.
};

struct OnnxModel {
  int64_t opset = kNewestOpset;
  Named<TensorType> inputs;
  Named<Tensor> constants;
  std::vector<OnnxNode> nodes;
  Named<TensorType> outputs;
  OnnxOptions::Wrapper wrapper = OnnxOptions::kNone;  // Encloses all nodes in the written model.
};

// The TensorProto.DataType number, or 0 for a dtype that cannot be exported.
int64_t OnnxTypeOf(DType dtype);
std::optional<DType> DTypeOfOnnx(int64_t type);

std::string ModelBytes(const OnnxModel& model);
std::string TensorBytes(const std::string& name, const Tensor& tensor);
// Leaves out constants of a type that opsieve does not have.
absl::StatusOr<OnnxModel> ReadModel(const std::filesystem::path& path);

}  // namespace opsieve

#endif  // OPSIEVE_ONNX_IO_MODEL_H_
