#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/json_reader.hpp"
#include "results/server/server.hpp"
#include "scrape/scrape_log.hpp"
#include "support.hpp"

namespace replay::test {

/// An endpoint's scrapes, a second apart from the baseline on. "!" stands for one that failed.
struct Scraped {
  Role role = Role::none;
  std::vector<std::string> texts;
};

/// An endpoint whose counters were not there before the run, and so rose by these values.
inline Scraped rose(Role role, const std::string& text) { return {role, {"up 1\n", text}}; }

/// A run that has only these scrapes, which go through the log as real ones do.
inline RunData run_with(const std::vector<Scraped>& endpoints,
                        std::optional<bool> kv_offload = std::nullopt) {
  RunData run{.info = {.start = 100ms, .server = {.metrics = {.kv_offload = kv_offload}}}};
  for (const Scraped& endpoint : endpoints) {
    run.scrapes.push_back({.source = {fmt::format("e{}", run.scrapes.size()), endpoint.role}});
  }
  JsonParser parser;
  for (size_t source = 0; source < endpoints.size(); ++source) {
    ScrapeEncoder encoder(source);
    const auto& texts = endpoints[source].texts;
    for (size_t i = 0; i < texts.size(); ++i) {
      ScrapeStamp stamp{i + 1 == texts.size() ? ScrapePhase::last : ScrapePhase::run,
                        static_cast<int>(i) * 1s};
      if (i == 0) stamp.phase = ScrapePhase::baseline;
      const std::string line = texts[i] == "!" ? encoder.encode_failure("down", stamp)
                                               : encoder.encode(parse_exposition(texts[i]), stamp);
      read_scrape(parser.parse(line).value_or(Json()), run.scrapes);
      run.end = RunEnd{.time = stamp.time + 1ms};
    }
  }
  return run;
}

/// "GPU/CPU/disk/external/overall" in percent, with "-" for what is unknown.
inline std::string rates(const std::vector<Scraped>& endpoints,
                         std::optional<bool> kv_offload = std::nullopt) {
  const ServerHits hits = server_figures(run_with(endpoints, kv_offload)).whole.hits;
  std::vector<std::string> parts;
  for (const auto& rate : {hits.gpu, hits.cpu, hits.disk, hits.external, hits.overall}) {
    parts.push_back(rate ? fmt::format("{:g}", *rate * 100) : "-");
    if (!rate) CHECK_FALSE(hits.reason.empty());
  }
  return join(parts, "/");
}

}  // namespace replay::test
