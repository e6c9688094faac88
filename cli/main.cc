#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <map>

#include <CLI/CLI.hpp>

#include "cli/common.h"
#include "cli/options.h"
#include "core/names.h"
#include "core/status.h"
#include "onnx_io/component.h"
#include "worker/interrupt.h"

namespace opsieve {
namespace {

using Units = std::map<std::string, double>;

template <typename T>
CLI::Option* AddRepeatable(CLI::App& command, const char* name, T& values, const char* help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->delimiter(',');
}

CLI::Option* AddQuantity(CLI::App& command, const char* name, std::optional<double>& value,
                         const Units& units, const char* help) {
  return command.add_option(name, value, help)
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->check(CLI::Range(1e-3, 1e15).description(""));
}

CLI::Option* AddDuration(CLI::App& command, const char* name, std::optional<double>& seconds,
                         const char* help) {
  const Units units = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  return AddQuantity(command, name, seconds, units, help)->type_name("DURATION");
}

void AddMemoryFlag(CLI::App& command, Flags& flags) {
  Units bytes;
  for (const auto& [prefix, size] : Units{{"k", 0x1p10}, {"m", 0x1p20}, {"g", 0x1p30}}) {
    bytes[prefix] = bytes[prefix + "b"] = bytes[prefix + "ib"] = size;
  }
  AddQuantity(command, "--max-memory", flags.max_memory_bytes, bytes,
              "The limit for a worker, and for a case's tensors (4G)")
      ->type_name("SIZE");
}

void AddReportFlags(CLI::App& command, Flags& flags) {
  command.add_option("--json", flags.json, "Write the results to this file");
  command.add_option("--junit", flags.junit, "Write the results to this file as JUnit XML");
  command.add_option("--html", flags.html, "Write the results to this file as a page");
  command.add_flag("-v,--verbose", flags.verbose,
                   "Print every op and property, and each gap of each kernel");
}

void AddTargetFlags(CLI::App& command, Flags& flags) {
  command.add_option("--target", flags.targets, "A built-in name, a plug-in or a Python file")
      ->allow_extra_args(false);
  AddRepeatable(command, "--property", flags.properties, "Only this property");
  command.add_option("--out", flags.out, "The folder for repro files, or of the campaign")
      ->capture_default_str();
  AddReportFlags(command, flags);
  command.add_option("--python", flags.python, "The Python for Python targets (python3)");
  CLI::Option_group& specs = *command.add_option_group("References");
  specs.require_option(0, 1);
  for (const auto& [form, help] :
       {std::pair<std::string, const char*>("spec", "A Python file whose fused ops a target names"),
        {"problem", "A KernelBench problem, for the target's ModelNew"},
        {"definition", "A FlashInfer-Bench definition, for the target's run"}}) {
    specs.add_option(absl::StrCat("--", form), flags.spec, help)
        ->check(CLI::ExistingFile.description(""))
        ->each([&flags, form = form](const std::string&) { flags.spec_form = form; });
  }
  // For opsieve.check alone.
  command.add_option("--fork-server", flags.fork_server)->group("");
  AddDuration(command, "--timeout", flags.timeout_seconds, "The limit for one call (10s)");
  AddMemoryFlag(command, flags);
  command.add_flag("--interpret-triton", flags.interpret_triton,
                   "Run a Python file's GPU kernels on the CPU, under Triton's interpreter");
  command
      .add_flag("--sanitize{memcheck}", flags.sanitizer,
                "Run under compute-sanitizer; --sanitize=TOOL picks another of its tools")
      ->check(CLI::IsMember({"memcheck", "racecheck", "initcheck", "synccheck"}));
  command
      .add_flag("--huge{2147483648}", flags.huge_elements,
                "Also lengthen cases to past 2^31 elements, or past N with --huge=N")
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 40));
  command.add_option("--known", flags.known,
                     "Rules for known failures, in place of the shipped ones");
  AddRepeatable(command, "--fail-on", flags.fail_on,
                "The severities that fail the run (memory,wrong,edge,precision)");
  command.add_flag("--show-known", flags.show_known, "Report known failures too");
  command
      .add_option("--repeat", flags.repeat,
                  "Run each case this often, for a failure that comes and goes")
      ->check(CLI::Range(1, 1000000).description(""));
}

void AddSearchFlags(CLI::App& command, Flags& flags) {
  AddRepeatable(command, "--op", flags.ops, "Only ops that match this glob");
  AddRepeatable(command, "--dtype", flags.dtypes, "Only this dtype");
  command
      .add_option("--kernel", flags.kernels,
                  "Only kernels of this name, such as a Python function's")
      ->allow_extra_args(false);
  command.add_option("--takes", flags.takes, "Only cases that satisfy this condition");
  command.add_option("--model", flags.model,
                     "An ONNX file, whose nodes check runs and fuzz starts from");
  AddDuration(command, "--time", flags.seconds, "Search for this long, such as 30s or 5m");
  command.add_option("--seed", flags.seed, "A number, or \"random\" (1234 for check)");
  command.add_option("--jobs", flags.jobs, "Workers side by side (the cores, up to 8)")
      ->check(CLI::Range(1, 1024).description(""));
  command.add_option("--max-elements", flags.max_elements, "The largest tensor (1048576)")
      ->check(CLI::Range(int64_t{1}, kMaxElements).description(""));
}

void AddCheckFlags(CLI::App& command, Flags& flags) {
  command.add_option("--cases", flags.cases, "Cases for each op (300 to 4000)")
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 60).description(""))
      ->excludes("--time");
  command.add_option("--shard", flags.shard, "Run only share I of N of the cases, from 1/N to N/N")
      ->type_name("I/N");
  command.add_flag("--power", flags.power,
                   "Also say which spoiled results the run would have caught");
  command.add_flag("--first", flags.first, "Stop at the first failure that repeats");
  command.add_option("--profile", flags.profile, "quick, ci (the default) or nightly");
  command
      .add_flag("--accept", flags.accept,
                "Add rules for the failures to the --known file (opsieve-known.toml)")
      ->excludes("--show-known");
}

void AddFuzzFlags(CLI::App& command, Flags& flags) {
  command
      .add_option("--corpus", flags.files,
                  "Case files to start from, or a folder of them; it is only read")
      ->allow_extra_args(false);
  command.add_flag("--minimize", flags.minimize,
                   "Merge --corpus into the campaign's, and drop the cases that add no coverage");
  command.add_option("--slurm", flags.slurm, "Submit this many tasks with sbatch")
      ->check(CLI::Range(1, 100000).description(""));
  command.add_option("sbatch", flags.sbatch_options,
                     "After --, options for sbatch, such as --partition=gpu");
}

// The first word that the parser did not know, with the nearest that it does.
absl::Status UnknownWord(const CLI::App& app) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
  if (unknown.empty()) return absl::OkStatus();
  std::vector<std::string> known;
  if (unknown[0].starts_with("-")) {
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    return UnknownName("flag", unknown[0].substr(0, unknown[0].find('=')), known);
  }
  if (&command != &app) return Error("unexpected argument \"", unknown[0], "\"");
  for (const CLI::App* each : app.get_subcommands(nullptr)) known.push_back(each->get_name());
  return UnknownName("command", unknown[0], known);
}

int Main(int argc, char** argv) {
  Flags flags{.program = argv[0], .command = {argv, argv + argc}};
  CLI::App app("Tests neural-network operators, without tolerances.", "opsieve");
  app.set_version_flag("--version", "opsieve " OPSIEVE_VERSION);
  app.add_flag_callback(
      "--include-dir",
      [] {
        Print(IncludeDirectory() + "\n");
        throw CLI::Success();
      },
      "Print the folder that has opsieve/kernel.h");
  app.require_subcommand(1);

  CLI::App& check = *app.add_subcommand("check", "Search for failures with generated cases");
  AddTargetFlags(check, flags);
  AddSearchFlags(check, flags);
  AddCheckFlags(check, flags);
  CLI::App& fuzz = *app.add_subcommand(
      "fuzz", "Search for longer, guided by coverage, in a folder that resumes");
  AddTargetFlags(fuzz, flags);
  AddSearchFlags(fuzz, flags);
  AddFuzzFlags(fuzz, flags);
  CLI::App& report = *app.add_subcommand("report", "Write report.html in a campaign's folder");
  report.add_option("folder", flags.files)->required()->expected(1);
  AddReportFlags(report, flags);
  CLI::App& replay = *app.add_subcommand("replay", "Run case files, or folders of them");
  replay.add_option("files", flags.files)->required();
  AddTargetFlags(replay, flags);
  CLI::App& shrink = *app.add_subcommand("shrink", "Make a failing case file smaller");
  shrink.add_option("file", flags.files)->required();
  AddTargetFlags(shrink, flags);
  CLI::App& eval = *app.add_subcommand("eval", "Print the reference's answer to each case");
  eval.add_option("files", flags.files, "Case files, or .jsonl files of cases")->required();
  AddMemoryFlag(eval, flags);
  CLI::App& exporter =
      *app.add_subcommand("export", "Print a case file as a program that stands by itself");
  exporter.add_option("file", flags.files)->required()->expected(1);
  exporter.add_option("--as", flags.language, "pytorch, cpp, onnx, ggml, libtorch or onednn")
      ->required();
  exporter.add_option("--out", flags.out, "For onnx: the folder in which it makes one")
      ->capture_default_str();
  exporter.add_option("--opset", flags.opset, "For onnx (the newest)")
      ->check(CLI::Range(kOldestOpset, kNewestOpset));
  AddMemoryFlag(exporter, flags);
  CLI::App& init = *app.add_subcommand("init", "Write a file to put a kernel in");
  init.add_option("op", flags.ops)->required()->expected(1);
  init.add_option("--lang", flags.language, "cpp, cuda or python")->required();
  CLI::App& list = *app.add_subcommand("list", "List the ops, properties or targets");
  list.add_option("what", flags.listed, "ops, properties or targets")->required();
  list.add_flag("--markdown", flags.markdown,
                "The ops as tables, with their dtypes and properties");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const absl::Status unknown = UnknownWord(app);
    return Complain(unknown.ok() ? Error(error.what(), "; see --help") : unknown);
  }
  if (const absl::Status known = ParseSeverities(flags.fail_on).status(); !known.ok())
    return Complain(known);
  if (eval) return RunEval(flags);
  if (exporter) return RunExport(flags);
  if (init) return RunInit(flags);
  if (report) return RunReport(flags);
  if (list) return RunList(flags);
  CatchInterrupts();
  EnableOnnxKernels();
  if (const absl::Status loaded = LoadSpec(TargetOptionsOf(flags)); !loaded.ok())
    return Complain(loaded);
  if (fuzz) return RunFuzz(flags);
  if (check) return RunCheck(flags);
  return replay ? RunReplay(flags) : RunShrink(flags);
}

}  // namespace
}  // namespace opsieve

int main(int argc, char** argv) {
  // The oracle frees and allocates large arrays all the time. Handing them back costs page faults,
  // and keeping more than this would raise the peak.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
  try {
    // A file that is opened later would take the number of a closed standard output.
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
      return opsieve::Complain(opsieve::Error("cannot write to standard output: it is closed"));
    const int code = opsieve::Main(argc, argv);
    const absl::Status printed = opsieve::PrintingStatus();
    return printed.ok() || code == opsieve::kCouldNotTest ? code : opsieve::Complain(printed);
  } catch (const std::exception& error) {
    return opsieve::Complain(absl::InternalError(error.what()));
  }
}
