// The targets that come with opsieve. Each is a plug-in or a Python file like a user's own.
#ifndef OPSIEVE_WORKER_BUILT_IN_H_
#define OPSIEVE_WORKER_BUILT_IN_H_

#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace opsieve {

struct BuiltInTarget {
  const char* name;
  const char* file;  // In the runtime folder.
  const char* summary;
  // What may follow "NAME:", separated by spaces. The target reads it from the environment variable
  // OPSIEVE_TARGET_ARGUMENTS.
  const char* arguments = "";
  // For a target that links a library of the user's: the CMake variable that says where that is,
  // and any target that tests much the same without it.
  const char* library_variable = nullptr;
  const char* substitute = nullptr;
};

inline constexpr auto kBuiltInTargets = std::to_array<BuiltInTarget>({
    {"eigen", "eigen.so", "opsieve's own CPU kernels on Eigen (the default)"},
    {"torch", "python/opsieve/targets/pytorch.py", "PyTorch on the CPU, under --python"},
    {"torch:compile", "python/opsieve/targets/pytorch_compile.py", "torch.compile on the CPU"},
    {"torch:onnx", "python/opsieve/targets/pytorch_onnx.py",
     "PyTorch's exporter, then ONNX Runtime"},
    {"onnxruntime", "onnxruntime.so",
     "The ONNX Runtime that pip installed for --python, on the CPU"},
    {"libtorch", "libtorch.so", "PyTorch's C++ front end", "", "OPSIEVE_LIBTORCH", "torch"},
    {"onednn", "onednn.so", "oneDNN's primitives; onednn:avx2 and the like cap the instruction set",
     "sse41 avx avx2 avx2_vnni avx512_core avx512_core_vnni avx512_core_bf16 avx512_core_fp16 "
     "avx512_core_amx",
     "OPSIEVE_ONEDNN", "torch"},
    {"ggml", "ggml.so", "ggml's CPU backend, as llama.cpp has it", "", "OPSIEVE_GGML"},
    {"cuda", "cuda.so", "opsieve's own CUDA kernels", "", "OPSIEVE_CUDA", "torch:cuda"},
    {"cudnn", "cudnn.so", "cuDNN and cuBLAS, called directly", "", "OPSIEVE_CUDNN", "torch:cuda"},
    {"torch:cuda", "python/opsieve/targets/pytorch_cuda.py",
     "PyTorch on a GPU; add :tf32, :nocudnn, :nocudnn:tf32 or :deterministic",
     "tf32 nocudnn nocudnn:tf32 deterministic"},
});

// Each name that --target knows, with and without arguments.
std::vector<std::string> BuiltInNames();
// Null unless it is one of those.
const BuiltInTarget* FindBuiltIn(const std::string& name);

// The folder with the worker, the built-in targets and the Python package.
std::filesystem::path RuntimeFolder();
// What a user can do about a target that this installation lacks.
std::string HowToInstall(const BuiltInTarget& target);

}  // namespace opsieve

#endif  // OPSIEVE_WORKER_BUILT_IN_H_
