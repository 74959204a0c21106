// Any lines in a run folder are refused with a message, or summed up into valid JSON.

#include <cstdlib>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  JsonParser parser;
  RunData run;
  try {
    for (const std::string_view line : split({data, size}, '\n')) {
      const auto json = parser.parse(line);
      if (auto record = json ? read_record(*json) : std::nullopt) run.add(std::move(*record));
    }
  } catch (const Error&) {
    return 0;
  }
  run.index();
  run.selected = {.rows = run.records.size() + 1, .duration = 10s};
  run.info.rules.slos = {parse_slo("ttft:p90=1")};
  Results results;
  const Result& result = results.emplace_back(std::move(run));
  write_slices_json(result.run, [](std::string_view /*piece*/) {});
  const Page page = run_page(results);
  to_markdown(page);
  to_text(page, {});
  if (contains(to_html(page), "<img") || !parser.parse(report_data_json(results))) std::abort();
  return 0;
}
