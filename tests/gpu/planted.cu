// A relu and a softmax that are right unless PLANTED_BUG names one of the bugs below.
#include <cuda_runtime.h>

#include <cstdlib>
#include <string_view>

#include <opsieve/kernel.h>

namespace {

constexpr int kThreads = 128;

bool Bug(std::string_view name) {
  const char* planted = std::getenv("PLANTED_BUG");
  return planted != nullptr && name == planted;
}

// Nothing here checks for errors: opsieve has to.
template <typename... Parameters, typename... Arguments>
void Launch(dim3 grid, int threads, cudaStream_t stream, void (*kernel)(Parameters...),
            Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.stream = stream;
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <typename T>
__global__ void Relu(const T* x, T* y, int64_t count) {
  const int64_t i = (int64_t{blockIdx.y} * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] < 0 ? 0 : x[i];
}

__device__ float Combine(float value, bool maximum, bool barrier) {
  __shared__ float partials[kThreads];
  partials[threadIdx.x] = value;
  if (barrier) __syncthreads();
  value = partials[0];
  for (int i = 1; i < kThreads; ++i)
    value = maximum ? fmaxf(value, partials[i]) : value + partials[i];
  __syncthreads();
  return value;
}

__global__ void Softmax(const float* x, float* y, int64_t rows, int64_t length, bool barrier) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const int64_t first = row * length + threadIdx.x;
    const int64_t end = (row + 1) * length;
    float top = -INFINITY;
    for (int64_t i = first; i < end; i += kThreads) top = fmaxf(top, x[i]);
    top = Combine(top, true, true);
    float total = 0;
    for (int64_t i = first; i < end; i += kThreads) total += expf(x[i] - top);
    total = Combine(total, false, barrier);
    for (int64_t i = first; i < end; i += kThreads) y[i] = expf(x[i] - top) / total;
  }
}

__device__ int last_call = 0;

__global__ void SpoilIfRepeated(float* y, int call) {
  if (call == last_call) y[0] = -1;
  last_call = call;
}

void UseMemory(cudaStream_t stream) {
  void* memory = nullptr;
  // Neither a cache nor memory that is given back is a leak.
  static void* cache = nullptr;
  if (cache == nullptr) cudaMalloc(&cache, 4096);
  if (Bug("leak") || Bug("freed")) cudaMalloc(&memory, 64);
  if (Bug("freed")) cudaFree(memory);
  if (Bug("pool_leak")) cudaMallocAsync(&memory, 64, stream);
  if (Bug("greedy")) cudaMalloc(&memory, size_t{1} << 42);
}

cudaStream_t StreamOfItsOwn() {
  static cudaStream_t streams[2] = {};
  int device = 0;
  cudaGetDevice(&device);
  cudaStream_t& stream = streams[device];
  if (stream == nullptr) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

}  // namespace

OPSIEVE_KERNEL(relu, .dtypes = {kFloat32, kInt8}, .device = kCuda)(opsieve::Call& call) {
  const auto x = call.Input("input");
  if (!x.contiguous()) return call.Unsupported("contiguous only");
  int64_t count = x.size();
  if (Bug("index32")) count = static_cast<int32_t>(count);
  if (Bug("index16")) count = static_cast<int16_t>(count);
  if (count <= 0) return call.Done();
  const int64_t blocks = (count + kThreads - 1) / kThreads;
  if (Bug("tail")) count = blocks * kThreads;
  if (Bug("device0")) cudaSetDevice(0);
  UseMemory(call.stream());
  cudaStream_t stream = call.stream();
  if (Bug("default_stream")) stream = nullptr;
  if (Bug("own_stream")) stream = StreamOfItsOwn();
  // A block for each sample, and more where samples are long.
  const int64_t samples = x.shape(0);
  const int64_t length = x.size() / samples;
  const int threads = Bug("grid") && length < kThreads ? length : kThreads;
  const dim3 grid = Bug("grid") ? dim3((length + threads - 1) / threads, samples) : dim3(blocks);
  if (x.dtype() == opsieve::kInt8) {
    Launch(grid, threads, stream, Relu<int8_t>, x.data<int8_t>(), call.Output().data<int8_t>(),
           count);
  } else {
    float* y = Bug("wild") && count > 100 ? nullptr : call.Output().data<float>();
    Launch(grid, threads, stream, Relu<float>, x.data<float>(), y, count);
  }
  if (Bug("own_stream")) cudaStreamSynchronize(stream);
  return call.Done();
}

OPSIEVE_KERNEL(softmax, .dtypes = {kFloat32}, .device = kCuda, .traits = "capturable")
(opsieve::Call& call) {
  const auto x = call.Input("input");
  if (!x.contiguous() || call.Dim("dim") < x.rank() - 1) return call.Unsupported("last dim only");
  if (x.size() == 0) return call.Done();
  const int64_t rows = x.size() / x.shape(-1);
  if (Bug("capture_waits")) cudaStreamSynchronize(call.stream());
  float* y = call.Output().data<float>();
  Launch(rows < 1024 ? rows : 1024, kThreads, call.stream(), Softmax, x.data<float>(), y, rows,
         x.shape(-1), !Bug("barrier"));
  // The host numbers each call, and a replay has the number of its capture.
  static int calls = 0;
  if (Bug("capture_state")) Launch(1, 1, call.stream(), SpoilIfRepeated, y, ++calls);
  return call.Done();
}
