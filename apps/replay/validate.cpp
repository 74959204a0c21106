#include "compat/validate.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drive/objections.hpp"
#include "flags.hpp"
#include "output.hpp"

namespace replay {
namespace {

struct ValidateArguments {
  WorkloadOptions options;
  std::optional<fs::path> input;
  bool json = false;
};

int validate_trace(const ValidateArguments& arguments) {
  if (arguments.input) {
    if (arguments.options.trace.trace != "mooncake-trace")
      fail("--input is AIPerf's form: replay validate mooncake-trace --input FILE");
    const auto [passed, text] = validate_as_aiperf(*arguments.input);
    print(text);
    return passed ? exit_valid : exit_invalid;
  }
  const Validation validation = validate(arguments.options);
  // Each form goes through all the rows, so only one is made.
  publish(arguments.json ? Output{.json = validation_json(validation)}
                         : Output{validation_page(validation)},
          arguments.json);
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
       {"Synthetic load", synthetic_flags(arguments->options.trace)},
       {"Shaping", shaping_flags(arguments->options)},
       {"Agent trees", agent_flags(arguments->options)},
       {"The run to check it for",
        plan_flags(arguments->options) + Flags{concurrency_flag(arguments->options.pacing)}},
       {"Results", {toggle("--json", "Print the result as JSON", arguments->json)}}},
      "  replay validate synthetic-enterprise-1h\n"
      "  replay validate trace.jsonl.gz --duration 1h --max-context 32768\n",
      [arguments] { return validate_trace(*arguments); }};
}

}  // namespace replay
