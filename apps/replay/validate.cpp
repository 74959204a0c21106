#include "compat/validate.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drive/objections.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/trace_report.hpp"

namespace replay {
namespace {

struct ValidateArguments {
  RunSpec spec;
  std::optional<fs::path> input;
  bool json = false;
};

int validate_trace(const ValidateArguments& arguments) {
  if (arguments.input) {
    if (arguments.spec.trace.trace != "mooncake-trace")
      fail("--input is AIPerf's form: replay validate mooncake-trace --input FILE");
    const auto [passed, text] = validate_as_aiperf(*arguments.input);
    print(text);
    return passed ? exit_valid : exit_invalid;
  }
  refuse_unused(arguments.spec, in_validate);
  const Validation validation = validate(arguments.spec);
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
  std::vector<FlagGroup> groups = setting_flags(arguments->spec, in_validate);
  group_titled(groups, "Trace")
      .push_back(option("--input", "FILE",
                        "With mooncake-trace for TRACE: check its rows as AIPerf does",
                        arguments->input, parse_text));
  groups.push_back({"Results", {toggle("--json", "Print the result as JSON", arguments->json)}});
  return {"validate",
          "Check a trace and describe it, with no server",
          std::move(groups),
          "  replay validate synthetic-enterprise-1h\n"
          "  replay validate trace.jsonl.gz --duration 1h --max-context 32768\n",
          [arguments] { return validate_trace(*arguments); },
          {"TRACE", "--duration", "--speed", "--kind", "--max-context", "--block-size",
           "--time-unit", "--sha256", "--json"}};
}

}  // namespace replay
