#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace repro {

using Sizes = std::vector<int64_t>;
using Numbers = std::vector<long double>;
constexpr double inf = INFINITY, nan = NAN;

struct Tensor {
  const char* name;
  int64_t role, position, dtype;
  Sizes shape, strides;
  int64_t offset;
  Numbers values;    // What it holds at first. One value stands for all.
  Numbers expected;  // Computed in float64.
  Numbers budget;    // It bounds each element's rounding error.
  Sizes may_be_non_finite;
};

struct Attribute {
  const char* name;
  int64_t kind;
  Sizes integers;
  std::vector<double> reals;
  const char* text;
};

using namespace opsieve;

// CASE

struct BFloat16 {
  BFloat16(long double x) : bits(std::bit_cast<uint32_t>(static_cast<float>(x)) >> 16) {}
  operator long double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

// Calls `use` with a zero of the dtype, or of its real part, and with the number of its parts.
template <typename Use>
void WithType(int64_t dtype, Use use) {
  const int parts = dtype >= kComplex128 && dtype <= kComplex32 ? 2 : 1;
  switch (dtype) {
    case kFloat64: case kComplex128: return use(0.0, parts);
    case kFloat32: case kComplex64: return use(0.0f, parts);
    case kFloat16: case kComplex32: return use(_Float16(0), parts);
    case kBFloat16: return use(BFloat16(0), parts);
    case kInt64: return use(int64_t{0}, parts);
    case kInt32: return use(int32_t{0}, parts);
    case kInt16: return use(int16_t{0}, parts);
    case kInt8: return use(int8_t{0}, parts);
    default: return use(uint8_t{0}, parts);
  }
}

// Calls visit(i, number) for each number of the tensor in row-major order.
template <typename Visit>
void ForEach(const OpsieveTensor& tensor, Visit visit) {
  WithType(tensor.dtype, [&]<typename T>(T, int parts) {
    const TensorView view(tensor);
    for (int64_t i = 0; i < view.size() * parts; ++i)
      visit(i, view.data<T>()[(&view.at<char>(i / parts) - view.data<char>()) * parts + i % parts]);
  });
}

// NaN around inputs. Results get other bytes, so that a copy from past an input shows too.
char Poison(int64_t role) { return static_cast<char>(role == kOpsieveInput ? 0xff : 0xfe); }

// Puts the tensor between two pages that may not be touched, against one of them.
OpsieveTensor Place(const Tensor& t, bool at_end, std::vector<std::span<char>>& rooms) {
  int64_t width = 0, span = t.offset + 1;
  WithType(t.dtype, [&](auto zero, int parts) { width = sizeof(zero) * parts; });
  for (size_t i = 0; i < t.shape.size(); ++i) span += std::max<int64_t>(t.shape[i] - 1, 0) * t.strides[i];
  const int64_t page = 4096, room = (span * width / page + 1) * page;
  char* start = static_cast<char*>(mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + page;
  mprotect(start, room, PROT_READ | PROT_WRITE);
  std::ranges::fill(rooms.emplace_back(start, room), Poison(t.role));
  if (at_end) start += t.offset > 0 ? room - span * width : (room - span * width) / 64 * 64;
  const OpsieveTensor placed = {t.name, t.role, t.position, t.dtype, std::ssize(t.shape),
                                t.shape.data(), t.strides.data(), start + t.offset * width};
  if (!t.values.empty()) ForEach(placed, [&]<typename T>(int64_t i, T& x) { x = T(t.values[i % t.values.size()]); });
  return placed;
}

bool IsRight(const Tensor& t, const OpsieveTensor& placed) {
  int64_t wrong = 0;
  if (t.expected.empty()) return true;
  ForEach(placed, [&]<typename T>(int64_t i, T& x) {
    const long double got = x, expected = t.expected[i % t.expected.size()], budget = t.budget[i % t.budget.size()];
    const bool right = budget == inf || got == expected || std::fabs(got - expected) <= budget ||
                       (std::isnan(got) && std::isnan(expected)) ||
                       (std::isinf(got) && got == static_cast<long double>(T(expected + std::copysign(budget, got)))) ||
                       (!std::isfinite(got) && std::ranges::count(t.may_be_non_finite, i) > 0);
    if (!right && wrong++ < 8)
      std::printf("%s%s is WRONG at %ld: got %.9Lg, expected %.9Lg\n", t.role == kOpsieveGrad ? "the gradient of " : "",
                  *t.name ? t.name : "the output", i, got, expected);
  });
  return wrong == 0;
}

// Wipes the tensor's elements, after which nothing else should have changed.
bool StaysInside(const OpsieveTensor& placed, std::span<char> room) {
  ForEach(placed, [&]<typename T>(int64_t, T& x) { std::memset(static_cast<void*>(&x), Poison(placed.role), sizeof(T)); });
  if (std::ranges::count(room, Poison(placed.role)) == std::ssize(room)) return true;
  std::printf("the memory around %s is WRONG: it was written\n", *placed.name ? placed.name : "the output");
  return false;
}

bool Passes(const OpsieveKernel& kernel, bool at_end, bool& tested) {
  std::vector<OpsieveTensor> tensors;
  std::vector<OpsieveAttr> attrs;
  std::vector<std::span<char>> rooms;
  for (const Tensor& t : kTensors) tensors.push_back(Place(t, at_end, rooms));
  for (const Attribute& a : kAttributes)
    attrs.push_back({a.name, a.kind, std::ssize(a.integers) + std::ssize(a.reals), a.integers.data(), a.reals.data(),
                     a.reals.empty() ? 0 : a.reals[0], a.text});
  char message[2000] = "";
  OpsieveCall call = {std::ssize(tensors), tensors.data(), std::ssize(attrs), attrs.data(), message, sizeof(message)};
  int64_t status = kernel.forward(&call);
  if (status == kOpsieveDone && kBackward) status = kernel.backward(&call);
  if (status != kOpsieveDone) std::printf("%s: %s\n", status == kOpsieveDeclined ? "declined" : "FAILED", message);
  tested |= status != kOpsieveDeclined;
  bool right = status != kOpsieveFailed;
  for (size_t i = 0; i < tensors.size() && status == kOpsieveDone; ++i)
    right &= IsRight(kTensors[i], tensors[i]) && StaysInside(tensors[i], rooms[i]);
  return right;
}

}  // namespace repro

int main() {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  mallopt(M_PERTURB, 1);  // Fresh memory is not zero.
  std::puts(opsieve_version_v1());
  bool tested = false;
  for (const OpsieveKernel& kernel : opsieve::Registered()) {
    if (kernel.op != repro::kOp || (kernel.name != nullptr ? kernel.name : "") != repro::kKernel) continue;
    if (!repro::Passes(kernel, /*at_end=*/true, tested) || !repro::Passes(kernel, /*at_end=*/false, tested)) return 1;
  }
  std::puts(tested ? "No result is wrong." : "Nothing was tested: no kernel took the case.");
  return tested ? 0 : 2;
}
