#include "worker/kernel.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/names.h"
#include "core/status.h"
#include "ops/condition/fit.h"
#include "ops/registry.h"
#include "worker/onnx_options.h"

namespace opsieve {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kNoDType = "none of its dtypes can be tested for ";

Words Split(absl::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" ,"), absl::SkipEmpty());
}

absl::Status SetDTypes(Kernel& kernel, const Words& names) {
  // The patterns of a fused op may leave no dtype to choose.
  if (kernel.op->definition && kernel.op->dtypes.size() == 1) {
    kernel.domain.dtypes = kernel.op->dtypes;
    return absl::OkStatus();
  }
  for (const std::string& name : names.empty() ? Words{"float32"} : names) {
    OPSIEVE_ASSIGN_OR_RETURN(dtype, ParseDType(name));
    const bool defined = std::ranges::count(kernel.op->dtypes, dtype) > 0;
    if (defined && !kernel.domain.Takes(dtype)) kernel.domain.dtypes.push_back(dtype);
    if (!defined && std::ranges::count(kernel.op->other_dtypes, dtype) > 0)
      kernel.domain.other_dtypes.push_back(dtype);
  }
  // A kernel that names only the dtype of its result takes every kind of codes.
  if (kernel.domain.dtypes.empty() && !kernel.domain.other_dtypes.empty())
    kernel.domain.dtypes = kernel.op->dtypes;
  std::ranges::sort(kernel.domain.dtypes);
  if (!kernel.domain.dtypes.empty()) return absl::OkStatus();
  return Error(kNoDType, kernel.op->name);
}

// `mandatory` is {"*"} for a plug-in. A Python function may have further parameters of its own, so
// long as they have defaults.
absl::Status SetOptions(Kernel& kernel, const Words& options, const Words& mandatory) {
  const Op& op = *kernel.op;
  kernel.domain.all_options = std::ranges::count(options, "*") > 0;
  kernel.domain.options = options;
  const bool has_signature = mandatory != Words{"*"};
  Words known;
  for (const Param& param : op.params) {
    known.push_back(param.name);
    if (has_signature && param.required() && !op.module && !kernel.domain.Takes(param.name)) {
      return Error("it must take `", param.name, "`: the op is ", Signature(op));
    }
  }
  for (const std::string& name : has_signature ? mandatory : options) {
    if (name != "*" && name != "seed" && op.Find(name) == nullptr &&
        !((op.module || op.is_graph()) && has_signature)) {
      return UnknownName("argument", name, known);
    }
  }
  return absl::OkStatus();
}

std::string DeclaredText(const Kernel& kernel) {
  const Domain& domain = kernel.domain;
  Words parts;
  for (const auto& [key, text] :
       {std::pair("takes", domain.takes ? domain.takes->Text() : ""),
        {"overwrites", absl::StrJoin(domain.overwrites, ", ")},
        {"no_grad", absl::StrJoin(domain.no_grad, ", ")},
        {"asserts", absl::StrJoin(kernel.asserts, "|")},
        {"traits", kernel.Has(Trait::kMaskedZeros) ? "masked_zeros" : ""},
        {"accuracy", kernel.accuracy.Text()},
        {"accumulate", kernel.accumulate ? Name(*kernel.accumulate) : ""}}) {
    if (!text.empty()) parts.push_back(absl::StrCat(key, "=\"", text, "\""));
  }
  return absl::StrJoin(parts, ", ");
}

// An error unless each name is an input of the op, or one of `others`.
absl::Status CheckInputNames(const Op& op, const Words& names, Words others) {
  for (const Param& param : op.params) {
    if (param.is_tensor()) others.push_back(param.name);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(others, name) == 0 && !(op.module && IsParameterName(name)))
      return UnknownName("input", name, others);
  }
  return absl::OkStatus();
}

absl::Status SetContract(Kernel& kernel, const std::string& key, const std::string& text) {
  Domain& domain = kernel.domain;
  if (key == "takes") return Restrict(*kernel.op, text, domain);
  if (key == "overwrites")
    return CheckInputNames(*kernel.op, domain.overwrites = Split(text), {"grad_outputs"});
  if (key == "no_grad")
    return CheckInputNames(*kernel.op, domain.no_grad = Split(text), {"output1"});
  if (key != "asserts")
    return UnknownName("key", key, {"takes", "overwrites", "no_grad", "asserts"});
  kernel.asserts = absl::StrSplit(text, '|', absl::SkipWhitespace());
  for (std::string& message : kernel.asserts) absl::StripAsciiWhitespace(&message);
  return kernel.asserts.empty() ? Error("needs a part of the assertion's message")
                                : absl::OkStatus();
}

absl::StatusOr<const Op*> DeclaredOp(const std::string& text,
                                     std::span<const Op* const> references) {
  size_t position = 0;
  if (!text.starts_with("@") || !absl::SimpleAtoi(text.substr(1), &position)) return FindOp(text);
  if (position >= references.size())
    return Error("its file did not define the same references when it was loaded again");
  return references[position];
}

absl::Status Declare(const wire::Declaration& declared, const absl::StatusOr<const Op*>& found,
                     Kernel& kernel) {
  OPSIEVE_ASSIGN_OR_RETURN(op, found);
  kernel.op = op;
  OPSIEVE_RETURN_IF_ERROR(SetDTypes(kernel, Split(declared.dtypes)));
  OPSIEVE_RETURN_IF_ERROR(SetOptions(kernel, Split(declared.options), Split(declared.mandatory)));
  if (const std::string name = declared.accuracy; !name.empty()) {
    OPSIEVE_ASSIGN_OR_RETURN(accuracy, ParseAccuracy(name));
    OPSIEVE_RETURN_IF_ERROR(
        Within("rounds", CheckInputNames(*op, accuracy.rounds.names(),
                                         {"inputs", "output", "grad_outputs", "grads"})));
    OPSIEVE_RETURN_IF_ERROR(
        Within("quantizes", CheckInputNames(*op, accuracy.quantizes.names(), {})));
    kernel.accuracy = accuracy;
  }
  if (const std::string name = declared.accumulate; !name.empty()) {
    OPSIEVE_ASSIGN_OR_RETURN(accumulate, ParseDType(name));
    if (!IsFloat(accumulate) || IsMinifloat(accumulate))
      return Error("`accumulate` must be a floating-point dtype of 16 bits or more");
    kernel.accumulate = accumulate;
  }
  const Words lines = absl::StrSplit(declared.traits, '\n');
  for (const std::string& name : Split(lines[0])) {
    const auto* found = std::ranges::find(kTraitNames, name);
    if (found == kTraitNames.end())
      return UnknownName("trait", name, {kTraitNames.begin(), kTraitNames.end()});
    kernel.traits.set(found - kTraitNames.begin());
  }
  kernel.domain.backward = declared.backward != wire::kNoBackward;
  kernel.promises_gradients = declared.backward == wire::kPromised;
  kernel.domain.strided_outputs = declared.strided_outputs != 0;
  kernel.domain.gpu_sizes = declared.device != 0;
  kernel.interpreted = declared.device == wire::kInterpreted;
  kernel.device = declared.device > 0 ? Device::kCuda : Device::kCpu;
  // `takes` comes last, since it is tried out on cases that keep to the rest.
  for (const bool takes : {false, true}) {
    for (const std::string& line : std::span(lines).subspan(1)) {
      const std::pair<std::string, std::string> entry =
          absl::StrSplit(line, absl::MaxSplits(": ", 1));
      if ((entry.first == "takes") == takes)
        OPSIEVE_RETURN_IF_ERROR(
            Within(entry.first, SetContract(kernel, entry.first, entry.second)));
    }
  }
  kernel.declared = DeclaredText(kernel);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Kernel>> ReadKernels(const wire::Hello& hello,
                                                std::span<const Op* const> references) {
  if (*hello.error != '\0') return Error(hello.error);
  std::vector<Kernel> kernels;
  for (int64_t position = 0; const wire::Declaration& declared : hello.kernels) {
    const bool every_op = std::string_view(declared.op) == "*";
    if (every_op && onnx_writer == nullptr) return Error(kBuiltWithoutOnnx);
    const std::string_view traits = declared.traits;
    const bool contrib =
        std::ranges::count(Split(std::string(traits.substr(0, traits.find('\n')))), "contrib") > 0;
    for (const std::string& op : every_op ? onnx_writer->ops(contrib) : Words{declared.op}) {
      Kernel kernel{.index = std::ssize(kernels),
                    .in_worker = position,
                    .name = every_op ? (contrib ? "contrib" : op) : declared.name,
                    .gpus = hello.gpus};
      const absl::Status declaring = Declare(declared, DeclaredOp(op, references), kernel);
      // A runtime need not have a dtype for each op.
      if (every_op && absl::StartsWith(declaring.message(), kNoDType)) continue;
      OPSIEVE_RETURN_IF_ERROR(Within("kernel " + kernel.name, declaring));
      if (kernel.Has(Trait::kOnnx) && onnx_writer == nullptr) return Error(kBuiltWithoutOnnx);
      kernels.push_back(std::move(kernel));
    }
    ++position;
  }
  if (kernels.empty()) return Error("it defines no kernel");
  return kernels;
}

absl::Status Restrict(Kernel& kernel, const std::string& takes) {
  OPSIEVE_RETURN_IF_ERROR(Restrict(*kernel.op, takes, kernel.domain));
  kernel.declared = DeclaredText(kernel);
  return absl::OkStatus();
}

std::optional<std::string> OutsideDomain(const Kernel& kernel, const ValidCase& valid) {
  const Domain& domain = kernel.domain;
  const Arguments arguments(*kernel.op, valid.c);
  const bool has_dtype = kernel.op->Find("dtype") != nullptr && !kernel.op->definition;
  const bool converts = has_dtype && kernel.op->other_dtypes.empty();
  if (has_dtype && !domain.other_dtypes.empty() &&
      (kernel.op->Find("dtype")->required() || domain.Takes("dtype")) &&
      std::ranges::count(domain.other_dtypes, arguments.DTypeNamed("dtype")) == 0)
    return "it does not declare " + arguments.Word("dtype");
  for (const DType dtype : {arguments.dtype(), converts ? valid.plan.dtype : arguments.dtype()}) {
    if (!domain.Takes(dtype)) return absl::StrCat("it does not declare ", Name(dtype));
  }
  for (const Param& param : kernel.op->params) {
    if (!param.required() && !domain.Takes(param.name) && !arguments.IsDefault(param)) {
      return "it does not take " + param.name;
    }
  }
  std::optional<std::string> reason;
  if (!domain.overwrites.empty() || !domain.no_grad.empty()) {
    ForEachTensor(valid.c, [&](const std::string& name, const Tensor& tensor) {
      if (tensor.requires_grad && !domain.Differentiates(name))
        reason = "it gives no gradient for " + name;
      if (domain.Overwrites(name) && MayOverlap(tensor.shape, tensor.layout))
        reason = "it overwrites " + name + ", whose elements share an address";
    });
  }
  if (valid.c.grad_outputs.size() > 1 && valid.c.grad_outputs[1] &&
      !domain.Differentiates("output1"))
    reason = "it takes no gradient for output1";
  const Clause* unmet = domain.takes ? domain.takes->Unmet(*kernel.op, valid) : nullptr;
  return unmet != nullptr ? "it takes only " + unmet->text : reason;
}

}  // namespace opsieve
