// Reads convolutions, pools and padding.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "onnx_io/translation.h"

namespace opsieve {
namespace {

using S = Translation;

// An entry for each spatial axis.
struct OnnxWindow {
  OnnxWindow(const S& s, Ints sizes)
      : rank(s[0].rank() - 2),
        kernel(std::move(sizes)),
        stride(s.Get("strides", Ints(std::max<int64_t>(rank, 0), 1))),
        dilation(s.Get("dilations", Ints(stride.size(), 1))),
        automatic(s.Word("auto_pad", "NOTSET")) {
    S::Require(rank >= 1 && rank <= 3, "this rank");
    const Ints pads = automatic == "NOTSET" ? s.Get("pads", Ints(2 * rank, 0)) : Ints(2 * rank, 0);
    const auto within = [](const Ints& list, int64_t count, int64_t least) {
      return Rank(list) == count && std::ranges::min(list) >= least &&
             std::ranges::max(list) <= kMaxElements;
    };
    if (!within(kernel, rank, 1) || !within(stride, rank, 1) || !within(dilation, rank, 1) ||
        !within(pads, 2 * rank, 0))
      throw Untranslatable("its window is not valid");
    before = Sublist(pads, 0, rank);
    after = Sublist(pads, rank);
  }

  int64_t Extent(int64_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  bool same() const { return automatic.starts_with("SAME"); }
  // SAME_UPPER puts the odd one at the end. Negative halves round down.
  void Share(int64_t axis, int64_t total) {
    (automatic == "SAME_UPPER" ? before : after)[axis] = total >> 1;
    (automatic == "SAME_UPPER" ? after : before)[axis] = total - (total >> 1);
  }
  void PadForSame(const Shape& input) {
    for (int64_t axis = 0; axis < rank && same(); ++axis) {
      const int64_t size = input[axis + 2];
      Share(axis, std::max<int64_t>(
                      (DivideUp(size, stride[axis]) - 1) * stride[axis] + Extent(axis) - size, 0));
    }
  }
  std::string Op(const char* stem) const { return absl::StrCat(stem, rank, "d"); }

  int64_t rank;
  Ints kernel;
  Ints stride;
  Ints dilation;
  std::string automatic;
  Ints before;
  Ints after;
};

// The lists are for the last axes of x. A negative entry crops.
Tensor PaddedBy(S& s, const Tensor& x, const Ints& before, const Ints& after,
                const Attr& value = None(), const std::string& mode = "constant") {
  Ints pad;
  for (int64_t axis = Rank(before) - 1; axis >= 0; --axis)
    pad.insert(pad.end(), {before[axis], after[axis]});
  return s.Unary("pad", x, {{"pad", pad}, {"mode", mode}, {"value", value}});
}

Tensor ReadConv(S& s) {
  OnnxWindow w(s, Sublist(s[1].shape, std::min<int64_t>(2, s[1].rank())));
  w.PadForSame(s[0].shape);
  const bool even = w.before == w.after;
  const Tensor x = even ? s[0] : PaddedBy(s, s[0], w.before, w.after);
  return s.Call(w.Op("conv"), {{"input", &x}, {"weight", &s[1]}, {"bias", s.Optional(2)}},
                {{"stride", w.stride},
                 {"padding", even ? w.before : Ints(w.rank, 0)},
                 {"dilation", w.dilation},
                 {"groups", s.Int("group", 1)}});
}

Tensor ReadConvTranspose(S& s) {
  OnnxWindow w(s, Sublist(s[1].shape, std::min<int64_t>(2, s[1].rank())));
  const Ints extra = s.Get("output_padding", Ints(w.rank, 0));
  const Ints wanted = s.Get("output_shape", Ints());
  S::Require(Rank(extra) == w.rank && (wanted.empty() || Rank(wanted) >= w.rank), "such lists");
  for (int64_t axis = 0; axis < w.rank && (w.same() || !wanted.empty()); ++axis) {
    const int64_t size = s[0].shape[axis + 2];
    const int64_t whole = (size - 1) * w.stride[axis] + w.Extent(axis) + extra[axis];
    const int64_t total = whole - (wanted.empty() ? size * w.stride[axis]
                                                  : std::clamp(wanted[Rank(wanted) - w.rank + axis],
                                                               int64_t{0}, kMaxElements));
    w.Share(axis, std::max<int64_t>(total, 0));
    w.after[axis] += std::min<int64_t>(total, 0);
  }
  const bool even = w.before == w.after;
  Tensor y = s.Call(w.Op("conv_transpose"),
                    {{"input", &s[0]}, {"weight", &s[1]}, {"bias", even ? s.Optional(2) : nullptr}},
                    {{"stride", w.stride},
                     {"padding", even ? w.before : Ints(w.rank, 0)},
                     {"output_padding", extra},
                     {"dilation", w.dilation},
                     {"groups", s.Int("group", 1)}});
  if (even) return y;
  for (Ints* side : {&w.before, &w.after})
    std::ranges::transform(*side, side->begin(), std::negate());
  y = PaddedBy(s, y, w.before, w.after);
  return s.Optional(2) == nullptr
             ? y
             : s.Binary("add", y, Reshaped(s[2], Join({s[2].numel()}, Ints(w.rank, 1))));
}

struct OnnxPool : OnnxWindow {
  explicit OnnxPool(const S& s)
      : OnnxWindow(s, s.Get("kernel_shape", Ints())),
        ceil(s.Int("ceil_mode", 0) != 0 && automatic == "NOTSET") {
    PadForSame(s[0].shape);
    for (int64_t axis = 0; axis < rank; ++axis) {
      plain = plain && before[axis] == after[axis] && before[axis] <= kernel[axis] / 2;
      const int64_t start = s[0].shape[axis + 2] + before[axis];
      const int64_t room = start + after[axis] - Extent(axis);
      int64_t steps = ceil ? DivideUp(room, stride[axis]) : room / stride[axis];
      if (ceil && steps * stride[axis] >= start) --steps;
      overhang.push_back(steps * stride[axis] - room);
    }
  }
  // Makes the last window end where x does.
  Tensor Fitted(S& s, const Tensor& x, const Attr& padding, const Attr& beyond) const {
    const Tensor padded = PaddedBy(s, x, before, after, padding);
    return ceil ? PaddedBy(s, padded, Ints(rank, 0), overhang, beyond) : padded;
  }

  bool ceil;
  bool plain = true;  // The catalogue's pools take its padding.
  Ints overhang;
};

// From a place within a padded image to one in all of the input, as `storage_order` counts them.
void RenumberIndices(const S& s, const OnnxPool& w, const Shape& padded, Tensor& indices) {
  const Shape image = Sublist(s[0].shape, 2);
  const int64_t each = Numel(Sublist(indices.shape, 2));
  for (int64_t i = 0; i < indices.numel(); ++i) {
    const Ints at = Coordinates(indices.ints[i], padded);
    int64_t place = 0;
    for (int64_t step = 0; step < w.rank; ++step) {
      const int64_t axis = s.Int("storage_order", 0) == 0 ? step : w.rank - 1 - step;
      place = place * image[axis] + at[axis] - (w.plain ? 0 : w.before[axis]);
    }
    indices.ints[i] = i / each * Numel(image) + place;
  }
}

Tensors ReadMaxPool(S& s) {
  const OnnxPool w(s);
  const Attr lowest =
      IsFloat(s[0].dtype) ? Attr(-kInf) : Attr(int64_t{s[0].dtype == DType::kUInt8 ? 0 : -128});
  const Tensor x = w.plain ? s[0] : w.Fitted(s, s[0], lowest, lowest);
  Tensors results = s.CallForAll(w.Op("max_pool"), {{"input", &x}},
                                 {{"kernel_size", w.kernel},
                                  {"stride", w.stride},
                                  {"padding", w.plain ? w.before : Ints(w.rank, 0)},
                                  {"dilation", w.dilation},
                                  {"ceil_mode", w.plain && w.ceil},
                                  {"return_indices", s.Wants(1)}});
  if (s.Wants(1)) RenumberIndices(s, w, Sublist(x.shape, 2), results[1]);
  return results;
}

Tensor ReadAveragePool(S& s) {
  const OnnxPool w(s);
  const bool counts_padding = s.Int("count_include_pad", 0) != 0;
  if (w.plain && std::ranges::max(w.dilation) == 1) {
    return s.Unary(w.Op("avg_pool"), s[0],
                   {{"kernel_size", w.kernel},
                    {"stride", w.stride},
                    {"padding", w.before},
                    {"ceil_mode", w.ceil},
                    {"count_include_pad", counts_padding}});
  }
  const auto sums = [&](const Tensor& x, double padding) {
    const Tensor padded = w.Fitted(s, x, padding, 0.0);
    const Tensor ones = FilledTensor(x.dtype, Join({x.shape[1], 1}, w.kernel), 1);
    return s.Call(w.Op("conv"), {{"input", &padded}, {"weight", &ones}},
                  {{"stride", w.stride}, {"dilation", w.dilation}, {"groups", x.shape[1]}});
  };
  const Tensor counts = sums(FilledTensor(s[0].dtype, Join({1, 1}, Sublist(s[0].shape, 2)), 1),
                             counts_padding ? 1 : 0);
  return s.Binary("div", sums(s[0], 0), counts);
}

Tensor ReadGlobalPool(S& s, const char* stem) {
  const int64_t rank = s[0].rank() - 2;
  S::Require(rank >= 1, "this rank");
  const Shape pooled = Join(Sublist(s[0].shape, 0, 2), Ints(rank, 1));
  const Tensor x =
      rank <= 3 ? s[0] : Reshaped(s[0], {pooled[0], pooled[1], Numel(Sublist(s[0].shape, 2))});
  return Reshaped(s.Unary(absl::StrCat(stem, x.rank() - 2, "d"), x, {{"output_size", int64_t{1}}}),
                  pooled);
}

Tensor ReadPad(S& s) {
  const Ints pads = s.List("pads", 1);
  const Ints axes = s.List("axes", 3, AxisRange(0, s[0].rank()));
  S::Require(!pads.empty() && pads.size() == 2 * axes.size(), "such lists");
  Ints before(s[0].rank(), 0);
  Ints after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[S::Axis(axes[i], s[0].rank())] = std::clamp(pads[i], -kMaxElements, kMaxElements);
    after[S::Axis(axes[i], s[0].rank())] =
        std::clamp(pads[i + axes.size()], -kMaxElements, kMaxElements);
  }
  const std::string mode = s.Word("mode", "constant");
  Ints cut_before = before;
  Ints cut_after = after;
  for (Ints* cut : {&cut_before, &cut_after})
    std::ranges::for_each(*cut, [](int64_t& n) { n = std::min<int64_t>(n, 0); });
  for (Ints* added : {&before, &after})
    std::ranges::for_each(*added, [](int64_t& n) { n = std::max<int64_t>(n, 0); });
  const auto cropped = [&](const Tensor& x) {
    return std::ranges::min(pads) < 0 ? PaddedBy(s, x, cut_before, cut_after) : x;
  };
  if (mode == "constant") return cropped(PaddedBy(s, s[0], before, after, s.Number("value", 2)));
  // The catalogue's other modes take only some ranks and widths, so these pick their elements.
  Tensor x = cropped(s[0]);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape[axis];
    if (before[axis] == 0 && after[axis] == 0) continue;
    S::Require(size > 0, "padding of nothing");
    const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * size - 2, 1);
    Tensor index = IndexTensor(IndexRange(-before[axis], size + after[axis]));
    for (int64_t& at : index.ints) {
      at = mode == "edge" ? std::clamp<int64_t>(at, 0, size - 1) : (at % period + period) % period;
      if (at >= size) at = period - at;
    }
    x = s.Call("index_select", {{"input", &x}, {"index", &index}}, {{"dim", axis}});
  }
  return x;
}

}  // namespace

void AddWindowReaders(Translators& t) {
  t["Conv"] = ReadConv;
  t["ConvTranspose"] = ReadConvTranspose;
  t["MaxPool"] = ReadMaxPool;
  t["AveragePool"] = ReadAveragePool;
  t["GlobalAveragePool"] = [](S& s) { return ReadGlobalPool(s, "adaptive_avg_pool"); };
  t["GlobalMaxPool"] = [](S& s) { return ReadGlobalPool(s, "adaptive_max_pool"); };
  t["Pad"] = ReadPad;
}

}  // namespace opsieve
