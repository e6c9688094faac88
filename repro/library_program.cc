// A repro of a built-in plug-in as one C++ file: the plug-in's calls, the case, and a comparison.
#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/status.h"
#include "repro/answer.h"
#include "repro/export.h"
#include "repro/json_text.h"
#include "repro/program_main.h"
#include "repro/quoting.h"
#include "repro/text_file.h"

namespace opsieve {
namespace {

namespace fs = std::filesystem;

// Joins source files, with each of the project's headers in the place of its first include.
class Amalgamation {
 public:
  explicit Amalgamation(fs::path runtime) : runtime_(std::move(runtime)) {}

  absl::Status Add(const fs::path& file) {
    if (!added_.insert(file).second) return absl::OkStatus();
    OPSIEVE_ASSIGN_OR_RETURN(source, ReadText(file));
    // Two files may give one name to private things.
    const std::string own = absl::StrCat("inline namespace part", added_.size(), " {");
    for (const std::string& line : std::vector<std::string>(absl::StrSplit(source, '\n'))) {
      if (line == "#include <opsieve/kernel.h>") {
        OPSIEVE_RETURN_IF_ERROR(Add(runtime_ / "../../include/opsieve/kernel.h"));
      } else if (line.starts_with("#include \"targets/")) {
        OPSIEVE_RETURN_IF_ERROR(Add(runtime_ / line.substr(10, line.size() - 11)));
      } else if (line == "#include \"pytorch_ops.h\"") {
        text_ += "inline constexpr const char* kPyTorchOps = \"\";\n";
      } else {
        absl::StrAppend(&text_, line == "namespace {" ? own : line, "\n");
      }
    }
    return absl::OkStatus();
  }
  const std::string& text() const { return text_; }

 private:
  fs::path runtime_;
  std::set<fs::path> added_;
  std::string text_;
};

// The files that all of a plug-in's kernels need, and then those that name the op.
absl::StatusOr<std::string> AdapterSource(const fs::path& runtime, const std::string& library,
                                          const std::string& op) {
  const std::regex names_op(absl::StrCat("\"", op, "\"|LIBTORCH_[A-Z]+\\(", op, ","));
  Amalgamation all(runtime);
  for (const bool shared : {true, false}) {
    for (const fs::path& file : FilesUnder(runtime / "targets" / library, ".cc")) {
      OPSIEVE_ASSIGN_OR_RETURN(source, ReadText(file));
      if (shared ? absl::StrContains(source, "opsieve_version_v1") ||
                       fs::exists(fs::path(file).replace_extension(".h"))
                 : std::regex_search(source, names_op))
        OPSIEVE_RETURN_IF_ERROR(all.Add(file));
    }
  }
  if (all.text().empty())
    return Error((runtime / "targets" / library).string(), ": the target's source is not there");
  return all.text();
}

template <typename List>
std::string Braced(const List& list) {
  return absl::StrCat("{", absl::StrJoin(list, ", "), "}");
}

// A whole number has to stay whole, and may not fit a double.
std::string NumberList(std::vector<std::string> numbers) {
  if (!numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers))
    numbers.resize(1);
  for (std::string& number : numbers) {
    absl::StrReplaceAll({{"\"", ""}, {"true", "1"}, {"false", "0"}}, &number);
    if (number.size() > 9 && number.find_first_of(".e") == std::string::npos) number += ".L";
  }
  return Braced(numbers);
}

std::string TensorEntry(const std::string& name, const char* role, int64_t position,
                        const Tensor& tensor, bool filled, const AnswerTensor* expected) {
  const Tensor real = IsComplex(tensor.dtype) ? AsReal(tensor) : tensor;
  std::vector<std::string> values;
  for (int64_t i = 0; filled && i < real.numel(); ++i)
    values.push_back(IsIntegral(real.dtype) ? absl::StrCat(real.ints[i])
                                            : json::Number(real.values[i], DType::kFloat64));
  std::string entry = absl::StrFormat(
      "    {\"%s\", kOpsieve%s, %d, %d /* %s */, %s, %s, %d,\n     %s", name, role, position,
      static_cast<int>(tensor.dtype), Name(tensor.dtype), Braced(tensor.shape),
      Braced(Strides(tensor.shape, tensor.layout)), tensor.layout.offset, NumberList(values));
  if (expected == nullptr) return entry + "},\n";
  std::vector<std::string> budgets;
  budgets.reserve(expected->budgets.size());
  // Three digits, rounded up.
  for (const double budget : expected->budgets)
    budgets.push_back(absl::StrFormat("%.3g", budget * 1.005));
  return absl::StrCat(entry, ",\n     ", NumberList(expected->values), ",\n     ",
                      NumberList(budgets), ", ", Braced(expected->may_be_non_finite), "},\n");
}

std::string TensorEntries(const CaseFile& file, const Answer& answer) {
  const auto& [c, plan] = file.valid;
  std::string entries;
  for (const auto& [name, input] : c.inputs)
    entries += TensorEntry(name, "Input", 0, input, true, answer.updated.Find(name));
  for (int64_t i = 0; i < std::ssize(plan.outputs); ++i) {
    entries +=
        TensorEntry("", "Output", i, Tensor::Zeros(plan.outputs[i].dtype, plan.outputs[i].shape),
                    false, i < std::ssize(answer.outputs) ? &answer.outputs[i] : nullptr);
    if (i < std::ssize(c.grad_outputs) && c.grad_outputs[i])
      entries += TensorEntry("", "GradOutput", i, *c.grad_outputs[i], true, nullptr);
  }
  for (const auto& [name, grad] : answer.grads)
    entries += TensorEntry(name, "Grad", 0, Tensor::Zeros(grad.dtype, grad.shape), false, &grad);
  return entries;
}

std::string AttributeEntry(const std::string& name, const Attr& attr) {
  // In the order of Attr's alternatives.
  constexpr std::array kKinds = {"None", "Flag", "Integer", "Real", "Text", "List", "RealList"};
  Ints integers;
  Reals reals;
  if (const auto* flag = std::get_if<bool>(&attr)) integers = {*flag ? 1 : 0};
  if (const auto* integer = std::get_if<int64_t>(&attr)) integers = {*integer};
  if (const auto* list = std::get_if<Ints>(&attr)) integers = *list;
  if (const auto* real = std::get_if<double>(&attr)) reals = {*real};
  if (const auto* list = std::get_if<Reals>(&attr)) reals = *list;
  const auto write = [](std::string* text, double x) { *text += json::Number(x, DType::kFloat64); };
  const auto* word = std::get_if<std::string>(&attr);
  return absl::StrFormat(
      "    {\"%s\", kOpsieve%s, %s, {%s}, %s},\n", name, kKinds.at(attr.index()),
      absl::StrReplaceAll(Braced(integers), {{absl::StrCat(kNoSize), "INT64_MIN"}}),
      absl::StrReplaceAll(absl::StrJoin(reals, ", ", write), {{"\"", ""}}),
      word != nullptr ? json::String(*word) : "nullptr");
}

std::string CaseSource(const CaseFile& file, const RecordedFailure& failure) {
  const Arguments arguments(*file.op, file.valid.c);
  std::string attributes =
      failure.property == "determinism" ? AttributeEntry("manner", "threads") : "";
  for (const Param& param : file.op->params) {
    if (!param.is_tensor() || !arguments.Has(param.name))
      attributes += AttributeEntry(param.name, arguments.Get(param.name));
  }
  return absl::StrFormat(
      "const std::string kOp = \"%s\", kKernel = %s;\nconstexpr bool kBackward = %s;\n"
      "const std::vector<Attribute> kAttributes = {\n%s};\nconst std::vector<Tensor> kTensors = "
      "{\n%s};",
      file.op->name, json::String(failure.kernel), file.valid.c.has_backward() ? "true" : "false",
      attributes, TensorEntries(file, AnswerTo(*file.op, file.valid, failure.accuracy)));
}

}  // namespace

absl::StatusOr<std::string> LibraryProgram(const CaseFile& file, const std::string& library,
                                           const fs::path& runtime) {
  // Only then is the case known to be one that the kernel takes.
  if (!file.failure || !file.failure->target.starts_with(library) || file.op->definition)
    return Error("is no repro of ", library, "; `opsieve shrink --target ", library,
                 "` makes one of a case that fails there");
  const std::map<std::string, std::string> flags = {
      {"ggml", "-lggml-base -lggml-cpu"},
      {"libtorch", "-I $PREFIX/include/torch/csrc/api/include -ltorch_cpu -lc10"},
      {"onednn", "-ldnnl"}};
  OPSIEVE_ASSIGN_OR_RETURN(adapter, AdapterSource(runtime, library, file.op->name));
  const size_t colon = file.failure->target.find(':');
  return absl::StrCat(
      "// ", file.op->name, ", as exported by opsieve. It needs only the library, under $PREFIX:\n",
      "//   g++ -std=c++20 bug.cc -I $PREFIX/include -L $PREFIX/lib -Wl,-rpath,$PREFIX/lib ",
      flags.at(library), "\n",
      colon == std::string::npos ? ""
                                 : Comment("//", "Run it with ONEDNN_MAX_CPU_ISA=" +
                                                     file.failure->target.substr(colon + 1)),
      "// The calls of the library come first, and the case is at `kOp`.\n//\n",
      Comment("//", Provenance(file)), adapter,
      absl::StrReplaceAll(kProgramMain, {{"// CASE", CaseSource(file, *file.failure)}}));
}

}  // namespace opsieve
