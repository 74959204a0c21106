#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "compare/comparison_report.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/data_json.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct CompareArguments {
  fs::path a, b;
  std::vector<Gate> gates;
  std::optional<fs::path> out;
  bool json = false;
};

int compare(const CompareArguments& arguments) {
  const Results results = load_results({arguments.a, arguments.b});
  const Comparison comparison = compare_runs(results[0], results[1], arguments.gates);
  if (const auto& out = arguments.out) {
    prepare_results_folder({arguments.a, arguments.b}, *out);
    write_report(*out, comparison_page(results, comparison), json_document([&](JsonWriter& json) {
      write_report_data(json, results);
      json.key("comparison").object([&] { write_comparison(json, results, comparison); });
    }));
  }
  print(arguments.json
            ? json_document([&](JsonWriter& json) { write_comparison(json, results, comparison); })
            : comparison_text(results, comparison, output_palette()));
  if (arguments.out)
    log::info(fmt::format("\nReport: {}", (*arguments.out / run_file::html).string()));
  return comparison.passes_gates() ? exit_valid : exit_invalid;
}

}  // namespace

Command compare_command() {
  const auto arguments = std::make_shared<CompareArguments>();
  const auto add_gate = [&gates = arguments->gates](std::string_view text) {
    gates.push_back(parse_gate(text));
  };
  const Flags flags{
      required(option("A", "A", "The run folder to compare against", arguments->a, as_text)),
      required(option("B", "B", "A run of the same trace", arguments->b, as_text)),
      repeatable({"--fail-on", "[KIND:]METRIC[:pNN]=N%",
                  "Exit 1 if B is worse by more than this, and beyond the noise. METRIC is ttft, "
                  "itl, e2e, cache_hit or errors. Repeatable",
                  add_gate}),
      option("-o,--out", "DIR", "Write a report of the comparison here", arguments->out, as_text),
      toggle("--json", "Print the result as JSON", arguments->json),
  };
  return {"compare",
          "Say what changed from one run to another, row by row",
          {{"Options", flags}},
          "  replay compare runs/before runs/after\n"
          "  replay compare runs/before runs/after --fail-on ttft:p90=10% --out change\n",
          [arguments] { return compare(*arguments); }};
}

}  // namespace replay
