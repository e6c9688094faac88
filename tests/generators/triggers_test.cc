// The generators reach what triggers real bugs, and reach it the same way everywhere.
#include <algorithm>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "repro/case_file.h"
#include "tests/cases.h"

namespace opsieve {
namespace {

using testing::IsSupersetOf;

TEST(Sizes, ReachBothSidesOfEachPowerOfTwoUpTo65536) {
  std::set<int64_t> seen;
  Tape tape(0);
  for (int i = 0; i < 20000; ++i) {
    for (const int64_t size : DrawSizes(tape, 2, kOrdinaryElements)) seen.insert(size);
  }
  for (int64_t power = 2; power <= 65536; power *= 2) {
    EXPECT_THAT(seen, IsSupersetOf({power - 1, power, power + 1}));
  }
}

TEST(Layouts, OfEveryKindGoToInputsAndUpstreamGradientsAlike) {
  std::map<std::string, std::set<std::string>> kinds;
  for (const ValidCase& valid : SomeCases(OpNamed("conv2d"), 1500, 512)) {
    ForEachTensor(valid.c, [&](const std::string& name, const Tensor& tensor) {
      kinds[name].insert(LayoutKind(tensor.shape, tensor.layout));
    });
  }
  for (const char* name : {"input", "weight", "grad_outputs[0]"}) {
    EXPECT_THAT(kinds[name],
                IsSupersetOf({"contiguous", "at an offset", "channels_last", "with shared elements",
                              "with gaps", "permuted", "with an odd stride on a size-1 axis"}));
  }
}

TEST(Values, IncludeEveryCornerAndDegenerateShape) {
  std::set<std::string> seen;
  for (const ValidCase& valid : SomeCases(OpNamed("relu"), 600, 512, {DType::kFloat32})) {
    const Tensor& x = *valid.c.inputs.Find("input");
    if (x.rank() == 0) seen.insert("scalar");
    if (x.numel() == 0) seen.insert("empty");
    if (x.numel() > 8 && std::ranges::min(x.values) > 1e3 && !IsUniform(x))
      seen.insert("large mean");
    for (const double value : x.values) {
      if (std::fpclassify(static_cast<float>(value)) == FP_SUBNORMAL) seen.insert("subnormal");
      if (!std::isnormal(value) || std::fabs(value) > 3.4e38)
        seen.insert(NumberText(value, x.dtype));
    }
  }
  EXPECT_THAT(seen, IsSupersetOf({"scalar", "empty", "large mean", "subnormal", "nan", "inf",
                                  "-inf", "0", "-0", "3.4028235e+38"}));
}

// Any change to a generator changes this number. It must not differ between machines or compilers.
TEST(Seeds, GiveTheSameCasesEverywhere) {
  uint64_t hash = 0;
  for (const Op& op : AllOps()) {
    for (const ValidCase& valid : SomeCases(op, 30, 256)) {
      hash = Mix(hash, HashText(CaseFileText({&op, valid})));
    }
  }
  EXPECT_EQ(hash, 6563088186355886760U);
}

}  // namespace
}  // namespace opsieve
