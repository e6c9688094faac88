// Reads a file of known failures.
#define TOML_MAX_NESTED_VALUES 32
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/names.h"
#include "core/status.h"
#include "ops/registry.h"
#include "repro/case_file.h"
#include "runner/known/rule.h"
#include "runner/shipped_rules.h"

namespace opsieve {
namespace {

using Texts = std::vector<std::string>;

absl::Status AllowOnly(const toml::table& table, const Texts& keys) {
  for (const auto& [key, value] : table) {
    const std::string name(key.str());
    if (std::ranges::count(keys, name) == 0) return UnknownName("key", name, keys);
  }
  return absl::OkStatus();
}

// One string stands for a list of one.
absl::StatusOr<Texts> Strings(const toml::node& node) {
  if (const auto* text = node.as_string()) return Texts{text->get()};
  const toml::array* list = node.as_array();
  if (list == nullptr || !list->is_homogeneous(toml::node_type::string))
    return Error("must be a string in quotes, or a list of one or more");
  Texts texts;
  for (const toml::node& entry : *list) texts.push_back(entry.as_string()->get());
  return texts;
}

absl::Status ReadVersions(const std::string& range, Rule& rule) {
  for (absl::string_view bound : absl::StrSplit(range, ',')) {
    bound = absl::StripAsciiWhitespace(bound);
    std::string sign = "==";
    for (const char* each : {"==", "!=", "<=", ">=", "<", ">"}) {
      if (!absl::ConsumePrefix(&bound, each)) continue;
      sign = each;
      break;
    }
    bound = absl::StripSuffix(absl::StripAsciiWhitespace(bound), ".*");
    if (bound.empty() || !absl::ascii_isdigit(bound[0]) ||
        bound.find_first_not_of("0123456789.") != absl::string_view::npos) {
      return Error("must be a range such as \">=2.14, <2.15\"");
    }
    rule.versions.push_back({sign, VersionIn(std::string(bound))});
  }
  return absl::OkStatus();
}

absl::Status OneOf(const char* what, const std::string& word, const Texts& known, Texts& list) {
  if (std::ranges::count(known, word) == 0) return UnknownName(what, word, known);
  list.push_back(word);
  return absl::OkStatus();
}

absl::Status ReadEntry(const std::string& key, const std::string& text, Rule& rule) {
  if (key == "version") return ReadVersions(text, rule);
  if (key == "device") return OneOf("device", text, {"cpu", "cuda"}, rule.devices);
  if (key == "target") {
    rule.targets.push_back(text);
  } else if (key == "kernel") {
    rule.kernels.push_back(text);
  } else if (key == "kind") {
    rule.kinds.emplace_back(text);
  } else if (key == "reason") {
    absl::StrAppend(&rule.reason, rule.reason.empty() ? "" : " ", absl::StripAsciiWhitespace(text));
  } else if (key == "op") {
    OPSIEVE_ASSIGN_OR_RETURN(ops, OpsMatching({text}));
    rule.ops.insert(rule.ops.end(), ops.begin(), ops.end());
  } else if (key == "property") {
    OPSIEVE_ASSIGN_OR_RETURN(property, FindProperty(text));
    rule.properties.push_back(property);
  } else if (key == "dtype") {
    OPSIEVE_ASSIGN_OR_RETURN(dtype, ParseDType(text));
    rule.dtypes.push_back(dtype);
  } else if (rule.when) {
    return Error("must be one string; join conditions with \"and\" or \"or\"");
  } else {
    OPSIEVE_ASSIGN_OR_RETURN(when, ParseCondition(text, rule.ops));
    rule.when = when;
  }
  return absl::OkStatus();
}

absl::Status ReadRule(const toml::table& table, Rule& rule) {
  // `when` comes after `op`, whose names it uses.
  const Texts keys = {"target", "version", "op",     "kernel", "property",
                      "kind",   "dtype",   "device", "when",   "reason"};
  Texts all = {"skip", "half_arithmetic", "drops_nan", "wrong_values", "max_error", "max_share"};
  all.insert(all.end(), keys.begin(), keys.end());
  OPSIEVE_RETURN_IF_ERROR(AllowOnly(table, all));
  if (!table.contains("op")) return Error("op: is required");
  for (const std::string& key : keys) {
    const absl::StatusOr<Texts> texts = table.contains(key) ? Strings(*table.get(key)) : Texts();
    OPSIEVE_RETURN_IF_ERROR(Within(key, texts.status()));
    for (const std::string& text : *texts)
      OPSIEVE_RETURN_IF_ERROR(Within(key, ReadEntry(key, text, rule)));
  }
  if (rule.reason.empty()) return Error("reason: is required");
  for (const auto& [key, flag] : {std::pair("skip", &rule.skip),
                                  {"half_arithmetic", &rule.half_arithmetic},
                                  {"drops_nan", &rule.drops_nan}}) {
    if (table.contains(key) && !table[key].is_boolean())
      return Error(key, ": must be true or false");
    *flag = table[key].value_or(false);
  }
  if (table.contains("wrong_values")) {
    const toml::array* values = table["wrong_values"].as_array();
    if (values == nullptr || values->empty() || values->size() > WrongValues::kMost ||
        !std::ranges::all_of(*values, &toml::node::is_number)) {
      return Error("wrong_values: must be a list of 1 to ", WrongValues::kMost,
                   " numbers, such as [nan, inf, -inf], without quotes");
    }
    for (const toml::node& value : *values) rule.wrong_values.push_back(value.value_or(kNaN));
  }
  rule.max_error = table["max_error"].value<double>();
  rule.max_share = table["max_share"].value<double>();
  if (table.contains("max_error") && !(rule.max_error >= 0))
    return Error("max_error: must be a number from 0 up, such as 1e-3, without quotes");
  if (table.contains("max_share") && !(rule.max_share > 0 && rule.max_share <= 1))
    return Error("max_share: must be a number above 0 and up to 1, such as 0.05 for 5%");
  if (rule.skip && rule.bounded())
    return Error("skip: its cases do not run, so max_error and max_share cannot bound them");
  return absl::OkStatus();
}

absl::Status CheckRoot(const toml::table& root) {
  if (root.contains("opsieve")) {
    const std::optional<int64_t> version = root["opsieve"].value<int64_t>();
    if (!version) return Error("opsieve: must be an integer");
    OPSIEVE_RETURN_IF_ERROR(Within("opsieve", ReadableFormat(*version).status()));
  }
  OPSIEVE_RETURN_IF_ERROR(AllowOnly(root, {"opsieve", "failure"}));
  const bool listed = !root.contains("failure") || root["failure"].is_array_of_tables();
  return listed ? absl::OkStatus() : Error("each rule starts with [[failure]], in double brackets");
}

}  // namespace

absl::StatusOr<Rules> ParseRules(const std::string& text, const std::string& file_name) {
  toml::table root;
  try {
    root = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Error(file_name, ":", error.source().begin.line,
                 ": is not valid TOML: ", std::string(error.description()));
  }
  OPSIEVE_RETURN_IF_ERROR(Within(file_name, CheckRoot(root)));
  Rules rules;
  if (!root.contains("failure")) return rules;
  for (const toml::node& entry : *root["failure"].as_array()) {
    Rule& rule =
        rules.emplace_back(Rule{.place = absl::StrCat(file_name, ":", entry.source().begin.line)});
    OPSIEVE_RETURN_IF_ERROR(Within(rule.place, ReadRule(*entry.as_table(), rule)));
  }
  return rules;
}

Rules ShippedRules() {
  Rules rules = ParseRules(kShippedRules, "known.toml").value();
  for (Rule& rule : rules) rule.shipped = true;
  return rules;
}

}  // namespace opsieve
