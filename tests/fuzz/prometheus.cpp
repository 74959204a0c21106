// Any scrapes are refused with a message, or go through the log and become valid JSON.

#include "scrape/prometheus.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/server_export.hpp"
#include "scrape/scrape_log.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  RunData run{.end = RunEnd{.time = 3s}, .scrapes = {History()}};
  ScrapeEncoder encoder(0);
  JsonParser parser;
  Nanos time{};
  for (const std::string_view text : split({data, size}, '\f')) {
    std::string line;
    try {
      line = encoder.encode(parse_exposition(text), {ScrapePhase::baseline, time += 1s});
    } catch (const Error&) {
      continue;
    }
    read_scrape(parser.parse(line).value_or(Json()), run.scrapes);
  }
  Results results;
  const Result& result = results.emplace_back(std::move(run));
  to_text(run_page(results), {});
  if (!parser.parse(summary_json(result.run, result.summary)) ||
      !parser.parse(server_metrics_json(result.run, scraped_metrics(result.run))))
    std::abort();
  return 0;
}
