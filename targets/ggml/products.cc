// Matrix products, also of GGUF's quantised weights.
#include <ggml-alloc.h>
#include <ggml-cpu.h>

#include "targets/ggml/graph.h"

namespace opsieve::ggml {
namespace {

using G = Graph;

Tensor Linear(G& g) {
  Tensor product = ggml_mul_mat(g, g["weight"], g["input"]);
  return g.Has("bias") ? ggml_add(g, product, InFloat32(g, g["bias"])) : product;
}

Tensor GroupedMatmul(G& g) {
  const int64_t tokens = g.Input("input").shape(0);
  Require(tokens > 0, "no token");
  int64_t expert = 0;
  Tensor ids = g.Filled(GGML_TYPE_I32, {1, tokens}, [&](int64_t token) {
    while (g.Index("offsets", expert + 1) <= token) ++expert;
    return expert;
  });
  Tensor rows = ggml_cast(g, g["input"], GGML_TYPE_F32);
  return ggml_mul_mat_id(g, g["weight"], ggml_reshape_3d(g, rows, rows->ne[0], 1, tokens), ids);
}

// llama.cpp loads weights into such a buffer where it can. It interleaves their rows for wider
// kernels.
Tensor RepackedProduct(G& g) {
  static ggml_backend_buffer_ptr buffer;
  ggml_backend_reg_t backend = ggml_backend_cpu_reg();
  ggml_backend_dev_t device = ggml_backend_reg_dev_get(backend, 0);
  const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_dev_get_extra_bufts"));
  Tensor plain = g.Quantized("blocks");
  Require(!ggml_is_empty(plain), "no weights");
  for (ggml_backend_buffer_type_t* type = extra_types(device); *type != nullptr; ++type) {
    Tensor weight = ggml_dup_tensor(g, plain);
    buffer.reset(
        ggml_backend_buft_alloc_buffer(*type, ggml_backend_buft_get_alloc_size(*type, weight)));
    ggml_backend_tensor_alloc(buffer.get(), weight, ggml_backend_buffer_get_base(buffer.get()));
    Tensor product = ggml_mul_mat(g, weight, g["input"]);
    if (!ggml_backend_dev_supports_op(device, product)) continue;
    ggml_backend_tensor_set(weight, plain->data, 0, ggml_nbytes(plain));
    return product;
  }
  throw Call::Declined("no repacked kernel for this format and size on this processor");
}

// ggml quantises the activations too, in blocks as long as those of the weights.
void DefineQuantizedProducts(const char* accuracy, const char* formats, const char* plain,
                             const char* repacked) {
  Define("gguf_matmul", {.accuracy = accuracy, .name = plain, .takes = formats},
         [](G& g) { return ggml_mul_mat(g, g.Quantized("blocks"), g["input"]); });
  Define(
      "gguf_matmul",
      {.accuracy = accuracy,
       .name = repacked,
       .takes = (new std::string(formats + std::string(" and blocks.shape[0] % 8 == 0")))->c_str()},
      [](G& g) { return RepackedProduct(g); });
}

[[maybe_unused]] const bool kDefined = [] {
  DefineWithGradient("linear", {.dtypes = Floats(), .options = "bias", .takes = "weight.rank == 2"},
                     [](G& g) { return Linear(g); });
  Define("matmul",
         {.dtypes = Floats(), .name = "rows", .takes = "input.rank >= 2 and other.rank >= 2"},
         [](G& g) {
           return ggml_mul_mat(g, ggml_cont(g, ggml_transpose(g, g["other"])), g["input"]);
         });
  Define("matmul", {.name = "outer", .takes = "input.rank >= 2 and other.rank >= 2"},
         [](G& g) { return ggml_out_prod(g, g["other"], ggml_transpose(g, g["input"])); });
  Define("grouped_matmul", {.dtypes = Floats()}, [](G& g) { return GroupedMatmul(g); });
  Define("gguf_dequantize", {.dtypes = kUInt8}, [](G& g) {
    Tensor blocks = g.Quantized("blocks");
    return ggml_get_rows(g, blocks, g.Filled(GGML_TYPE_I32, {blocks->ne[1]}, std::identity()));
  });
  DefineQuantizedProducts("quantizes(input, int8, 32)",
                          "format not in ['Q2_K', 'Q3_K', 'Q4_K', 'Q5_K', 'Q6_K']", "blocks of 32",
                          "repacked blocks of 32");
  DefineQuantizedProducts("quantizes(input, int8, 256)",
                          "format in ['Q2_K', 'Q3_K', 'Q4_K', 'Q5_K', 'Q6_K']", "blocks of 256",
                          "repacked blocks of 256");
  return true;
}();

}  // namespace
}  // namespace opsieve::ggml
