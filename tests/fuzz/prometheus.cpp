// Any scrapes are refused with a message, or go through the log and become valid JSON.

#include "scrape/prometheus.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "report/console.hpp"
#include "report/exports.hpp"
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
  const Summary summary = summarize(run);
  console_report(run, summary, {});
  if (!parser.parse(summary_json(run, summary)) ||
      !parser.parse(server_metrics_json(run, scraped_metrics(run))))
    std::abort();
  return 0;
}
