// The few functions of ONNX Runtime's C API that are needed. That API is a table which only ever
// grows, so naming its entries here lets one build serve every release, with no header installed.
#ifndef OPSIEVE_TARGETS_ONNXRUNTIME_API_H_
#define OPSIEVE_TARGETS_ONNXRUNTIME_API_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace opsieve::ort {

// A function of the table: its position there, and its type.
template <typename Type>
struct Entry {
  size_t position;
};

// Every object of the library is an opaque pointer. A null status means success.
using Object = void*;
using Status = void*;
using Names = const char* const*;

inline constexpr Entry<int(Status)> kGetErrorCode{1};
inline constexpr Entry<const char*(Status)> kGetErrorMessage{2};
inline constexpr Entry<Status(int, const char*, Object*)> kCreateEnv{3};
inline constexpr Entry<Status(Object)> kDisableTelemetryEvents{6};
inline constexpr Entry<Status(Object, const void*, size_t, Object, Object*)>
    kCreateSessionFromArray{8};
inline constexpr Entry<Status(Object, Object, Names, const Object*, size_t, Names, size_t, Object*)>
    kRun{9};
inline constexpr Entry<Status(Object*)> kCreateSessionOptions{10};
inline constexpr Entry<Status(Object)> kDisableCpuMemArena{19};
inline constexpr Entry<Status(Object, int)> kSetSessionGraphOptimizationLevel{23};
inline constexpr Entry<Status(Object, int)> kSetIntraOpNumThreads{24};
inline constexpr Entry<Status(Object, size_t*)> kSessionGetOutputCount{31};
inline constexpr Entry<Status(Object, size_t, Object*)> kSessionGetInputTypeInfo{33};
inline constexpr Entry<Status(Object, void*, size_t, const int64_t*, size_t, int, Object*)>
    kCreateTensorWithData{49};
inline constexpr Entry<Status(Object, void**)> kGetTensorMutableData{51};
inline constexpr Entry<Status(Object, Object*)> kCastTypeInfoToTensorInfo{55};
inline constexpr Entry<Status(Object, size_t*)> kGetDimensionsCount{61};
inline constexpr Entry<Status(Object, int64_t*, size_t)> kGetDimensions{62};
inline constexpr Entry<Status(Object, Object*)> kGetTensorTypeAndShape{65};
inline constexpr Entry<Status(int, int, Object*)> kCreateCpuMemoryInfo{69};

using Release = Entry<void(Object)>;
inline constexpr Release kReleaseStatus{93};
inline constexpr Release kReleaseSession{95};
inline constexpr Release kReleaseValue{96};
inline constexpr Release kReleaseTypeInfo{98};
inline constexpr Release kReleaseTensorTypeAndShapeInfo{99};
inline constexpr Release kReleaseSessionOptions{100};

inline constexpr int kNotImplemented = 9;
inline constexpr int kLogOnlyFatal = 4;
inline constexpr int kOptimizeAll = 99;

struct Library {
  void* const* table;
  std::string version;
};

// Opens the file that OPSIEVE_TARGET_ARGUMENTS names, or ends the worker with the reason.
const Library& TheLibrary();

template <typename Type>
Type* Function(Entry<Type> entry) {
  return reinterpret_cast<Type*>(TheLibrary().table[entry.position]);
}

using Owned = std::unique_ptr<void, void (*)(Object)>;

struct Error : std::runtime_error {
  explicit Error(Status status)
      : std::runtime_error(Function(kGetErrorMessage)(status)),
        code(Function(kGetErrorCode)(status)) {}

  int code;
};

template <typename Type, typename... Arguments>
void Do(Entry<Type> entry, Arguments... arguments) {
  const Owned status(Function(entry)(arguments...), Function(kReleaseStatus));
  if (status) throw Error(status.get());
}

// For a function that writes its result through its last parameter.
template <typename Result = Object, typename Type, typename... Arguments>
Result Get(Entry<Type> entry, Arguments... arguments) {
  Result result{};
  Do(entry, arguments..., &result);
  return result;
}

template <typename Type, typename... Arguments>
Owned Make(Release release, Entry<Type> entry, Arguments... arguments) {
  return {Get(entry, arguments...), Function(release)};
}

}  // namespace opsieve::ort

#endif  // OPSIEVE_TARGETS_ONNXRUNTIME_API_H_
