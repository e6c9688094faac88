// What one kernel of a target declares.
#ifndef OPSIEVE_WORKER_KERNEL_H_
#define OPSIEVE_WORKER_KERNEL_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/generate.h"
#include "oracle/precision.h"
#include "worker/wire.h"

namespace opsieve {

// What a kernel may declare. Those up to kChannelsLast, and kMoved, are also manners in which it
// can be called.
enum class Trait : uint8_t {
  kInPlace,
  kGradGrad,
  kBatchedGradients,
  kThreads,
  kCast,
  kReloaded,
  kChannelsLast,
  kValidates,
  kNondeterministic,
  kForms,
  kCpu,
  kMoved,
  kOnnx,
  kCompiles,
  kCapturable,
  kMaskedZeros,
  kContrib,
};
inline constexpr std::array<const char*, 17> kTraitNames = {
    "inplace",       "gradgrad",  "batched_gradients", "threads",      "cast",   "reloaded",
    "channels_last", "validates", "nondeterministic",  "forms",        "cpu",    "moved",
    "onnx",          "compiles",  "capturable",        "masked_zeros", "contrib"};

// The numbers are those of the plug-in ABI.
enum class Device : uint8_t { kCpu, kCuda };

struct Kernel {
  bool Has(Trait trait) const { return traits.test(static_cast<size_t>(trait)); }

  int64_t index = 0;      // Among the target's.
  int64_t in_worker = 0;  // Among the worker's declarations, of which one may serve many ops.
  std::string name;
  const Op* op = nullptr;
  Domain domain;
  // It declares a backward pass. Under autograd, only its results show whether it has one.
  bool promises_gradients = false;
  Accuracy accuracy;
  std::optional<DType> accumulate;
  // An abort whose message has one of these in it is the library's way to decline a case.
  std::vector<std::string> asserts;
  // All that it declares to narrow the check, for the report of a pass.
  std::string declared;
  std::bitset<kTraitNames.size()> traits;
  Device device = Device::kCpu;
  bool interpreted = false;  // It is for a GPU, and runs on the CPU under Triton's interpreter.
  // For a GPU kernel: how many GPUs its worker sees, and TargetOptions::huge_elements.
  int64_t gpus = 0;
  int64_t huge_elements = 0;
};

// Checks each declaration against its op. `references` are the fused ops of the worker's file.
absl::StatusOr<std::vector<Kernel>> ReadKernels(const wire::Hello& hello,
                                                std::span<const Op* const> references = {});

// Narrows what the kernel takes by a further condition.
absl::Status Restrict(Kernel& kernel, const std::string& takes);

// Why a case lies outside what the kernel declares, if it does.
std::optional<std::string> OutsideDomain(const Kernel& kernel, const ValidCase& valid);

}  // namespace opsieve

#endif  // OPSIEVE_WORKER_KERNEL_H_
