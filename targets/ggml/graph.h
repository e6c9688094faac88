// One call of a kernel as a ggml graph. ggml lists a tensor's axes from the last to the first.
#ifndef OPSIEVE_TARGETS_GGML_GRAPH_H_
#define OPSIEVE_TARGETS_GGML_GRAPH_H_

#include <ggml-cpp.h>
#include <ggml.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <opsieve/kernel.h>

namespace opsieve::ggml {

using Tensor = ggml_tensor*;
using Tensors = std::vector<Tensor>;
using Sizes = std::vector<int64_t>;

// The call's arguments, and the context in which an op is built of them.
class Graph : public Call {
 public:
  // With `differentiated`, the inputs that want a gradient are the graph's parameters.
  Graph(const Call& call, bool differentiated);

  // So that it can stand first in each of ggml's functions.
  operator ggml_context*() const { return context_.get(); }  // NOLINT(google-explicit-constructor)

  // A view of the input with its real strides. Null if the input is absent.
  Tensor operator[](const std::string& name);
  // For what an op wants in another form than the case has it, such as a mask or 32-bit indices.
  Tensor Filled(ggml_type type, const Sizes& sizes, const std::function<double(int64_t)>& element);
  Tensor Indices(const std::string& name);
  int64_t Index(const std::string& name, int64_t position) const;
  // The GGUF blocks of the input, as a matrix of that format.
  Tensor Quantized(const std::string& name);
  // ggml's number for an axis of the main input.
  int Axis(const std::string& name, const std::string& of = "input") const;
  // An attribute with an entry for each spatial axis, by ggml's number for that axis.
  int Along(const std::string& name, int axis) const;

  // Computes the results, and writes the first of them to the call's outputs.
  void Forward(const Tensors& results);
  void Backward(Tensor result);

 private:
  Tensor Leaf(ggml_type type, const Sizes& sizes, void* data) const;
  Tensor View(const TensorView& view) const;
  void Compute(ggml_cgraph* graph) const;

  ggml_context_ptr context_;
  bool differentiated_;
  std::map<std::string, Tensor> inputs_;
};

void Require(bool holds, const std::string& otherwise);

inline Tensor InFloat32(Graph& graph, Tensor x) {
  return x->type == GGML_TYPE_F32 ? x : ggml_cast(graph, x, GGML_TYPE_F32);
}

inline Tensors Results(Tensor result) { return {result}; }
inline Tensors Results(Tensors results) { return results; }

template <typename Build>
Call::Status Forward(Call& call) {
  Graph graph(call, /*differentiated=*/false);
  graph.Forward(Results(Build()(graph)));
  return Call::Done();
}

template <typename Build>
Call::Status Backward(Call& call) {
  Graph graph(call, /*differentiated=*/true);
  graph.Backward(Build()(graph));
  return Call::Done();
}

// Registers a lambda from a Graph to its results as a kernel.
template <typename Build>
void Define(const char* op, Declaration declared, Build /*build*/) {
  if (declared.traits == nullptr) declared.traits = "threads";
  // The registry keeps pointers into the declaration.
  Register(op, *new Declaration(std::move(declared)), Call::Run<Forward<Build>>);
}

// Likewise, with the backward pass that ggml derives.
template <typename Build>
void DefineWithGradient(const char* op, const Declaration& declared, Build build) {
  Define(op, declared, build);
  RegisterBackward(op, Call::Run<Backward<Build>>);
}

inline TypeNames Floats() { return {kFloat32, kFloat16, kBFloat16}; }

}  // namespace opsieve::ggml

#endif  // OPSIEVE_TARGETS_GGML_GRAPH_H_
