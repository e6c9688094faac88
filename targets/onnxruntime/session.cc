// The `onnxruntime` target. The engine writes each case as a model, and this runs it.
#include <algorithm>
#include <cstring>
#include <list>
#include <regex>
#include <sstream>

#include <opsieve/kernel.h>

#include "targets/onnxruntime/api.h"

namespace opsieve::ort {
namespace {

using Shape = std::vector<int64_t>;

// In the order of OpsieveDType, as far as this target declares them.
constexpr std::array<int, 13> kOnnxTypes = {11, 1, 10, 16, 0, 0, 0, 7, 6, 5, 3, 2, 9};
constexpr std::array<int64_t, 13> kBytes = {8, 4, 2, 2, 16, 8, 4, 8, 4, 2, 1, 1, 1};

std::string ShapeText(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

Shape ShapeOf(Object tensor_info) {
  Shape shape(Get<size_t>(kGetDimensionsCount, tensor_info));
  Do(kGetDimensions, tensor_info, shape.data(), shape.size());
  return shape;
}

// The named values on one side of a run.
class Values {
 public:
  void Add(std::string name, Object value) {
    names_.push_back(texts_.emplace_back(std::move(name)).c_str());
    values_.push_back(value);
  }
  void AddTensor(std::string name, void* data, const Shape& shape, ElementType dtype) {
    static auto* const cpu = Get(kCreateCpuMemoryInfo, /*allocator=*/0, /*memory=*/0);
    size_t bytes = kBytes.at(dtype);
    for (const int64_t size : shape) bytes *= size;
    Add(std::move(name), Get(kCreateTensorWithData, cpu, data, bytes, shape.data(), shape.size(),
                             kOnnxTypes.at(dtype)));
  }
  // Cuts this shape from the start of each axis of the tensor. A whole contiguous tensor is not
  // copied, so that its guard pages still catch stray accesses.
  void AddCorner(const std::string& name, const TensorView& tensor, const Shape& shape) {
    if (tensor.size() > 0 && tensor.contiguous() && std::ranges::equal(shape, tensor.shape()))
      return AddTensor(name, tensor.data(), shape, tensor.dtype());
    const int64_t width = kBytes.at(tensor.dtype());
    int64_t count = 1;
    for (const int64_t size : shape) count *= size;
    char* const data = copies_.emplace_back(std::max<int64_t>(count * width, 1)).data();
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = 0;
      for (int64_t axis = tensor.rank() - 1, rest = i; axis >= 0; rest /= shape[axis--])
        offset += rest % shape[axis] * tensor.stride(axis);
      std::memcpy(data + i * width, tensor.data<char>() + offset * width, width);
    }
    AddTensor(name, data, shape, tensor.dtype());
  }

  Values() = default;
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;
  ~Values() { std::ranges::for_each(values_, Function(kReleaseValue)); }

  Names names() const { return names_.data(); }
  Object* data() { return values_.data(); }
  size_t size() const { return values_.size(); }

 private:
  std::list<std::string> texts_;
  std::list<std::vector<char>> copies_;
  std::vector<const char*> names_;
  std::vector<Object> values_;
};

Owned Open(const Call& call) {
  static auto* const environment = [] {
    Object made = Get(kCreateEnv, kLogOnlyFatal, "opsieve");
    Do(kDisableTelemetryEvents, made);
    return made;
  }();
  const Owned options = Make(kReleaseSessionOptions, kCreateSessionOptions);
  Do(kSetIntraOpNumThreads, options.get(), 1);
  // A session runs once or twice, and setting up its arena would take longer than that.
  Do(kDisableCpuMemArena, options.get());
  Do(kSetSessionGraphOptimizationLevel, options.get(), call.Bool("optimized") ? kOptimizeAll : 0);
  const std::string_view model = call.Bytes("onnx");
  return Make(kReleaseSession, kCreateSessionFromArray, environment, model.data(), model.size(),
              options.get());
}

void Deliver(Object value, const TensorView& output) {
  const Shape shape =
      ShapeOf(Make(kReleaseTensorTypeAndShapeInfo, kGetTensorTypeAndShape, value).get());
  if (!std::ranges::equal(shape, output.shape()))
    throw std::runtime_error("an output has shape " + ShapeText(shape) + ", expected " +
                             ShapeText(output.shape()));
  std::copy_n(static_cast<const char*>(Get(kGetTensorMutableData, value)),
              output.size() * kBytes.at(output.dtype()), output.data<char>());
}

// With `one_sample`, it runs only a model with a dynamic axis, and drops the results.
void Run(const Call& call, Object session, bool one_sample) {
  static bool condition = true;
  Values inputs;
  bool open = false;
  std::istringstream fed(std::string(call.Text("fed")));
  for (std::string name; fed >> name;) {
    if (!call.Has(name)) {
      inputs.AddTensor(name, &condition, {}, kBool);
      continue;
    }
    const Owned type = Make(kReleaseTypeInfo, kSessionGetInputTypeInfo, session, inputs.size());
    Shape shape = ShapeOf(Get(kCastTypeInfoToTensorInfo, type.get()));
    const TensorView input = call.Input(name);
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      open |= shape[axis] < 0;
      if (shape[axis] < 0)
        shape[axis] = std::min<int64_t>(input.shape(axis), one_sample ? 1 : INT64_MAX);
    }
    inputs.AddCorner(name, input, shape);
  }
  if (one_sample && !open) return;
  Values outputs;
  for (const auto count = Get<size_t>(kSessionGetOutputCount, session); outputs.size() < count;)
    outputs.Add("output/" + std::to_string(outputs.size()), nullptr);
  Do(kRun, session, nullptr, inputs.names(), inputs.data(), inputs.size(), outputs.names(),
     outputs.size(), outputs.data());
  for (size_t i = 0; i < outputs.size() && !one_sample; ++i)
    Deliver(outputs.data()[i], call.Output(static_cast<int64_t>(i)));
}

Call::Status Forward(Call& call) {
  if (!call.Text("onnx").empty()) return call.Unsupported(std::string(call.Text("onnx")));
  try {
    const Owned session = Open(call);
    try {
      Run(call, session.get(), /*one_sample=*/true);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a Reshape may fix the batch.
    }
    Run(call, session.get(), /*one_sample=*/false);
  } catch (const Error& error) {
    const auto says = [&](const char* words) {
      return std::strstr(error.what(), words) != nullptr;
    };
    if (error.code == kNotImplemented || says("support double yet") ||
        says("data type is not supported"))
      return call.Unsupported("it has no kernel for this dtype");
    if (says("Type Error: Type '")) return call.Unsupported("ONNX does not allow this dtype");
    if (says("is not a registered function/op") || says("is under development"))
      return call.Unsupported("this release has no such operator or opset");
    // Strip the folders from ONNX Runtime's source paths, so that the message fits on a line.
    throw std::runtime_error(std::regex_replace(error.what(), std::regex("/[^ :]*/"), ""));
  }
  return Call::Done();
}

// Without 16-bit kernels, ONNX Runtime casts before and after each node.
OPSIEVE_KERNEL(*,
               .dtypes = {kFloat64, kFloat32, kFloat16, kInt64, kInt32, kInt16, kInt8, kUInt8,
                          kBool},
               .options = "*", .accuracy = "staged", .traits = "onnx")
(Call& call) { return Forward(call); }

OPSIEVE_KERNEL(*, .dtypes = {kFloat32, kFloat16}, .options = "*", .accuracy = "staged",
               .traits = "onnx contrib")
(Call& call) { return Forward(call); }

}  // namespace
}  // namespace opsieve::ort

const char* opsieve_version_v1() { return opsieve::ort::TheLibrary().version.c_str(); }
