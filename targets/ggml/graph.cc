#include "targets/ggml/graph.h"

#include <ggml-cpu.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "targets/temporaries.h"

namespace opsieve::ggml {
namespace {

constexpr size_t kMostTensors = 4096;
constexpr int kThreads = 3;

// ggml refuses a case by an assertion. Leaving by an exception saves a start of the worker.
[[noreturn]] void DeclineAssertion(const char* message) {
  const std::string text = message;
  throw Call::Declined(text.substr(text.rfind('/', text.find(':')) + 1));
}

ggml_context* NewContext() {
  static auto* const memory = [] {
    ggml_cpu_init();
    ggml_set_abort_callback(DeclineAssertion);
    return new std::vector<char>(kMostTensors * ggml_tensor_overhead() +
                                 ggml_graph_overhead_custom(GGML_DEFAULT_GRAPH_SIZE, true));
  }();
  Temporaries().Reuse();
  return ggml_init({memory->size(), memory->data(), /*no_alloc=*/true});
}

ggml_type TypeOf(const TensorView& view) {
  switch (view.dtype()) {
    case kFloat32:
      return GGML_TYPE_F32;
    case kFloat16:
      return GGML_TYPE_F16;
    case kBFloat16:
      return GGML_TYPE_BF16;
    case kInt64:
      return GGML_TYPE_I64;
    case kInt32:
      return GGML_TYPE_I32;
    case kInt16:
      return GGML_TYPE_I16;
    case kInt8:
      return GGML_TYPE_I8;
    default:
      throw Call::Declined("a dtype that ggml does not have");
  }
}

void Store(ggml_type type, double value, void* place) {
  if (type == GGML_TYPE_I32) {
    *static_cast<int32_t*>(place) = static_cast<int32_t>(value);
  } else if (type == GGML_TYPE_I64) {
    *static_cast<int64_t*>(place) = static_cast<int64_t>(value);
  } else if (type == GGML_TYPE_F32) {
    *static_cast<float*>(place) = static_cast<float>(value);
  } else {
    const auto single = static_cast<float>(value);
    ggml_get_type_traits(type)->from_float_ref(&single, place, 1);
  }
}

// Most ops give float32 whatever their inputs are, so the copy may convert.
void Deliver(Tensor result, const TensorView& output) {
  if (ggml_nelements(result) != output.size()) {
    throw std::runtime_error("the result has " + std::to_string(ggml_nelements(result)) +
                             " elements, expected " + std::to_string(output.size()));
  }
  if (result->data == output.data()) return;
  const ggml_type type = TypeOf(output);
  const size_t width = ggml_type_size(type);
  for (int64_t i = 0; i < output.size(); ++i) {
    std::array<int64_t, GGML_MAX_DIMS> at{};
    ggml_unravel_index(result, i, at.data(), &at[1], &at[2], &at[3]);
    const char* from = static_cast<const char*>(result->data);
    for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) from += at[axis] * result->nb[axis];
    char* const to = output.data<char>() + i * width;
    if (result->type == type) {
      std::memcpy(to, from, width);
    } else {
      Store(type, ggml_get_f32_nd(result, at[0], at[1], at[2], at[3]), to);
    }
  }
}

// Each node that owns its memory gets a buffer that ends at a guard page.
void Allocate(Tensor tensor) {
  if (tensor == nullptr || tensor->data != nullptr) return;
  Allocate(tensor->view_src);
  tensor->data = tensor->view_src != nullptr
                     ? static_cast<char*>(tensor->view_src->data) + tensor->view_offs
                     : Temporaries().Take(ggml_nbytes(tensor));
}

void AllocateNodes(ggml_cgraph* graph) {
  for (Tensor node : std::span(ggml_graph_nodes(graph), ggml_graph_n_nodes(graph))) {
    std::ranges::for_each(node->src, Allocate);
    Allocate(node);
  }
}

}  // namespace

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw Call::Declined(otherwise);
}

Graph::Graph(const Call& call, bool differentiated)
    : Call(call), context_(NewContext()), differentiated_(differentiated) {}

Tensor Graph::Leaf(ggml_type type, const Sizes& sizes, void* data) const {
  Tensor tensor = ggml_new_tensor(*this, type, static_cast<int>(sizes.size()), sizes.data());
  tensor->data = data;
  return tensor;
}

// Makes the strides as a user does: a view, whose first axis is contiguous, and then a permutation.
Tensor Graph::View(const TensorView& view) const {
  Require(view.rank() <= GGML_MAX_DIMS, "more than four axes");
  const ggml_type type = TypeOf(view);
  Sizes sizes(view.shape().rbegin(), view.shape().rend());
  Sizes strides(view.strides().rbegin(), view.strides().rend());
  sizes.resize(GGML_MAX_DIMS, 1);
  if (view.contiguous() && (view.rank() == 0 || strides[0] == 1 || differentiated_))
    return Leaf(type, sizes, view.data());
  Require(!differentiated_, "a gradient of a view");
  int64_t span = 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) span += (sizes[axis] - 1) * strides[axis];
  if (strides.size() < GGML_MAX_DIMS && std::ranges::count(strides, 1) == 0) strides.push_back(1);
  strides.resize(GGML_MAX_DIMS, span);
  const auto unit = std::ranges::find(strides, 1);
  Require(unit != strides.end(), "strides that no view has");
  std::array<int, GGML_MAX_DIMS> order = {0, 1, 2, 3};
  std::swap(order[0], order[unit - strides.begin()]);
  const auto bytes = [&](int axis) { return strides[order[axis]] * ggml_type_size(type); };
  Tensor storage = Leaf(type, {std::max(span, view.size())}, view.data());
  Tensor rows = ggml_view_4d(*this, storage, sizes[order[0]], sizes[order[1]], sizes[order[2]],
                             sizes[order[3]], bytes(1), bytes(2), bytes(3), 0);
  return ggml_permute(*this, rows, order[0], order[1], order[2], order[3]);
}

Tensor Graph::operator[](const std::string& name) {
  if (!Has(name)) return nullptr;
  Tensor& tensor = inputs_[name];
  if (tensor != nullptr) return tensor;
  tensor = View(Input(name));
  if (differentiated_ && Grad(name)) ggml_set_param(tensor);
  return tensor;
}

Tensor Graph::Filled(ggml_type type, const Sizes& sizes,
                     const std::function<double(int64_t)>& element) {
  Tensor tensor = Leaf(type, sizes, nullptr);
  Allocate(tensor);
  for (int64_t i = 0, count = ggml_nelements(tensor); i < count; ++i)
    Store(type, element(i), static_cast<char*>(tensor->data) + i * ggml_type_size(type));
  return tensor;
}

int64_t Graph::Index(const std::string& name, int64_t position) const {
  const TensorView view = Input(name);
  return view.dtype() == kInt32 ? view.at<int32_t>(position) : view.at<int64_t>(position);
}

Tensor Graph::Indices(const std::string& name) {
  return Filled(GGML_TYPE_I32, {Input(name).size()}, [&](int64_t i) { return Index(name, i); });
}

Tensor Graph::Quantized(const std::string& name) {
  const TensorView blocks = Input(name);
  Require(blocks.contiguous() && reinterpret_cast<uintptr_t>(blocks.data()) % 32 == 0,
          "blocks that are not laid out as in a GGUF file");
  auto type = GGML_TYPE_F32;
  while (strcasecmp(ggml_type_name(type), std::string(Text("format")).c_str()) != 0)
    type = static_cast<ggml_type>(type + 1);
  const int64_t count = blocks.shape(1) / static_cast<int64_t>(ggml_type_size(type));
  return Leaf(type, {count * ggml_blck_size(type), blocks.shape(0)}, blocks.data());
}

int Graph::Axis(const std::string& name, const std::string& of) const {
  return static_cast<int>(std::max<int64_t>(Input(of).rank() - 1 - Dim(name), 0));
}

int Graph::Along(const std::string& name, int axis) const {
  const std::span<const int64_t> entries = Ints(name);
  return static_cast<int>(entries[entries.size() - 1 - axis]);
}

// An assertion cannot be caught on another thread, so one thread always goes first.
void Graph::Compute(ggml_cgraph* graph) const {
  for (const int threads : {1, kThreads}) {
    if (threads > 1 && Manner() != "threads") break;
    ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    parameters.poll = 0;
    const std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool(
        ggml_threadpool_new(&parameters), ggml_threadpool_free);
    ggml_cplan plan = ggml_graph_plan(graph, threads, pool.get());
    plan.work_data = static_cast<uint8_t*>(Temporaries().Take(plan.work_size));
    if (ggml_graph_compute(graph, &plan) != GGML_STATUS_SUCCESS)
      throw std::runtime_error("ggml_graph_compute failed");
  }
}

void Graph::Forward(const Tensors& results) {
  ggml_cgraph* graph = ggml_new_graph(*this);
  const bool updates = results[0]->op == GGML_OP_OPT_STEP_ADAMW;
  for (int64_t position = 0; Tensor result : results) {
    ggml_set_output(result);
    ggml_build_forward_expand(graph, result);
    if (updates) continue;
    // Written in place, the output shows a stray write or an unwritten element.
    const TensorView output = Output(position++);
    if (result->data == nullptr && result->view_src == nullptr && ggml_is_contiguous(result) &&
        result->type == TypeOf(output) && ggml_nelements(result) == output.size()) {
      result->data = output.data();
    }
  }
  AllocateNodes(graph);
  Compute(graph);
  for (size_t i = 0; i < results.size() && !updates; ++i) Deliver(results[i], Output(i));
}

// The gradients are those of sum(result * upstream).
void Graph::Backward(Tensor result) {
  const TensorView given = GradOutput().value();
  Require(given.dtype() == kFloat32, "a gradient in 16 bits");
  Tensor upstream = Filled(GGML_TYPE_F32, {result->ne, result->ne + GGML_MAX_DIMS},
                           [&](int64_t i) { return given.at<float>(i); });
  Tensor loss = ggml_sum(*this, ggml_mul(*this, result, upstream));
  ggml_set_loss(loss);
  ggml_cgraph* graph = ggml_new_graph_custom(*this, GGML_DEFAULT_GRAPH_SIZE, /*grads=*/true);
  ggml_build_forward_expand(graph, loss);
  ggml_build_backward_expand(*this, graph, nullptr);
  AllocateNodes(graph);
  ggml_graph_reset(graph);
  Compute(graph);
  for (const auto& [name, input] : inputs_) {
    if (!Grad(name)) continue;
    Tensor grad = ggml_graph_get_grad(graph, input);
    Require(grad != nullptr, "ggml derives no gradient for " + name);
    Deliver(grad, *Grad(name));
  }
}

}  // namespace opsieve::ggml

const char* opsieve_version_v1() {
  static const auto* const version = new std::string(std::string("ggml ") + ggml_version());
  return version->c_str();
}
