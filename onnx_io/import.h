// Turns each node of a model into cases, with the model's own weights and activations.
#ifndef OPSIEVE_ONNX_IO_IMPORT_H_
#define OPSIEVE_ONNX_IO_IMPORT_H_

#include <functional>
#include <optional>
#include <string>

#include "onnx_io/translation.h"

namespace opsieve {

struct ModelNode {
  std::string label;  // "node 12, /layer1/conv1 (Conv)".
  std::string type;
  std::vector<NodeCase> cases;
  std::string why_not;  // Why it has none, if it has none.
};

// Calls `visit` for each node, and stops at its first error. Activations come from the reference,
// so one wrong kernel does not make later nodes wrong too. Constant nodes count as weights, and are
// not visited.
absl::Status WalkModel(OnnxModel model, uint64_t seed,
                       const std::function<absl::Status(const ModelNode&)>& visit);

}  // namespace opsieve

#endif  // OPSIEVE_ONNX_IO_IMPORT_H_
