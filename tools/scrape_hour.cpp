// For the benchmark: writes a run folder with an hour of scrapes, fed straight to the writer.
// Five endpoints have 5,000 series each, of which a random 100 change between two scrapes.

#include <cstdio>

#include <fmt/format.h>

#include "base/random.hpp"
#include "record/folder.hpp"
#include "record/run_info.hpp"
#include "scrape/scrape_log.hpp"
#include "spec/run_json.hpp"

namespace replay {
namespace {

void write_scrapes(File& log, size_t source, Nanos start) {
  constexpr uint32_t series = 5000;
  Exposition scrape;
  for (uint32_t i = 0; i < series; ++i) {
    const bool counter = i % 2 == 0;
    const std::string name = fmt::format("vllm:metric_{}{}", i % 100, counter ? "_total" : "");
    scrape.samples.push_back(
        {name, {{"model_name", "some/model"}, {"part", std::to_string(i / 100)}}});
    scrape.families[name] = {counter ? "counter" : "gauge", "What the metric is about."};
  }
  Random random(source);
  ScrapeEncoder encoder(source);
  for (Nanos time{}; time <= 1h; time += 1s) {
    log.write(encoder.encode(
        scrape, {time == 0s ? ScrapePhase::baseline : ScrapePhase::run, start + time, 2ms}));
    const uint32_t first = random.below(series);
    for (uint32_t i = 0; i < 100; ++i)
      scrape.samples[(first + (i * 37)) % series].value += random.exponential(1000);
  }
}

void write_folder(const fs::path& folder) {
  RunInfo info{.start = unix_now()};
  File log = File::create(folder / run_file::scrapes);
  for (size_t source = 0; source < 5; ++source) {
    info.server.metrics.sources.push_back(
        {fmt::format("http://worker-{}/metrics", source), Role::unified});
    write_scrapes(log, source, info.start);
  }
  replace_file(folder / run_file::info, to_json(info));
  replace_file(folder / run_file::records, "");
  replace_file(folder / run_file::end, to_json(RunEnd{.time = info.start + 1h}));
}

}  // namespace
}  // namespace replay

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: scrape_hour EMPTY_FOLDER");
  replay::write_folder(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
