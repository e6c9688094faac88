#include "worker/placed_call.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/hash.h"
#include "core/status.h"
#include "repro/json_graph.h"

namespace opsieve {
namespace {

using Role = PlacedTensor::Role;

void WriteAttr(wire::Writer& request, const std::string& name, const Attr& value) {
  request.Text(name);
  request.Word(static_cast<int64_t>(value.index()));
  if (const auto* flag = std::get_if<bool>(&value)) request.List(Ints{*flag ? 1 : 0});
  if (const auto* integer = std::get_if<int64_t>(&value)) request.List({integer, 1});
  if (const auto* real = std::get_if<double>(&value)) request.Word(std::bit_cast<int64_t>(*real));
  if (const auto* text = std::get_if<std::string>(&value)) request.Text(*text);
  if (const auto* list = std::get_if<Ints>(&value)) request.List(*list);
  if (const auto* reals = std::get_if<Reals>(&value)) {
    request.Word(std::ssize(*reals));
    for (const double real : *reals) request.Word(std::bit_cast<int64_t>(real));
  }
}

// It follows from the case, so that a replay draws the same numbers, and not from what a property
// may change about the case.
int64_t SeedOf(const ValidCase& valid) {
  uint64_t seed = HashText(valid.c.op + ToString(valid.plan.outputs[0].shape));
  for (const auto& [name, input] : valid.c.inputs) {
    if (input.numel() > 0) seed = Mix(seed, std::bit_cast<uint64_t>(input.At(0)));
  }
  return static_cast<int64_t>(seed >> 33);
}

// The attribute `onnx` holds the model's bytes, or as a text why there is no model.
void WriteOnnxAttr(wire::Writer& request, const Invocation& call) {
  OnnxOptions options = call.options->onnx;
  options.contrib = call.kernel->Has(Trait::kContrib);
  const absl::StatusOr<std::string> model =
      onnx_writer->write(*call.kernel->op, *call.valid, options);
  if (!model.ok()) return WriteAttr(request, "onnx", std::string(model.status().message()));
  request.Text("onnx");
  request.Word(wire::kBytes);
  request.Text(*model);
}

// What a kernel gets beside its op's own arguments.
Named<Attr> Extras(const Invocation& call) {
  Named<Attr> extras;
  const Plan& plan = call.valid->plan;
  if (call.options->manner)
    extras.Set("manner", kTraitNames.at(static_cast<size_t>(*call.options->manner)));
  if (plan.random || call.kernel->domain.seeded())
    extras.Set("seed", plan.random ? SeedOf(*call.valid) : 0);
  if (plan.returns_nothing() || (plan.recording && !plan.updated.empty()))
    extras.Set("updates", absl::StrJoin(plan.updated, " "));
  // No argument of an op has a dot in its name.
  const CallOptions& options = *call.options;
  if (options.configuration > 0) extras.Set("call.configuration", options.configuration);
  if (options.most_programs > 0) extras.Set("call.most_programs", options.most_programs);
  if (options.tiling.repeats > 1 && call.kernel->interpreted) extras.Set("call.huge", true);
  if (call.kernel->Has(Trait::kOnnx)) {
    std::vector<std::string> fed = call.valid->c.inputs.names();
    const Arguments arguments(*call.kernel->op, call.valid->c);
    std::erase_if(fed,
                  [&](const std::string& name) { return !options.onnx.Feeds(arguments, name); });
    if (options.onnx.wrapper == OnnxOptions::kIf) fed.emplace_back(kOnnxCondition);
    extras.Set("fed", absl::StrJoin(fed, " "));
    extras.Set("optimized", options.onnx.optimized);
  } else if (call.kernel->op->is_graph()) {
    extras.Set("graph", ProgramJson(*plan.program));
  }
  return extras;
}

Ending EndingOf(int64_t status) {
  switch (status) {
    case wire::kDone:
      return Ending::kDone;
    case wire::kDeclined:
      return Ending::kDeclined;
    case wire::kWrongShape:
      return Ending::kWrongShape;
    case wire::kWrongDType:
      return Ending::kWrongDType;
    case wire::kOverran:
      return Ending::kOverran;
    case wire::kRace:
      return Ending::kRace;
    case wire::kMaskedLane:
      return Ending::kMaskedLane;
    case wire::kOffsetOverflow:
      return Ending::kOffsetOverflow;
    case wire::kTooCostly:
      return Ending::kTooCostly;
    case wire::kNoGradient:
      return Ending::kNoGradient;
    default:
      return Ending::kThrew;
  }
}

}  // namespace

PlacedCall::PlacedCall(Arena& arena, const Invocation& invocation)
    : invocation_(invocation),
      device_(invocation.options->site == wire::kHost ? Device::kCpu : invocation.kernel->device) {
  const auto& [c, plan] = *invocation.valid;
  const auto place = [&](PlacedTensor::Identity identity, const TensorType& type,
                         const Layout& layout) -> PlacedTensor& {
    return tensors_.emplace_back(arena, std::move(identity), type, layout,
                                 invocation.options->placement, device_);
  };
  const auto place_given = [&](PlacedTensor::Identity identity, const Tensor& tensor) {
    place(std::move(identity), {tensor.dtype, tensor.shape}, tensor.layout).Store(tensor);
  };
  tensors_.reserve(4);
  // The ABI has the op's main input first.
  const std::string first = Arguments(*invocation.kernel->op, c).main_input();
  if (!first.empty()) place_given({Role::kInput, first}, *c.inputs.Find(first));
  for (const auto& [name, input] : c.inputs) {
    if (name != first) place_given({Role::kInput, name}, input);
    if (invocation.backward && input.requires_grad) {
      place({Role::kGrad, name}, {input.dtype, input.shape}, {}).StoreUnwritten(c.real_size);
    }
  }
  for (const auto& [name, direction] : invocation.options->directions)
    place_given({Role::kGradGrad, name}, direction);
  const bool strided = invocation.kernel->domain.strided_outputs && !c.output_layouts.empty();
  for (int64_t i = 0; i < std::ssize(plan.outputs); ++i) {
    place({Role::kOutput, "", i}, plan.outputs[i], strided ? c.output_layouts[i] : Layout())
        .StoreUnwritten(c.real_size);
    if (!invocation.backward) continue;
    if (const auto& grad = c.grad_outputs[i]) place_given({Role::kGradOutput, "", i}, *grad);
  }
  if (invocation.inspect_memory) std::ranges::for_each(tensors_, &PlacedTensor::Remember);
}

int64_t PlacedCall::Repeats(const PlacedTensor& tensor) const {
  const Tiling& tiling = invocation_.options->tiling;
  return std::ranges::count(tiling.shared, tensor.identity().name) > 0 ? 1 : tiling.repeats;
}

void PlacedCall::Write(wire::Writer& request) const {
  const Op& op = *invocation_.kernel->op;
  const Arguments arguments(op, invocation_.valid->c);
  request.Word(invocation_.kernel->in_worker);
  request.Word(invocation_.backward ? 1 : 0);
  request.Word(device_ == Device::kCpu ? wire::kHost : invocation_.options->site);
  // An absent input goes as an attribute that is None.
  const auto is_attr = [&](const Param& param) {
    return !param.is_tensor() || !arguments.Has(param.name);
  };
  const Named<Attr> extras = Extras(invocation_);
  const bool takes_onnx = invocation_.kernel->Has(Trait::kOnnx);
  request.Word(std::ranges::count_if(op.params, is_attr) + (extras.end() - extras.begin()) +
               (takes_onnx ? 1 : 0));
  if (takes_onnx) WriteOnnxAttr(request, invocation_);
  for (const auto& [name, value] : extras) WriteAttr(request, name, value);
  for (const Param& param : op.params) {
    if (is_attr(param)) WriteAttr(request, param.name, arguments.Get(param.name));
  }
  request.Word(std::ssize(tensors_));
  for (const PlacedTensor& tensor : tensors_)
    tensor.Write(request, Repeats(tensor), invocation_.options->tiling.slice);
}

CallResult PlacedCall::Collect(const wire::CallRecord& record) const {
  CallResult result;
  result.endings[0] = EndingOf(record.status[0]);
  if (result.forward_done() && invocation_.backward) result.endings[1] = EndingOf(record.status[1]);
  result.message.assign(record.message.data(),
                        strnlen(record.message.data(), record.message.size()));
  result.kept_device_bytes = record.kept;
  result.configurations = record.configurations;
  if (!result.forward_done()) return result;
  if (!invocation_.backward || result.backward_done())
    result.launches = std::exchange(result.message, {});
  for (const PlacedTensor& tensor : tensors_) {
    const auto& [role, name, position] = tensor.identity();
    const bool overwritten =
        invocation_.options->manner == Trait::kInPlace && &tensor == tensors_.data();
    const bool updated =
        overwritten ||
        (role == Role::kInput && std::ranges::count(invocation_.valid->plan.updated, name) > 0 &&
         !invocation_.kernel->domain.Overwrites(name));
    if (role == Role::kGrad && !result.backward_done()) continue;
    if (role == Role::kOutput) result.outputs.push_back(tensor.Load());
    if (role == Role::kGrad) result.grads.Set(name, tensor.Load());
    if (updated) result.updated.Set(name, tensor.Load());
    if (invocation_.inspect_memory && !result.memory_fault) {
      const Domain& domain = invocation_.kernel->domain;
      const bool scratch = role == Role::kInput
                               ? domain.Overwrites(name)
                               : role == Role::kGradOutput && domain.Overwrites("grad_outputs");
      result.memory_fault =
          tensor.Inspect(updated || scratch || role == Role::kOutput || role == Role::kGrad);
    }
  }
  return result;
}

std::optional<std::string> PlacedCall::ExplainFault(const wire::Control& control) const {
  for (const PlacedTensor& tensor : tensors_) {
    if (std::optional<std::string> text = tensor.ExplainFault(control)) return text;
  }
  return std::nullopt;
}

}  // namespace opsieve
