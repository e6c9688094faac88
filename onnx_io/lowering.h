// The builder with which each op is translated to ONNX nodes.
#ifndef OPSIEVE_ONNX_IO_LOWERING_H_
#define OPSIEVE_ONNX_IO_LOWERING_H_

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "onnx_io/model.h"

namespace opsieve {

using V = std::string;  // A value of the model, by its name.
using Vs = std::vector<V>;

struct Inexpressible : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Lowering : public Arguments {
 public:
  using Attrs = std::vector<std::pair<const char*, Attr>>;

  // `inputs` has the value for each of the case's inputs.
  Lowering(const Op& op, const ValidCase& valid, Named<V> inputs, OnnxModel& model)
      : Arguments(op, valid.c), plan_(valid.plan), inputs_(std::move(inputs)), model_(model) {}

  const TensorType& result(int64_t position = 0) const { return plan_.outputs[position]; }
  int64_t results() const { return std::ssize(plan_.outputs); }
  bool Since(int64_t opset) const { return model_.opset >= opset; }
  void Needs(int64_t opset) const;
  static void Require(bool holds, const std::string& lacking);

  // Empty for an absent input.
  V operator[](absl::string_view name) const;
  V As(absl::string_view name, DType to) { return Cast((*this)[name], tensor(name).dtype, to); }
  // The named input, cast to the dtype of the result.
  V In(absl::string_view name = "input") { return As(name, result().dtype); }

  V Emit(const char* type, const Vs& inputs, const Attrs& attrs = {}) {
    return EmitMany(type, inputs, attrs, 1)[0];
  }
  Vs EmitMany(const char* type, Vs inputs, const Attrs& attrs, int64_t count);
  // For an operator whose list of integers is an attribute before opset `since`, and an input from
  // then on.
  V EmitWithList(const char* type, const V& x, const char* name, const Ints& list, int64_t since,
                 Attrs attrs = {});
  V Constant(Tensor tensor);
  V Filled(const Shape& shape, double number, DType dtype);
  V Number(double number) { return Filled({}, number, result().dtype); }
  V Attribute(absl::string_view name, DType to);
  V Integers(const Ints& list);

  V Cast(const V& x, DType from, DType to) {
    return from == to ? x : Emit("Cast", {x}, {{"to", OnnxTypeOf(to)}});
  }
  V Reshape(const V& x, const Shape& shape);
  V Unsqueeze(const V& x, int64_t axis) { return EmitWithList("Unsqueeze", x, "axes", {axis}, 13); }
  V Squeeze(const V& x, const Axes& axes) {
    return axes.empty() ? x : EmitWithList("Squeeze", x, "axes", axes, 13);
  }
  V Swap(const V& x, int64_t rank, int64_t a, int64_t b);
  V Slice(const V& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  // x has this shape, and gets zeros at the end of its last axis, up to `size`.
  V ZeroPadded(const V& x, Shape shape, int64_t size, DType dtype);
  V Reduce(const std::string& kind, const V& x, const Axes& axes, bool keep);
  V Where(const V& condition, const V& a, const V& b);
  V Scaled(const V& x, double factor) { return factor == 1 ? x : Emit("Mul", {x, Number(factor)}); }
  // Emits `type`, which is Softmax or LogSoftmax, along one axis.
  V AlongAxis(const char* type, const V& x, int64_t rank, int64_t axis);

 private:
  V NewName();

  const Plan& plan_;
  Named<V> inputs_;
  OnnxModel& model_;
};

// The outputs of a translation. The constructors are implicit, so that one can return a value or a
// list.
struct Results : Vs {
  Results(V one) : Vs{std::move(one)} {}   // NOLINT(google-explicit-constructor)
  Results(Vs all) : Vs(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};
using Lowerings = std::map<std::string, std::function<Results(Lowering&)>>;

// What the standard and the contrib operators share.
double AttentionScale(const Lowering& l);
// `attn_mask` as numbers to add to scores of this shape, with the scores' last two sizes.
V AttentionBias(Lowering& l, const Shape& scores);
// Emits a RotaryEmbedding, whose two forms take their inputs in different orders.
V Rotary(Lowering& l, bool contrib);

void AddPointwise(Lowerings& table);
void AddLayers(Lowerings& table);
void AddAttention(Lowerings& table);
void AddContrib(Lowerings& table);
void AddSpatial(Lowerings& table);
void AddTensorOps(Lowerings& table);

}  // namespace opsieve

#endif  // OPSIEVE_ONNX_IO_LOWERING_H_
