// Convolutions, pools, resampling and padding.
#include <algorithm>

#include "targets/ggml/graph.h"

namespace opsieve::ggml {
namespace {

using G = Graph;

constexpr const char* kWindow = "stride padding dilation";
// These unfold their input into float16, whatever its type.
constexpr const char* kUnfolded = "rounds(inputs, float16)";

// Calls one of the functions that take a filter, an image, and a window for two axes.
template <typename Function, typename... Rest>
Tensor Windowed(G& g, Function function, Tensor filter, Rest... rest) {
  return function(g, filter, g["input"], g.Along("stride", 0), g.Along("stride", 1),
                  g.Along("padding", 0), g.Along("padding", 1), g.Along("dilation", 0),
                  g.Along("dilation", 1), rest...);
}

Tensor Conv3d(G& g) {
  const TensorView x = g.Input("input");
  const TensorView w = g.Input("weight");
  const auto merged = [&](const TensorView& view) {
    return g.Filled(GGML_TYPE_F32,
                    {view.shape(4), view.shape(3), view.shape(2), view.shape(1) * view.shape(0)},
                    [&](int64_t i) { return view.at<float>(i); });
  };
  return ggml_conv_3d_direct(g, merged(w), merged(x), g.Along("stride", 0), g.Along("stride", 1),
                             g.Along("stride", 2), g.Along("padding", 0), g.Along("padding", 1),
                             g.Along("padding", 2), g.Along("dilation", 0), g.Along("dilation", 1),
                             g.Along("dilation", 2), x.shape(1), x.shape(0), w.shape(0));
}

Tensor Unfold(G& g) {
  const Sizes window = {g.Along("kernel_size", 0), g.Along("kernel_size", 1), g["input"]->ne[2]};
  Tensor filter = g.Filled(GGML_TYPE_F32, window, [](int64_t) { return 0; });
  Tensor columns = Windowed(g, ggml_im2col, filter, /*is_2D=*/true, GGML_TYPE_F32);
  return ggml_cont(g, ggml_permute(g, columns, 2, 0, 1, 3));
}

void DefineConvolutions() {
  constexpr const char* kDepthwise =
      "input.rank == 4 and groups == input.shape[1] and groups == weight.shape[0]";
  Define("conv1d", {.options = kWindow, .accuracy = kUnfolded, .name = "unfolded"}, [](G& g) {
    return ggml_conv_1d(g, ggml_cast(g, g["weight"], GGML_TYPE_F16), g["input"],
                        g.Along("stride", 0), g.Along("padding", 0), g.Along("dilation", 0));
  });
  Define("conv1d",
         {.options = "stride padding dilation groups",
          .accuracy = kUnfolded,
          .name = "depthwise",
          .takes = "input.rank == 3 and input.shape[0] == 1 and groups == input.shape[1] and "
                   "groups == weight.shape[0]"},
         [](G& g) {
           return ggml_conv_1d_dw(g, ggml_cast(g, g["weight"], GGML_TYPE_F16), g["input"],
                                  g.Along("stride", 0), g.Along("padding", 0),
                                  g.Along("dilation", 0));
         });
  Define("conv2d", {.options = kWindow, .accuracy = kUnfolded, .name = "unfolded"},
         [](G& g) { return Windowed(g, ggml_conv_2d, g["weight"]); });
  Define("conv2d", {.options = kWindow, .name = "direct"},
         [](G& g) { return Windowed(g, ggml_conv_2d_direct, g["weight"]); });
  Define("conv2d",
         {.options = "stride padding dilation groups", .name = "depthwise", .takes = kDepthwise},
         [](G& g) { return Windowed(g, ggml_conv_2d_dw_direct, g["weight"]); });
  Define("conv3d", {.options = kWindow, .takes = "input.rank == 5"},
         [](G& g) { return Conv3d(g); });
  Define("conv_transpose1d", {.options = "stride"}, [](G& g) {
    return ggml_conv_transpose_1d(g, g["weight"], g["input"], g.Along("stride", 0), 0, 1);
  });
  Define("conv_transpose2d", {.options = "stride", .takes = "stride[0] == stride[1]"}, [](G& g) {
    return ggml_conv_transpose_2d_p0(g, g["weight"], g["input"], g.Along("stride", 0));
  });
  DefineWithGradient("unfold", {.options = kWindow}, [](G& g) { return Unfold(g); });
}

template <ggml_op_pool kPool>
void DefinePools(const char* of_rows, const char* of_images) {
  // ggml's mean over a row leaves the padding out, and its mean over an image counts it.
  constexpr bool kMean = kPool == GGML_OP_POOL_AVG;
  Define(of_rows,
         {.dtypes = {kFloat32, kFloat16},
          .options = kMean ? "stride padding count_include_pad" : "stride padding",
          .takes = kMean ? "not count_include_pad" : nullptr},
         [](G& g) {
           return ggml_pool_1d(g, g["input"], kPool, g.Along("kernel_size", 0),
                               g.Along("stride", 0), g.Along("padding", 0));
         });
  DefineWithGradient(
      of_images, {.dtypes = {kFloat32, kFloat16}, .options = "stride padding"}, [](G& g) {
        return ggml_pool_2d(g, g["input"], kPool, g.Along("kernel_size", 0),
                            g.Along("kernel_size", 1), g.Along("stride", 0), g.Along("stride", 1),
                            g.Along("padding", 0), g.Along("padding", 1));
      });
}

Tensor Interpolate(G& g) {
  uint32_t mode = g.Text("mode") == "nearest"    ? GGML_SCALE_MODE_NEAREST
                  : g.Text("mode") == "bilinear" ? GGML_SCALE_MODE_BILINEAR
                                                 : GGML_SCALE_MODE_BICUBIC;
  if (g.Has("align_corners") && g.Bool("align_corners")) mode |= GGML_SCALE_FLAG_ALIGN_CORNERS;
  if (g.Bool("antialias")) mode |= GGML_SCALE_FLAG_ANTIALIAS;
  const TensorView y = g.Output();
  return ggml_interpolate(g, g["input"], y.shape(3), y.shape(2), y.shape(1), y.shape(0), mode);
}

Tensor Pad(G& g) {
  std::array<int, size_t{2} * GGML_MAX_DIMS> p{};
  Require(g.Ints("pad").size() <= p.size(), "more than four axes");
  std::ranges::copy(g.Ints("pad"), p.begin());
  if (g.Text("mode") == "reflect") {
    Require(g.Ints("pad").size() == 2, "a reflection of several axes");
    return ggml_pad_reflect_1d(g, g["input"], p[0], p[1]);
  }
  return (g.Text("mode") == "circular" ? ggml_pad_ext_circular : ggml_pad_ext)(
      g, g["input"], p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]);
}

[[maybe_unused]] const bool kDefined = [] {
  DefineConvolutions();
  DefinePools<GGML_OP_POOL_MAX>("max_pool1d", "max_pool2d");
  DefinePools<GGML_OP_POOL_AVG>("avg_pool1d", "avg_pool2d");
  Define("interpolate",
         {.options = "size mode align_corners antialias",
          .takes = "input.rank == 4 and mode in ['nearest', 'bilinear', 'bicubic'] and not "
                   "(antialias and align_corners)"},
         [](G& g) { return Interpolate(g); });
  Define("pad", {.options = "mode", .takes = "pad >= 0 and mode != 'replicate'"},
         [](G& g) { return Pad(g); });
  return true;
}();

}  // namespace
}  // namespace opsieve::ggml
