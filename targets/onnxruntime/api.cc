#include "targets/onnxruntime/api.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace opsieve::ort {
namespace {

// Every entry that is used is in the first version of the table.
constexpr uint32_t kApiVersion = 1;

struct ApiBase {
  void* const* (*get_api)(uint32_t);
  const char* (*get_version)();
};

Library* OpenLibrary() {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  const char* path = std::getenv("OPSIEVE_TARGET_ARGUMENTS");
  void* const handle = dlopen(path != nullptr ? path : "libonnxruntime.so", RTLD_NOW);
  void* const entry = handle != nullptr ? dlsym(handle, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::_Exit(2);
  }
  const ApiBase* base = reinterpret_cast<const ApiBase* (*)()>(entry)();
  return new Library{base->get_api(kApiVersion), std::string("onnxruntime ") + base->get_version()};
}

}  // namespace

const Library& TheLibrary() {
  static const Library* const library = OpenLibrary();
  return *library;
}

}  // namespace opsieve::ort
