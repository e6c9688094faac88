#include "repro/export.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/hash.h"
#include "repro/quoting.h"

namespace opsieve {

std::string Provenance(const CaseFile& file) {
  if (!file.failure) return file.note;
  const RecordedFailure& failure = *file.failure;
  return absl::StrCat(file.note, "\nFailed `", failure.property, "` on ",
                      failure.version.empty() ? failure.target : failure.version, ": ",
                      failure.message.empty() ? failure.kind.name() : failure.message,
                      failure.needs.empty() ? "" : "\nNeeds: ", failure.needs);
}

std::optional<std::string> KernelFile(const RecordedFailure& failure) {
  const std::string path = failure.target.substr(0, failure.target.rfind(".py@")) +
                           (absl::StrContains(failure.target, ".py@") ? ".py" : "");
  return path.ends_with(".py") ? std::optional(path) : std::nullopt;
}

std::string GoogleTestSource(const CaseFile& file) {
  // Without free text, nothing in the case can end the string that holds it.
  const std::string text = CaseFileText({file.op, file.valid});
  std::string suite;
  for (const absl::string_view word : absl::StrSplit(file.op->name, '_')) {
    absl::StrAppend(&suite, absl::AsciiStrToUpper(word.substr(0, 1)), word.substr(1));
  }
  return absl::StrFormat(
      R"(// Link this with your OPSIEVE_KERNEL for %s, and with opsieve::testing and GTest::gmock_main.
%s#include <opsieve/gtest.h>

TEST(%sRepro, Case%06x) {
  const auto c = opsieve::TestCase::Parse(R"json(%s)json");
  EXPECT_THAT(c, opsieve::PassesOnLinkedKernels());
}
)",
      file.op->name, Comment("//", Provenance(file)), suite, HashText(text) >> 40, text);
}

}  // namespace opsieve
