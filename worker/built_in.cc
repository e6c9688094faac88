#include "worker/built_in.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "repro/quoting.h"

namespace opsieve {
namespace {

std::vector<std::string> NamesOf(const BuiltInTarget& target) {
  std::vector<std::string> names = {target.name};
  for (const absl::string_view arguments : absl::StrSplit(target.arguments, ' ', absl::SkipEmpty()))
    names.push_back(absl::StrCat(target.name, ":", arguments));
  return names;
}

}  // namespace

std::vector<std::string> BuiltInNames() {
  std::vector<std::string> names;
  for (const BuiltInTarget& target : kBuiltInTargets)
    std::ranges::copy(NamesOf(target), std::back_inserter(names));
  return names;
}

const BuiltInTarget* FindBuiltIn(const std::string& name) {
  for (const BuiltInTarget& target : kBuiltInTargets) {
    if (std::ranges::count(NamesOf(target), name) > 0) return &target;
  }
  return nullptr;
}

std::filesystem::path RuntimeFolder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / "lib/opsieve";
}

std::string HowToInstall(const BuiltInTarget& target) {
  const std::filesystem::path build = RuntimeFolder().parent_path().parent_path();
  const std::filesystem::path checkout = build.parent_path();
  if (build.filename() == "build" && std::filesystem::exists(checkout / "scripts/setup.sh")) {
    const std::filesystem::path run = "." / std::filesystem::proximate(checkout / "run");
    return absl::StrCat("Run: ", ShellWord(run), " install ", target.name);
  }
  return absl::StrCat(
      "It links a library of yours, so it has to be built with it, from opsieve's source:\n  "
      "CMAKE_ARGS=-D",
      target.library_variable, "=PREFIX pip install SOURCE",
      target.substitute != nullptr
          ? absl::StrCat("\n--target ", target.substitute, " needs only Python packages")
          : "");
}

}  // namespace opsieve
