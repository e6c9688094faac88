#include "runner/known/rule.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "absl/strings/ascii.h"

namespace opsieve {
namespace {

template <typename List, typename Item>
bool Admits(const List& list, const Item& item) {
  return list.empty() || std::ranges::count(list, item) > 0;
}

// "2.14" stands for every 2.14.x, so only the parts that the bound has are compared.
bool Holds(const VersionBound& bound, Ints version) {
  version.resize(bound.version.size());
  if (version == bound.version) return bound.sign.ends_with("=") && bound.sign != "!=";
  return bound.sign == "!=" || bound.sign[0] == (version < bound.version ? '<' : '>');
}

std::string WithoutPython(const std::string& target) {
  return std::filesystem::exists(target) ? target : target.substr(0, target.find('@'));
}

}  // namespace

bool Rule::IsFor(const std::string& target) const {
  const std::string path = std::filesystem::path(WithoutPython(target)).lexically_normal();
  return targets.empty() || std::ranges::any_of(targets, [&](const std::string& glob) {
           const std::string normal = std::filesystem::path(glob).lexically_normal();
           return fnmatch(normal.c_str(), path.c_str(), 0) == 0 ||
                  fnmatch(normal.c_str(), ShortTargetName(target).c_str(), 0) == 0;
         });
}

bool Rule::IsForVersion(const std::string& version) const {
  const Ints number = VersionIn(version);
  return std::ranges::all_of(
      versions, [&](const VersionBound& bound) { return !number.empty() && Holds(bound, number); });
}

bool Rule::Names(const Op& op) const {
  return std::ranges::any_of(ops, [&](const Op* own) { return own->name == op.name; });
}

bool Rule::Covers(const Kernel& kernel, const ValidCase& valid) const {
  return Names(*kernel.op) && Admits(kernels, kernel.name) &&
         Admits(dtypes, Arguments(*kernel.op, valid.c).dtype()) &&
         Admits(devices, kernel.device == Device::kCuda ? "cuda" : "cpu") &&
         (!when || when->Holds(*kernel.op, valid));
}

bool Rule::Describes(const Kernel& kernel, const ValidCase& valid, const Failure& failure) const {
  return Admits(properties, failure.signature.property) && Admits(kinds, failure.signature.kind) &&
         (!half_arithmetic || failure.half_arithmetic) &&
         (!drops_nan || failure.values.AllReplaceNaN()) &&
         (wrong_values.empty() || failure.values.AllAmong(wrong_values)) && Covers(kernel, valid);
}

Rules RulesFor(Rules rules, const std::string& target, const std::string& version) {
  std::erase_if(
      rules, [&](const Rule& rule) { return !rule.IsFor(target) || !rule.IsForVersion(version); });
  return rules;
}

const Rule* FindRule(const Rules& rules, const Kernel& kernel, const ValidCase& valid,
                     const Failure& failure) {
  const auto found = std::ranges::find_if(
      rules, [&](const Rule& rule) { return rule.Explains(kernel, valid, failure); });
  return found != rules.end() ? &*found : nullptr;
}

Ints VersionIn(const std::string& text) {
  Ints version;
  const char* const end = text.data() + text.size();
  for (const char* at = std::find_if(text.data(), end, absl::ascii_isdigit);
       at < end && absl::ascii_isdigit(*at); ++at) {
    at = std::from_chars(at, end, version.emplace_back()).ptr;
    if (*at != '.') break;
  }
  return version;
}

std::string ShortTargetName(const std::string& target) {
  return std::filesystem::path(WithoutPython(target)).filename();
}

}  // namespace opsieve
