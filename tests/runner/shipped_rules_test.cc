// No shipped rule hides a kernel that returns zeros in all the cases that it covers.
#include <algorithm>

#include <gtest/gtest.h>

#include "properties/judging.h"
#include "runner/known/rule_book.h"
#include "tests/cases.h"

namespace opsieve {
namespace {

// As many as `check --op` draws for an op that has two kernels or three.
constexpr int kCasesOfAnOp = 4000;
// A rule whose own bug is as gross as zeros has to be this rare.
constexpr double kLargestBlindShare = 0.02;

std::vector<std::string> OpsWithRules() {
  std::vector<std::string> names = OpNames();
  std::erase_if(names, [rules = ShippedRules()](const std::string& name) {
    return std::ranges::none_of(rules, [&](const Rule& rule) {
      return rule.ops.size() < AllOps().size() && std::ranges::count(rule.ops, &OpNamed(name)) > 0;
    });
  });
  return names;
}

class Idle : public Target {
 public:
  const std::string& version() const override { return version_; }
  const std::vector<Kernel>& kernels() const override { return kernels_; }
  std::span<Kernel> mutable_kernels() override { return kernels_; }
  Seconds start_time() const override { return Seconds(0); }
  absl::StatusOr<std::vector<CallResult>> Run(std::span<const Invocation>, Seconds) override {
    return absl::UnimplementedError("the test makes up the results");
  }
  void Restart() override {}

 private:
  std::string version_;
  std::vector<Kernel> kernels_;
};

// What the reference says to outputs of zeros, or to gradients of zeros.
Verdict JudgeZeros(const Kernel& kernel, const ValidCase& valid, bool backward) {
  const auto zeros = [](DType dtype, const Shape& shape) {
    return HasParts(dtype) ? AsReal(Tensor::Zeros(dtype, shape)) : Tensor::Zeros(dtype, shape);
  };
  Trial trial(kernel, valid);
  for (const auto& [dtype, shape] : valid.plan.outputs)
    trial.result.outputs.push_back(zeros(dtype, shape));
  for (const auto& [name, input] : valid.c.inputs) {
    if (input.requires_grad) trial.result.grads.Set(name, zeros(input.dtype, input.shape));
  }
  return JudgeByReference(trial, backward);
}

// Many rules cover the same cases.
using Judged = std::map<std::pair<const ValidCase*, bool>, Verdict>;

// Whether the rule hides some of the zeros, and the run passes all the same. They are planted in
// the outputs, or in the gradients if the rule is only for those.
bool HidesZeros(const Rules& rules, const Rule& rule, const Kernel& kernel,
                const std::vector<const ValidCase*>& covered, Judged& judged) {
  const auto admits = [](const auto& list, const auto& entry) {
    return list.empty() || std::ranges::count(list, entry) > 0;
  };
  const bool backward = !admits(rule.properties, &kReferenceProperty);
  const Property* property = backward ? &kGradientProperty : &kReferenceProperty;
  if (!admits(rule.properties, property) ||
      !(admits(rule.kinds, "value") || admits(rule.kinds, "precision"))) {
    return false;
  }
  Idle target;
  const Subject subject{&target, &kernel, {property}};
  RuleBook book(rules);
  bool hides = false;
  for (const ValidCase* valid : covered) {
    if ((backward && !valid->c.has_backward()) || book.LeavesOut(kernel, *valid) != nullptr)
      continue;
    const auto [entry, is_new] = judged.try_emplace({valid, backward});
    if (is_new) entry->second = JudgeZeros(kernel, *valid, backward);
    const Verdict& verdict = entry->second;
    book.CountDrawn(subject, *valid, {.statuses = {verdict.status}});
    if (verdict.status != Verdict::kFailed) continue;
    const Failure failure{.signature = {property, verdict.kind},
                          .half_arithmetic = verdict.half_arithmetic,
                          .error = verdict.error,
                          .values = verdict.values};
    if (book.Excuse(subject, *valid, failure, /*drawn=*/true) == nullptr) return false;
    hides |= rule.Describes(kernel, *valid, failure);
  }
  return hides;
}

class ShippedRulesOf : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, ShippedRulesOf, testing::ValuesIn(OpsWithRules()),
                         [](const auto& info) { return info.param; });

TEST_P(ShippedRulesOf, LetNoZerosPassOrCoverUnderOneCaseInFifty) {
  const Op& op = OpNamed(GetParam());
  std::map<std::vector<DType>, std::vector<ValidCase>> drawn;
  Judged judged;
  for (const char* target :
       {"torch", "torch:compile", "libtorch", "onednn", "onnxruntime", "ggml"}) {
    Rules rules = ShippedRules();
    std::erase_if(rules, [&](const Rule& rule) {
      return !rule.IsFor(target) || std::ranges::count(rule.ops, &op) == 0;
    });
    if (rules.empty()) continue;
    // oneDNN has only these on most processors.
    const std::vector<DType> dtypes = target == std::string("onednn")
                                          ? std::vector{DType::kFloat32, DType::kBFloat16}
                                          : op.dtypes;
    if (!drawn.contains(dtypes)) drawn[dtypes] = SomeCases(op, kCasesOfAnOp, 1 << 14, dtypes);
    for (const Rule& rule : rules) {
      const Kernel kernel{.name = rule.kernels.empty() ? op.name : rule.kernels[0],
                          .op = &op,
                          .domain = WholeDomain(op)};
      std::vector<const ValidCase*> covered;
      for (const ValidCase& valid : drawn[dtypes]) {
        if (rule.Covers(kernel, valid)) covered.push_back(&valid);
      }
      const double share = static_cast<double>(covered.size()) / kCasesOfAnOp;
      EXPECT_TRUE(share < kLargestBlindShare || !HidesZeros(rules, rule, kernel, covered, judged))
          << rule.place << " on " << target << " covers " << share
          << " of the cases, and hides zeros";
    }
  }
}

}  // namespace
}  // namespace opsieve
