#include "targets/onednn/bridge.h"

#include <algorithm>
#include <utility>

#include "targets/temporaries.h"

namespace opsieve::onednn {
namespace {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

dnnl::stream& Stream() {
  static auto* const stream = new dnnl::stream(Engine());
  return *stream;
}

dnnl::memory Temporary(const Desc& desc) {
  return {desc, Engine(), Temporaries().Take(desc.get_size())};
}

Type TypeOf(const TensorView& view) {
  if (view.dtype() == kFloat32) return Type::f32;
  if (view.dtype() == kBFloat16) return Type::bf16;
  if (view.dtype() == kFloat16) return Type::f16;
  throw Decline("a dtype other than float32, bfloat16 and float16");
}

// Without its sign, a NaN's bit pattern is above that of infinity.
template <typename Bits>
bool HasNan(const TensorView& view, Bits infinity) {
  constexpr Bits kMagnitude = static_cast<Bits>(-1) >> 1;
  const bool flat = view.contiguous();
  for (int64_t i = 0, size = view.size(); i < size; ++i) {
    if (((flat ? view.data<Bits>()[i] : view.at<Bits>(i)) & kMagnitude) > infinity) return true;
  }
  return false;
}

bool IsEmpty(const dnnl::memory& memory) {
  return std::ranges::count(memory.get_desc().get_dims(), 0) > 0;
}

bool SharesElements(const Desc& desc) {
  const Dims shape = desc.get_dims();
  const Dims strides = desc.get_strides();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

// The layouts to try: channels last, and channels in blocks of 8, which some SSE4.1 kernels
// require.
std::vector<Tag> ChannelLayouts(int rank) {
  if (rank == 3) return {Tag::acb, Tag::aBc8b};
  if (rank == 4) return {Tag::acdb, Tag::aBcd8b};
  if (rank == 5) return {Tag::acdeb, Tag::aBcde8b};
  return {};
}

}  // namespace

const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

Tensor::Tensor(const TensorView& view)
    : shape_(view.shape().begin(), view.shape().end()),
      strides_(view.strides().begin(), view.strides().end()),
      type_(TypeOf(view)),
      data_(view.data()),
      contiguous_(view.contiguous()) {
  // oneDNN treats a descriptor without axes as an absent tensor, so a scalar gets one axis.
  if (shape_.empty()) shape_ = strides_ = {1};
}

Tensor Tensor::Unsqueezed(int64_t axis) const {
  Tensor result = *this;
  const int64_t stride = axis < rank() ? shape_[axis] * strides_[axis] : 1;
  result.shape_.insert(result.shape_.begin() + axis, 1);
  result.strides_.insert(result.strides_.begin() + axis, stride);
  return result;
}

Tensor Tensor::Raised(int64_t to_rank) const {
  Tensor result = *this;
  while (result.rank() < to_rank) result = result.Unsqueezed(0);
  return result;
}

Tensor Tensor::Swapped(int64_t first, int64_t second) const {
  Tensor result = *this;
  std::swap(result.shape_[first], result.shape_[second]);
  std::swap(result.strides_[first], result.strides_[second]);
  result.contiguous_ = false;
  return result;
}

Tensor Tensor::Grouped(int64_t groups) const {
  Tensor result = Unsqueezed(0);
  result.shape_[0] = groups;
  result.shape_[1] /= groups;
  result.strides_[0] = result.shape_[1] * result.strides_[1];
  return result;
}

dnnl::memory Tensor::Memory() const {
  const Desc desc(shape_, type_, strides_, /*allow_empty=*/true);
  if (desc.is_zero()) throw Decline("strides that a memory descriptor refuses");
  return {desc, Engine(), data_};
}

dnnl::memory Tensor::Reshaped(const Dims& shape) const {
  if (shape == shape_) return Memory();
  if (contiguous_) return {RowMajor(shape, type_), Engine(), data_};
  dnnl::memory copy = Temporary(RowMajor(shape, type_));
  Reorder(Memory(), {RowMajor(shape_, type_), Engine(), copy.get_data_handle()});
  return copy;
}

Tensor Read(const TensorView& view) {
  const Type type = TypeOf(view);
  if (type == Type::f32 ? HasNan<uint32_t>(view, 0x7f800000)
                        : HasNan<uint16_t>(view, type == Type::bf16 ? 0x7f80 : 0x7c00)) {
    throw Decline("a NaN input, which oneDNN leaves to the caller");
  }
  return Tensor(view);
}

Desc Any(const Desc& like) { return {like.get_dims(), like.get_data_type(), Tag::any}; }

Desc RowMajor(const Dims& shape, Type type) { return {shape, type, Dims()}; }

void Reorder(dnnl::memory from, dnnl::memory to) {
  dnnl::reorder(from, to).execute(Stream(), from, to);
  Stream().wait();
}

Arguments Execute(const dnnl::primitive_desc_base& primitive, const Arguments& inputs,
                  const Arguments& outputs) {
  const auto empty = [](const auto& entry) { return !entry.second || IsEmpty(entry.second); };
  if (std::ranges::any_of(inputs, empty) && !std::ranges::all_of(outputs, empty)) {
    throw Decline("a result from an empty tensor, which oneDNN does not compute");
  }
  const auto fitted = [&](int argument, const dnnl::memory& given) {
    const Desc wanted = primitive.query_md(dnnl::query::exec_arg_md, argument);
    return given && given.get_desc() == wanted ? given : Temporary(wanted);
  };
  Arguments arguments;
  for (const auto& [argument, given] : inputs) {
    arguments[argument] = fitted(argument, given);
    if (arguments[argument] != given) Reorder(given, arguments[argument]);
  }
  for (const auto& [argument, given] : outputs) arguments[argument] = fitted(argument, given);
  const Desc scratchpad = primitive.scratchpad_desc();
  if (!scratchpad.is_zero()) arguments[DNNL_ARG_SCRATCHPAD] = Temporary(scratchpad);
  dnnl::primitive(primitive.get()).execute(Stream(), arguments);
  Stream().wait();
  for (const auto& [argument, given] : outputs) {
    if (given && arguments[argument] != given) Reorder(arguments[argument], given);
  }
  return arguments;
}

size_t Fastest(const std::vector<Factory>& candidates) {
  std::optional<size_t> reference;
  for (size_t i = 0; i < candidates.size(); ++i) {
    try {
      const dnnl::primitive_desc primitive = candidates[i]();
      if (!std::string_view(primitive.impl_info_str()).starts_with("ref")) return i;
      if (!reference) reference = i;
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) throw;
    }
  }
  if (!reference) throw Decline("unimplemented in oneDNN");
  return *reference;
}

Desc SourceLayout(const Desc& real, const std::function<dnnl::primitive_desc(const Desc&)>& make) {
  const std::vector<Tag> tags = ChannelLayouts(real.get_ndims());
  std::vector<Desc> layouts;
  layouts.reserve(tags.size() + 2);
  // A result may inherit the source's layout, and cannot be stored with a stride of 0.
  if (!SharesElements(real)) layouts.push_back(real);
  layouts.push_back(RowMajor(real.get_dims(), real.get_data_type()));
  for (const Tag tag : tags) layouts.emplace_back(real.get_dims(), real.get_data_type(), tag);
  std::vector<Factory> candidates;
  candidates.reserve(layouts.size());
  for (const Desc& layout : layouts) candidates.emplace_back([&] { return make(layout); });
  return layouts[Fastest(candidates)];
}

Call::Status Attempt(Call& call, Pass pass) {
  Temporaries().Reuse();
  try {
    pass(call);
  } catch (const Decline& decline) {
    return call.Unsupported(decline.what());
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) throw;
    return call.Unsupported("unimplemented in oneDNN");
  }
  return Call::Done();
}

}  // namespace opsieve::onednn

const char* opsieve_version_v1() {
  static const std::string text = [](const dnnl::version_t& version) {
    return "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
           std::to_string(version.patch);
  }(*dnnl::version());
  return text.c_str();
}
