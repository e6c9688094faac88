// One ONNX node as cases of the catalogue.
#ifndef OPSIEVE_ONNX_IO_TRANSLATION_H_
#define OPSIEVE_ONNX_IO_TRANSLATION_H_

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "onnx_io/model.h"

namespace opsieve {

struct Untranslatable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NodeCase {
  const Op* op;
  ValidCase valid;
};

// The results of a node. The constructors are implicit, so that one can return a tensor or a list.
struct Tensors : std::vector<Tensor> {
  Tensors() = default;
  Tensors(Tensor one) { push_back(std::move(one)); }  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(std::vector<Tensor> all) : vector(std::move(all)) {}
};

// A node with its inputs, and the cases that it has become so far. Most nodes are one case. What
// the catalogue's op lacks, such as uneven padding, takes further ones.
class Translation {
 public:
  using Inputs = std::vector<std::pair<std::string, const Tensor*>>;
  using Attrs = std::vector<std::pair<const char*, Attr>>;

  // An absent input is null.
  Translation(const OnnxNode& node, std::vector<const Tensor*> inputs, int64_t opset)
      : node(node), inputs(std::move(inputs)), opset(opset) {}

  // Throws Untranslatable with the reason. It may leave out outputs at the end.
  Tensors Results();

  static void Require(bool holds, const char* lacking);
  const Tensor* Optional(size_t position) const {
    return position < inputs.size() ? inputs[position] : nullptr;
  }
  const Tensor& operator[](size_t position) const;
  bool Wants(size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }
  template <typename T>
  T Get(const char* name, const T& fallback) const {
    const T* value = std::get_if<T>(node.attrs.Find(name));
    return value != nullptr ? *value : fallback;
  }
  int64_t Int(const char* name, int64_t fallback) const { return Get(name, fallback); }
  std::string Word(const char* name, const std::string& fallback) const {
    return Get(name, fallback);
  }
  static int64_t Axis(int64_t axis, int64_t rank);
  // Reads a list that is an attribute in old opsets, and the input at `position` in new ones.
  Ints List(const char* name, size_t position, const Ints& fallback = {}) const;
  // Likewise a number.
  Attr Number(const char* name, size_t position, const Attr& fallback = None()) const;

  // Each adds a case, and returns the reference's result for it.
  Tensors CallForAll(std::string op, const Inputs& operands, const Attrs& attrs = {});
  Tensor Call(std::string op, const Inputs& operands, const Attrs& attrs = {}) {
    return std::move(CallForAll(std::move(op), operands, attrs)[0]);
  }
  Tensor Unary(std::string op, const Tensor& x, const Attrs& attrs = {}) {
    return Call(std::move(op), {{"input", &x}}, attrs);
  }
  Tensor Binary(std::string op, const Tensor& x, const Tensor& y, const Attrs& attrs = {}) {
    return Call(std::move(op), {{"input", &x}, {"other", &y}}, attrs);
  }
  // These add none if x is already so.
  Tensor As(Tensor x, DType dtype);
  Tensor Expanded(Tensor x, const Shape& shape);

  const OnnxNode& node;
  const std::vector<const Tensor*> inputs;
  const int64_t opset;
  std::vector<NodeCase> cases;
};

// The same values in another shape.
Tensor Reshaped(Tensor x, const Shape& shape);
Tensor FilledTensor(DType dtype, const Shape& shape, double value);
Tensor IndexTensor(std::vector<int64_t> indices);

using Translators = std::map<std::string, std::function<Tensors(Translation&)>>;
void AddLayerReaders(Translators& table);
void AddWindowReaders(Translators& table);
void AddPointwiseReaders(Translators& table);
void AddArrangementReaders(Translators& table);

}  // namespace opsieve

#endif  // OPSIEVE_ONNX_IO_TRANSLATION_H_
