#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "repro/adapted.h"
#include "repro/answer.h"
#include "repro/export.h"
#include "repro/json_text.h"
#include "repro/kernel_loader.h"
#include "repro/pytorch_call.h"
#include "repro/pytorch_table.h"
#include "repro/quoting.h"

namespace opsieve {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kImports = R"(from math import inf, nan

import torch
import torch.nn.functional as F
from torch import nn
)";

constexpr const char* kStrided = R"(

def strided(source, strides, offset):
    span = offset + 1 + sum(max(size - 1, 0) * step for size, step in zip(source.shape, strides))
    storage = torch.full([span], 77).to(source.dtype)  # No result may depend on the gaps.
    storage[torch.arange(span).as_strided(source.shape, strides, offset)] = source
    return storage.as_strided(source.shape, strides, offset)
)";

constexpr const char* kFenced = R"(

def fenced(source):
    """A copy between two pages that may not be touched, so that a stray access is a segfault."""
    import ctypes, faulthandler, mmap

    faulthandler.enable()
    size, page = source.untyped_storage().nbytes(), mmap.PAGESIZE
    if size == 0 or source.device.type != "cpu":
        return source
    room = (size // page + 1) * page
    memory = torch.frombuffer(mmap.mmap(-1, room + 2 * page), dtype=torch.uint8)
    for start in (0, page + room):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.data_ptr() + start), page, 0)
    storage = memory[page + PLACE :][:size].view(source.dtype)
    storage.copy_(source.as_strided([size // source.element_size()], [1], 0))
    return storage.as_strided(source.shape, source.stride(), storage.storage_offset() + source.storage_offset())
)";

constexpr const char* kCompare = R"(

def compare(name, got, dtype, shape, values, budget, may_be_non_finite=()):
    """The values are computed in float64, and the budget bounds each one's rounding error."""
    if (got.dtype, list(got.shape)) != (dtype, shape):
        print(f"{name} is WRONG: got {got.dtype} {list(got.shape)}, expected {dtype} {shape}")
        return False
    got = got.detach().to_dense().resolve_conj()
    if got.is_floating_point() and got.element_size() == 1:
        got = got.float()  # PyTorch only converts 8-bit floats.
    got = (torch.view_as_real(got) if got.is_complex() else got).flatten()
    expected = torch.tensor(values, dtype=torch.float64 if got.is_floating_point() else torch.int64)
    budget = torch.tensor(budget, dtype=torch.float64)
    right = ((got.to(expected.dtype) - expected).abs() <= budget) | (budget == inf)
    right |= got.isnan() & expected.isnan()
    right |= got.isinf() & (got == (expected + budget.copysign(got)).to(got.dtype))
    for place in may_be_non_finite:
        right[place] |= ~got[place].isfinite()
    shown = (torch.arange(len(got)) if right.all() else (~right).nonzero()[:, 0])[:8]
    print(name, "is right" if right.all() else f"is WRONG at {shown.tolist()} of {len(got)} values")
    print("  got     ", got[shown].tolist())
    print("  expected", expected[shown].tolist())
    return bool(right.all())
)";

std::string List(const Texts& numbers) {
  const bool uniform =
      numbers.size() > 2 && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
  return absl::StrReplaceAll(
      uniform ? absl::StrCat("[", numbers[0], "] * ", numbers.size()) : json::Array(numbers),
      {{"\"", ""}});
}

std::string TensorCode(const Tensor& tensor) {
  Texts values(tensor.numel());
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    values[i] = IsIntegral(tensor.dtype) ? absl::StrCat(tensor.ints[i])
                                         : json::Number(tensor.values[i], tensor.dtype);
    if (IsComplex(tensor.dtype)) {
      values[i] = absl::StrCat("complex(", values[i], ", ",
                               json::Number(tensor.imag[i], tensor.dtype), ")");
    }
  }
  std::string code =
      absl::StrCat("torch.tensor(", List(values), ", dtype=torch.", Name(tensor.dtype), ")");
  if (tensor.rank() != 1) absl::StrAppend(&code, ".reshape(", ToString(tensor.shape), ")");
  if (tensor.layout.plain()) return code;
  return absl::StrCat("strided(", code, ", ", ToString(Strides(tensor.shape, tensor.layout)), ", ",
                      tensor.layout.offset, ")");
}

bool NeedsFences(const RecordedFailure& failure) {
  return failure.kind == FailureKind::kOutOfBounds;
}

std::string GivenCode(const Tensor& tensor, const RecordedFailure& failure) {
  return NeedsFences(failure) ? "fenced(" + TensorCode(tensor) + ")" : TensorCode(tensor);
}

std::string Inputs(const Op& op, const Case& c, const RecordedFailure& failure) {
  std::string code;
  for (const auto& [name, input] : c.inputs) {
    absl::StrAppend(&code, VariableName(name), " = ");
    if (IsModuleParameter(Arguments(op, c), name)) {
      absl::StrAppend(&code, "nn.Parameter(", GivenCode(input, failure),
                      input.requires_grad ? ")\n" : ", requires_grad=False)\n");
    } else {
      absl::StrAppend(&code, GivenCode(input, failure),
                      input.requires_grad ? ".requires_grad_()\n" : "\n");
    }
  }
  return code;
}

std::string Differentiated(const Answer& answer) {
  Texts inputs = answer.grads.names();
  std::ranges::transform(inputs, inputs.begin(), VariableName);
  return absl::StrJoin(inputs, ", ");
}

std::string Backward(const Case& c, const RecordedFailure& failure, const Answer& answer) {
  Texts outputs;
  Texts upstream;
  std::string code;
  for (size_t i = 0; i < c.grad_outputs.size(); ++i) {
    if (!c.grad_outputs[i]) continue;
    outputs.push_back(absl::StrCat("outputs[", i, "]"));
    upstream.push_back(absl::StrCat("upstream", i));
    absl::StrAppend(&code, upstream.back(), " = ", GivenCode(*c.grad_outputs[i], failure), "\n");
  }
  std::string results = json::Array(outputs);
  std::string seeds = json::Array(upstream);
  // One of several outputs may depend on no input that is differentiated.
  if (c.grad_outputs.size() > 1) {
    absl::StrAppend(&code, "pairs = [(y, g) for y, g in zip(", results, ", ", seeds,
                    ") if y.requires_grad]\n");
    results = "[y for y, _ in pairs]";
    seeds = "[g for _, g in pairs]";
  }
  return absl::StrCat(code, "grads = torch.autograd.grad(", results, ", [", Differentiated(answer),
                      "], ", seeds, ", materialize_grads=True)\n");
}

std::string InFunction(const std::string& header, const std::string& call) {
  return absl::StrCat("\n\n", header, ":\n    ", absl::StrReplaceAll(call, {{"\n", "\n    "}}),
                      "return result\n\n\n");
}

// PyTorch's own test of second derivatives, against its differences of the first.
std::string SecondOrderCheck(const Op& op, const Case& c, const Answer& answer) {
  return absl::StrCat(InFunction("def forward(" + Differentiated(answer) + ")", PyTorchCall(op, c)),
                      "torch.autograd.gradgradcheck(forward, [", Differentiated(answer), "])\n");
}

std::string Comparison(const std::string& label, const std::string& got,
                       const AnswerTensor& expected) {
  Texts budgets;
  budgets.reserve(expected.budgets.size());
  // Three digits, rounded up.
  for (const double budget : expected.budgets)
    budgets.push_back(absl::StrFormat("%.3g", budget * 1.005));
  return absl::StrCat(
      "    compare(\"", label, "\", ", got, ", torch.", Name(expected.dtype), ", ",
      ToString(expected.shape), ", ", List(expected.values), ", ", List(budgets),
      expected.may_be_non_finite.empty() ? "" : ", " + ToString(expected.may_be_non_finite),
      "),\n");
}

// Loads the kernel and calls it. The inputs are made in a function, since their names are the
// user's.
std::string KernelCall(const CaseFile& file, const RecordedFailure& failure, const Answer& answer) {
  const auto& [c, plan] = file.valid;
  std::string code = absl::StrCat(
      kKernelLoader, "\n\n# Give the kernel's file as an argument if it is not here.\n",
      "function, declared = load_kernel(", json::String(KernelFile(failure).value_or("")), ", \"",
      file.op->name, "\", ", failure.triage ? failure.triage->kernel : 0, ")\n",
      R"(torch.set_default_device(declared.get("device", "cpu") if HAS_GPU else "cpu")
if declared["framework"] == "jax":
    import jax

    jax.config.update("jax_enable_x64", True)
)");
  std::string body =
      Inputs(*file.op, c, failure) + "return " + KernelArguments(*file.op, c) + ", {";
  for (const auto& [name, input] : c.inputs)
    absl::StrAppend(&body, "\"", name, "\": ", VariableName(name), ", ");
  Tensor out = Tensor::Zeros(plan.outputs[0].dtype, plan.outputs[0].shape);
  std::ranges::fill(out.values, kNaN);
  if (!c.output_layouts.empty()) out.layout = c.output_layouts[0];
  absl::StrAppend(&code, "\n\ndef the_case():\n    ", absl::StrReplaceAll(body, {{"\n", "\n    "}}),
                  "}\n\n\narguments, tensors = the_case()\nout = ", TensorCode(out),
                  "\nbefore = {name: tensor.detach().clone() for name, tensor in "
                  "tensors.items()}\noutputs = forward()\n");
  if (!c.has_backward()) return code;
  Texts upstream;
  for (const auto& grad : c.grad_outputs)
    upstream.push_back(grad ? GivenCode(*grad, failure) : "None");
  return absl::StrCat(code, "names = ", json::Strings(answer.grads.names()), "\ngrads = backward(",
                      json::Array(upstream), ", names, [tensors[name] for name in names])\n");
}

// Of the functions that adapt PyTorch's forms, those that `call` needs. Each stands before its
// uses.
std::string AdaptedFunctions(const std::string& call) {
  const std::vector<std::string> functions = absl::StrSplit(kAdapted, "\n\n\ndef ");
  std::string code;
  for (auto function = functions.rbegin(); function + 1 != functions.rend(); ++function) {
    if (absl::StrContains(code + call, function->substr(0, function->find('(') + 1)))
      code.insert(0, "\n\n\ndef " + *function);
  }
  return "from typing import Any" + code + "\n\n\n";
}

std::string SpecificationCall(const CaseFile& file, const RecordedFailure& failure,
                              const Answer& answer) {
  const Case& c = file.valid.c;
  std::string call = PyTorchCall(*file.op, c);
  if (absl::StrReplaceAll({{"= adapted.", "= "}}, &call) > 0)
    call.insert(0, AdaptedFunctions(call));
  if (failure.target.starts_with("torch:compile"))
    call = InFunction("@torch.compile\ndef compiled()", call) + "result = compiled()\n";
  return absl::StrCat(
      failure.target.starts_with("torch:cuda") ? "torch.set_default_device(\"cuda\")\n" : "",
      Inputs(*file.op, c, failure), call, OutputList(*file.op, file.valid.plan),
      c.has_backward() ? Backward(c, failure, answer) : "");
}

constexpr const char* kChangedInputs = R"(for name, tensor in tensors.items():
    same = (tensor == before[name]) | ((tensor != tensor) & (before[name] != before[name]))
    if not same.all():
        print(f"{name} was CHANGED by the kernel")
        verdicts.append(False)
)";

}  // namespace

std::string PyTorchScript(const CaseFile& file) {
  const Op& op = *file.op;
  const Case& c = file.valid.c;
  const RecordedFailure failure = file.failure.value_or(RecordedFailure());
  const Answer answer = AnswerTo(op, file.valid, failure.accuracy);
  // Python reads an encoding from a comment in the first two lines, so those are our own.
  std::string script = absl::StrCat(
      "# ", op.name, ", as exported by opsieve.\n#\n", Comment("#", Provenance(file)), kImports,
      PyTorchRowOf(op).function.starts_with("torchvision.") ? "import torchvision\n" : "",
      IsPlain(c) ? "" : kStrided,
      NeedsFences(failure)
          ? absl::StrReplaceAll(
                kFenced, {{" + PLACE ", absl::StrContains(failure.message, "before its start")
                                            ? " "
                                            : " + room - size "}})
          : "",
      kCompare, "\n\nprint(\"torch\", torch.__version__)\n");
  const bool calls_kernel = KernelFile(failure) && !op.is_graph();
  absl::StrAppend(&script, "torch.set_num_threads(1)\n",
                  (calls_kernel ? KernelCall : SpecificationCall)(file, failure, answer));
  script += "verdicts = [\n";
  for (int64_t i = 0; i < std::ssize(answer.outputs); ++i) {
    script += Comparison(OutputName(i), absl::StrCat("outputs[", i, "]"), answer.outputs[i]);
  }
  for (const auto& [name, expected] : answer.updated)
    script +=
        Comparison(name, calls_kernel ? "tensors[\"" + name + "\"]" : VariableName(name), expected);
  for (int position = 0; const auto& [name, expected] : answer.grads) {
    script +=
        Comparison("the gradient of " + name, absl::StrCat("grads[", position++, "]"), expected);
  }
  script += "]\n";
  if (calls_kernel && failure.kind == FailureKind::kInputChanged) script += kChangedInputs;
  if (calls_kernel) {
    script += R"(if all(verdicts):
    print("One plain call shows no fault. If the kernel has not been mended, `opsieve replay` does.")
)";
  }
  if (!calls_kernel && failure.property == "gradgrad" && c.has_backward())
    script += SecondOrderCheck(op, c, answer);
  return script + "raise SystemExit(0 if all(verdicts) else 1)\n";
}

}  // namespace opsieve
