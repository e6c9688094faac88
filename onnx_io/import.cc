#include "onnx_io/import.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/status.h"
#include "generators/values.h"

namespace opsieve {
namespace {

constexpr int64_t kOpenBatch = 1;
constexpr int64_t kOpenLength = 32;

using Values = std::map<std::string, Tensor>;

// Generates a value for a model input. Integers that index a table are drawn from its rows; other
// integers are assumed to be a mask, and set to 1.
absl::StatusOr<Tensor> MadeUp(const OnnxModel& model, const std::string& name, TensorType type,
                              Tape& tape) {
  double count = 1;
  for (int64_t& size : type.shape) {
    if (size == kOpenSize) size = &size == type.shape.data() ? kOpenBatch : kOpenLength;
    count *= static_cast<double>(size);
  }
  if (count > kMaxElements || Rank(type.shape) > kMaxRank)
    return Error("input ", name, " is past the limit of 2^26 elements");
  Tensor tensor = Tensor::Zeros(type.dtype, type.shape);
  if (IsFloat(type.dtype)) FillValues(tape, Regime::kNormal, tensor);
  std::ranges::fill(tensor.ints, 1);
  for (const OnnxNode& node : model.nodes) {
    if (node.type != "Gather" || node.inputs.size() != 2 || node.inputs[1] != name) continue;
    const Tensor* table = model.constants.Find(node.inputs[0]);
    if (table == nullptr || table->rank() == 0 || table->numel() == 0) continue;
    for (int64_t& row : tensor.ints) row = Wrap(tape.Between(0, table->shape[0] - 1), type.dtype);
  }
  return tensor;
}

// Adds the node's results to `values`, and returns its cases.
std::vector<NodeCase> Evaluate(const OnnxNode& node, Values& values, int64_t opset) {
  std::vector<const Tensor*> inputs;
  for (const std::string& name : node.inputs) {
    if (!name.empty() && !values.contains(name))
      throw Untranslatable("an input comes from a node that was not evaluated");
    inputs.push_back(name.empty() ? nullptr : &values.at(name));
  }
  Translation translation(node, std::move(inputs), opset);
  Tensors results = translation.Results();
  for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i)
    values[node.outputs[i]] = std::move(results[i]);
  if (translation.cases.empty()) throw Untranslatable("it computes nothing");
  return std::move(translation.cases);
}

}  // namespace

absl::Status WalkModel(OnnxModel model, uint64_t seed,
                       const std::function<absl::Status(const ModelNode&)>& visit) {
  Values values;
  Tape tape(seed);
  for (const auto& [name, type] : model.inputs) {
    OPSIEVE_ASSIGN_OR_RETURN(input, MadeUp(model, name, type, tape));
    values[name] = std::move(input);
  }
  for (auto& [name, constant] : model.constants) values[name] = std::move(constant);
  std::map<std::string, int64_t> readers;
  for (const OnnxNode& node : model.nodes) {
    for (const std::string& name : node.inputs) ++readers[name];
  }
  for (int64_t position = 0; OnnxNode & node : model.nodes) {
    ModelNode step{absl::StrCat("node ", position++, node.name.empty() ? "" : ", ", node.name, " (",
                                node.type, ")"),
                   node.type};
    if (node.outputs.empty()) continue;
    if (node.type == "Constant" && node.value) {
      values[node.outputs[0]] = *std::move(node.value);
      continue;
    }
    try {
      step.cases = Evaluate(node, values, model.opset);
    } catch (const Untranslatable& reason) {
      step.why_not = reason.what();
    }
    for (const std::string& name : node.inputs) {
      if (--readers[name] == 0) values.erase(name);
    }
    OPSIEVE_RETURN_IF_ERROR(visit(step));
  }
  return absl::OkStatus();
}

}  // namespace opsieve
