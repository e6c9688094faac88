#include "worker/open.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "core/names.h"
#include "core/status.h"
#include "worker/gpu_turns.h"
#include "worker/onnx_options.h"
#include "worker/process.h"
#include "worker/sanitizers.h"
#include "worker/worker_target.h"

namespace opsieve {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOnnxRuntime = "onnxruntime";

absl::StatusOr<fs::path> Locate(const std::string& name) {
  if (const BuiltInTarget* built_in = FindBuiltIn(name)) {
    const fs::path file = RuntimeFolder() / built_in->file;
    if (name == kOnnxRuntime && onnx_writer == nullptr) return Error(kBuiltWithoutOnnx);
    if (built_in->library_variable == nullptr || fs::exists(file)) return file;
    return Error("target ", built_in->name, " is not installed. ", HowToInstall(*built_in));
  }
  std::error_code ignored;
  if (fs::is_regular_file(name, ignored)) return fs::absolute(name);
  if (name.find_first_of("./") != std::string::npos)
    return Error("target ", name, ": no such file");
  return UnknownName("target", name, BuiltInNames());
}

void Prepend(std::vector<std::string>& command, std::initializer_list<std::string> words) {
  command.insert(command.begin(), words);
}

// `role` is "worker" or "recorder".
std::vector<std::string> PythonCommand(const char* role, const fs::path& file,
                                       const TargetOptions& options) {
  const fs::path runtime = RuntimeFolder();
  const std::string spec = options.spec.empty() ? "" : fs::absolute(options.spec);
  const bool forks = !options.fork_server.empty();
  return {forks ? Process::kForkServer : options.python,
          forks ? options.fork_server : (runtime / "python/worker.py").string(),
          runtime / "support.so",
          role,
          file,
          options.spec_form,
          spec,
          options.interpret_triton ? "interpret" : ""};
}

absl::StatusOr<std::vector<std::string>> WorkerCommand(const std::string& name,
                                                       const fs::path& file,
                                                       const TargetOptions& options) {
  const BuiltInTarget* built_in = FindBuiltIn(name);
  const fs::path runtime = RuntimeFolder();
  std::vector<std::string> command = {runtime / "opsieve-worker", file};
  if (file.extension() == ".py") {
    command = PythonCommand("worker", file, options);
  } else if (name == kOnnxRuntime &&
             absl::StrContains(fs::path(options.python).filename().string(), ".so")) {
    Prepend(command, {"env", "OPSIEVE_TARGET_ARGUMENTS=" + fs::absolute(options.python).string()});
  } else if (name == kOnnxRuntime) {
    Prepend(command, {options.python, runtime / "python/with_onnxruntime.py"});
  } else if (built_in == nullptr) {
    OPSIEVE_ASSIGN_OR_RETURN(settings, SanitizerEnvironment(file));
    for (const std::string& setting : settings) Prepend(command, {"env", setting});
  }
  if (!options.sanitizer.empty()) {
    // It can only see the ends of a tensor that has an allocation to itself. By default it stops
    // waiting for the first CUDA call after 10 s, which importing a framework may take.
    Prepend(command,
            {"env", "OPSIEVE_TENSORS_APART=1", "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
             "compute-sanitizer", "--tool", options.sanitizer, "--launch-timeout", "0",
             "--print-limit", "0", "--show-backtrace", "device", "--report-api-errors", "no"});
  }
  if (built_in != nullptr && *built_in->arguments != '\0') {
    const std::string arguments =
        name.substr(std::min(name.size(), std::strlen(built_in->name) + 1));
    Prepend(command, {"env", "OPSIEVE_TARGET_ARGUMENTS=" + arguments});
  }
  return command;
}

}  // namespace

absl::Status LoadSpec(const TargetOptions& options) {
  if (options.spec.empty()) return absl::OkStatus();
  const RecorderCommand command{PythonCommand("recorder", "", options), options.timeout,
                                options.max_memory};
  const absl::StatusOr<std::vector<const Op*>> ops = LoadReferences(command);
  return Within(absl::StrCat("--", options.spec_form, " ", options.spec),
                ops.ok() && ops->empty() ? Error("it calls opsieve.fused nowhere") : ops.status());
}

absl::StatusOr<std::unique_ptr<Target>> OpenTarget(const std::string& name,
                                                   const TargetOptions& options) {
  if (const size_t at = name.find('@'); at != std::string::npos && !fs::exists(name)) {
    TargetOptions other = options;
    other.python = name.substr(at + 1);
    const std::string plain = name.substr(0, at);
    OPSIEVE_ASSIGN_OR_RETURN(file, Locate(plain));
    if (file.extension() != ".py" && plain != kOnnxRuntime)
      return Error("target ", plain, " runs under no Python, so @", other.python,
                   " would change nothing");
    return OpenTarget(plain, other);
  }
  if (options.interpret_triton && FindBuiltIn(name) != nullptr) {
    TargetOptions plain = options;
    plain.interpret_triton = false;
    return OpenTarget(name, plain);
  }
  OPSIEVE_RETURN_IF_ERROR(LoadSpec(options));
  OPSIEVE_ASSIGN_OR_RETURN(file, name == kCallersKernel && !options.fork_server.empty()
                                     ? fs::path("caller.py")
                                     : Locate(name));
  OPSIEVE_ASSIGN_OR_RETURN(command, WorkerCommand(name, file, options));
  const bool compiles = file.extension() == ".py";
  absl::StatusOr<std::unique_ptr<Target>> target =
      StartOnNextGpu(name, [&](const std::string& visible) {
        std::vector<std::string> own = command;
        if (!visible.empty()) Prepend(own, {"env", "CUDA_VISIBLE_DEVICES=" + visible});
        return StartWorker(
            {std::move(own),
             options.max_memory,
             compiles,
             options.huge_elements,
             {PythonCommand("recorder", file, options), options.timeout, options.max_memory}});
      });
  if (target.ok() || absl::IsCancelled(target.status())) return target;
  return Within("target " + name + " does not load", target.status());
}

}  // namespace opsieve
