#include "onnx_io/export.h"

#include <algorithm>
#include <array>

#include "core/status.h"
#include "onnx_io/component.h"
#include "onnx_io/lowering.h"
#include "ops/graph/program.h"

namespace opsieve {
namespace {

const Lowerings& Table(bool contrib) {
  static const auto* const tables = [] {
    auto* both = new std::array<Lowerings, 2>;
    for (const auto add : {AddPointwise, AddLayers, AddAttention, AddSpatial, AddTensorOps})
      add(both->front());
    AddContrib(both->back());
    return both;
  }();
  return contrib ? tables->back() : tables->front();
}

Vs Lower(const Op& op, const ValidCase& valid, Named<V> inputs, const Lowerings& table,
         OnnxModel& model) {
  if (const Program* program = valid.plan.program.get()) {
    for (const auto& [own_op, node, own] : program->steps) {
      Named<V> operands;
      for (const auto& [argument, name] : node.inputs) operands.Set(argument, *inputs.Find(name));
      const Vs results = Lower(*own_op, own, std::move(operands), table, model);
      for (size_t i = 0; i < node.outputs.size(); ++i) inputs.Set(node.outputs[i], results[i]);
    }
    Vs outputs;
    for (const std::string& name : program->outputs) outputs.push_back(*inputs.Find(name));
    return outputs;
  }
  const auto found = table.find(op.name);
  if (found == table.end() || op.definition)
    throw Inexpressible("opsieve does not write " + op.name + " as ONNX");
  Lowering::Require(valid.plan.updated.empty() && !valid.plan.random, "such training mode");
  Lowering lowering(op, valid, std::move(inputs), model);
  return found->second(lowering);
}

void RequireWritable(DType dtype) {
  Lowering::Require(!IsComplex(dtype), "complex arithmetic");
  if (OnnxTypeOf(dtype) == 0)
    throw Inexpressible(absl::StrCat("opsieve does not write ", Name(dtype), " as ONNX"));
}

OnnxModel Build(const Op& op, const ValidCase& valid, const OnnxOptions& options) {
  OnnxModel model{.opset = options.opset, .wrapper = options.wrapper};
  const Arguments arguments(op, valid.c);
  const std::optional<Batching> batching =
      options.dynamic_batch && op.batching ? op.batching(arguments) : std::nullopt;
  Lowering::Require(!options.dynamic_batch || batching, "batch axis for this case");
  const int64_t samples = batching ? valid.plan.outputs[0].shape[batching->output_axes[0]] : 0;
  Named<V> inputs;
  for (const auto& [name, input] : valid.c.inputs) {
    RequireWritable(input.dtype);
    inputs.Set(name, name);
    if (!options.Feeds(arguments, name)) {
      model.constants.Set(name, input);
      continue;
    }
    Shape& shape = model.inputs.Set(name, {input.dtype, input.shape}).shape;
    const int64_t* axis = batching ? batching->input_axes.Find(name) : nullptr;
    if (axis != nullptr && shape[*axis] == samples) shape[*axis] = kOpenSize;
  }
  const Vs results = Lower(op, valid, std::move(inputs), Table(options.contrib), model);
  for (int64_t i = 0; i < std::ssize(valid.plan.outputs); ++i) {
    RequireWritable(valid.plan.outputs[i].dtype);
    const V name = absl::StrCat("output/", i);
    model.nodes.push_back({"Identity", {results[i]}, {name}});
    Shape& shape = model.outputs.Set(name, valid.plan.outputs[i]).shape;
    if (batching) shape[batching->output_axes[i]] = kOpenSize;
  }
  return model;
}

std::vector<std::string> OnnxOps(bool contrib) {
  std::vector<std::string> names(contrib ? 0 : 1, "graph");
  for (const auto& [name, lower] : Table(contrib)) names.push_back(name);
  return names;
}

absl::StatusOr<std::string> WriteModel(const Op& op, const ValidCase& valid,
                                       const OnnxOptions& options) {
  OPSIEVE_ASSIGN_OR_RETURN(model, ToOnnx(op, valid, options));
  return ModelBytes(model);
}

}  // namespace

void EnableOnnxKernels() {
  static constexpr OnnxWriter kWriter = {OnnxOps, WriteModel};
  onnx_writer = &kWriter;
}

absl::StatusOr<OnnxModel> ToOnnx(const Op& op, const ValidCase& valid, const OnnxOptions& options) {
  try {
    return Build(op, valid, options);
  } catch (const Inexpressible& lacking) {
    return Error(lacking.what());
  }
}

}  // namespace opsieve
