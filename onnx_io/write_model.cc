#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/codec.h"
#include "onnx_io/model.h"

namespace opsieve {
namespace {

constexpr int64_t kIrVersion = 10;
constexpr const char* kContribDomain = "com.microsoft";
// The numbers of ONNX's TensorProto.DataType, for the dtypes that are read and written.
constexpr auto kOnnxTypes = std::to_array<std::pair<DType, int64_t>>({{DType::kFloat64, 11},
                                                                      {DType::kFloat32, 1},
                                                                      {DType::kFloat16, 10},
                                                                      {DType::kBFloat16, 16},
                                                                      {DType::kInt64, 7},
                                                                      {DType::kInt32, 6},
                                                                      {DType::kInt16, 5},
                                                                      {DType::kInt8, 3},
                                                                      {DType::kUInt8, 2},
                                                                      {DType::kBool, 9}});

void Write(const std::string& name, const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(OnnxTypeOf(tensor.dtype));
  for (const int64_t size : tensor.shape) proto.add_dims(size);
  std::string& bytes = *proto.mutable_raw_data();
  bytes.resize(tensor.numel() * ByteSize(tensor.dtype));
  StoreElements(tensor, ContiguousStrides(tensor.shape), bytes.data());
}

void Write(const std::string& name, const TensorType& type, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(OnnxTypeOf(type.dtype));
  auto& shape = *tensor.mutable_shape();
  for (const int64_t size : type.shape) {
    auto& axis = *shape.add_dim();
    size == kOpenSize ? axis.set_dim_param("batch") : axis.set_dim_value(size);
  }
}

void Write(const std::string& name, const Attr& attr, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  proto.set_name(name);
  if (const auto* real = std::get_if<double>(&attr)) {
    proto.set_type(Proto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&attr)) {
    proto.set_type(name == "activations" ? Proto::STRINGS : Proto::STRING);
    if (name != "activations") return proto.set_s(*text);
    for (const absl::string_view word : absl::StrSplit(*text, ' '))
      proto.add_strings(std::string(word));
  } else if (const auto* list = std::get_if<Ints>(&attr)) {
    proto.set_type(Proto::INTS);
    for (const int64_t entry : *list) proto.add_ints(entry);
  } else {
    proto.set_type(Proto::INT);
    proto.set_i(std::holds_alternative<bool>(attr) ? int64_t{std::get<bool>(attr)}
                                                   : std::get<int64_t>(attr));
  }
}

onnx::NodeProto& AddNode(const OnnxNode& node, onnx::GraphProto& graph) {
  onnx::NodeProto& proto = *graph.add_node();
  absl::string_view type = node.type;
  if (absl::ConsumePrefix(&type, absl::StrCat(kContribDomain, ".")))
    proto.set_domain(kContribDomain);
  proto.set_op_type(std::string(type));
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, attr] : node.attrs) Write(name, attr, *proto.add_attribute());
  return proto;
}

onnx::GraphProto& AddSubgraph(const char* name, onnx::NodeProto& node) {
  onnx::AttributeProto& attr = *node.add_attribute();
  attr.set_name(name);
  attr.set_type(onnx::AttributeProto::GRAPH);
  attr.mutable_g()->set_name(name);
  return *attr.mutable_g();
}

// Adds the model's nodes and outputs to `graph`, with `prefix` before each name that a node
// defines.
void AddBody(const OnnxModel& model, const std::string& prefix, onnx::GraphProto& graph) {
  const auto rename = [&](std::string& name) {
    const bool outer =
        name.empty() || model.inputs.Find(name) != nullptr || model.constants.Find(name) != nullptr;
    if (!outer) name = prefix + name;
  };
  for (OnnxNode node : model.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    AddNode(node, graph);
  }
  for (const auto& [name, type] : model.outputs) Write(prefix + name, type, *graph.add_output());
}

void AddIf(const OnnxModel& model, onnx::GraphProto& graph) {
  Write(kOnnxCondition, TensorType{DType::kBool, {}}, *graph.add_input());
  onnx::NodeProto& node = AddNode({"If", {kOnnxCondition}, model.outputs.names()}, graph);
  AddBody(model, "then_", AddSubgraph("then_branch", node));
  AddBody(model, "else_", AddSubgraph("else_branch", node));
}

// Wraps the model in a Loop of two iterations, and takes the outputs from the second.
void AddLoop(const OnnxModel& model, onnx::GraphProto& graph) {
  Tensor number = Tensor::Zeros(DType::kInt64, {});
  for (const auto& [name, value] : {std::pair("loop_rounds", 2), std::pair("loop_last", 1)}) {
    number.ints = {value};
    Write(name, number, *graph.add_initializer());
  }
  OnnxNode loop{"Loop", {"loop_rounds", ""}};
  for (const auto& [name, type] : model.outputs) loop.outputs.push_back("rounds_" + name);
  onnx::GraphProto& body = AddSubgraph("body", AddNode(loop, graph));
  Write("loop_round", TensorType{DType::kInt64, {}}, *body.add_input());
  Write("loop_went_on", TensorType{DType::kBool, {}}, *body.add_input());
  Write("loop_goes_on", TensorType{DType::kBool, {}}, *body.add_output());
  AddNode({"Identity", {"loop_went_on"}, {"loop_goes_on"}}, body);
  AddBody(model, "body_", body);
  for (const auto& [name, type] : model.outputs)
    AddNode({"Gather", {"rounds_" + name, "loop_last"}, {name}}, graph);
}

}  // namespace

int64_t OnnxTypeOf(DType dtype) {
  const auto* found = std::ranges::find(kOnnxTypes, dtype, &std::pair<DType, int64_t>::first);
  return found != kOnnxTypes.end() ? found->second : 0;
}

std::optional<DType> DTypeOfOnnx(int64_t type) {
  const auto* found = std::ranges::find(kOnnxTypes, type, &std::pair<DType, int64_t>::second);
  return found != kOnnxTypes.end() ? std::optional(found->first) : std::nullopt;
}

std::string ModelBytes(const OnnxModel& model) {
  onnx::ModelProto proto;
  proto.set_ir_version(kIrVersion);
  proto.set_producer_name("opsieve");
  proto.add_opset_import()->set_version(model.opset);
  if (std::ranges::any_of(model.nodes, [](const OnnxNode& node) {
        return node.type.starts_with(kContribDomain);
      })) {
    onnx::OperatorSetIdProto& contrib = *proto.add_opset_import();
    contrib.set_domain(kContribDomain);
    contrib.set_version(1);
  }
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("case");
  for (const auto& [name, type] : model.inputs) Write(name, type, *graph.add_input());
  for (const auto& [name, tensor] : model.constants) Write(name, tensor, *graph.add_initializer());
  if (model.wrapper == OnnxOptions::kNone) {
    AddBody(model, "", graph);
  } else {
    (model.wrapper == OnnxOptions::kIf ? AddIf : AddLoop)(model, graph);
    for (const auto& [name, type] : model.outputs) Write(name, type, *graph.add_output());
  }
  return proto.SerializeAsString();
}

std::string TensorBytes(const std::string& name, const Tensor& tensor) {
  onnx::TensorProto proto;
  Write(name, tensor, proto);
  return proto.SerializeAsString();
}

}  // namespace opsieve
