#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "run/objections.hpp"

namespace replay {
namespace {

struct ValidateArguments {
  PlanOptions options;
  std::optional<fs::path> input;
  bool json = false;
};

/// In AIPerf's words, and like it, only each row by itself.
int validate_as_aiperf(const fs::path& file) {
  if (!is_present(file) || is_folder(file)) {
    print(fmt::format("Validation failed: {} is not a file.\n", file.string()));
    return exit_invalid;
  }
  Findings findings;
  const size_t rows = check_rows(file, findings);
  if (findings.fault_count == 0) {
    print(fmt::format("Validation passed: {} rows are Mooncake-compatible.\n", rows));
    log::notice(
        fmt::format("`replay validate {}` checks the blocks and timestamps too", file.string()));
    return exit_valid;
  }
  findings.faults.resize(std::min<size_t>(findings.faults.size(), 10));
  std::string text = fmt::format("Validation failed with {} error(s):\n", findings.faults.size());
  for (const Fault& fault : findings.faults) {
    text += fmt::format("  Line {}: {}{}\n", fault.line,
                        fault.field.empty() ? "" : fault.field + ": ", fault.message);
  }
  print(text);
  return exit_invalid;
}

int validate_trace(const ValidateArguments& arguments) {
  if (arguments.input) {
    if (arguments.options.trace.trace != "mooncake-trace")
      fail("--input is AIPerf's form: replay validate mooncake-trace --input FILE");
    return validate_as_aiperf(*arguments.input);
  }
  const Validation validation = validate(arguments.options);
  print(arguments.json ? validation_json(validation)
                       : validation_text(validation, output_palette()));
  validation.loaded.findings.log_remarks();
  return validation.loaded.findings.fault_count == 0 ? exit_valid : exit_invalid;
}

}  // namespace

Command validate_command() {
  const auto arguments = std::make_shared<ValidateArguments>();
  return {
      "validate",
      "Check a trace and describe it, with no server",
      {{"Trace", trace_flags(arguments->options.trace) +
                     Flags{option("--input", "FILE",
                                  "With mooncake-trace for TRACE: check its rows as AIPerf does",
                                  arguments->input, as_text)}},
       {"Shaping", shaping_flags(arguments->options.trace)},
       {"The run to check it for", plan_flags(arguments->options)},
       {"Results", {toggle("--json", "Print the result as JSON", arguments->json)}}},
      "  replay validate synthetic-enterprise-1h\n"
      "  replay validate trace.jsonl.gz --duration 1h --max-context 32768\n",
      [arguments] { return validate_trace(*arguments); }};
}

}  // namespace replay
