#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/enums.hpp"
#include "base/files.hpp"
#include "base/json_writer.hpp"
#include "scrape/history.hpp"
// server_metrics.jsonl: a line a scrape, with only what changed since that endpoint's last.

namespace replay {

class Json;

BOOST_DEFINE_FIXED_ENUM_CLASS(ScrapePhase, uint8_t, baseline, run, last)

struct ScrapeStamp {
  ScrapePhase phase = ScrapePhase::run;
  Nanos time{};  // Unix.
  Nanos took{};
};

/// Turns one endpoint's scrapes into lines.
/// `source` is the endpoint's place in run.json. Series are numbered in the order in which `new`
/// lists them. `values` alternates a series' number and its value, and `gone` lists numbers.
class ScrapeEncoder {
 public:
  explicit ScrapeEncoder(size_t source) : source_(source) {}

  std::string encode(const Exposition& scrape, const ScrapeStamp& stamp);
  [[nodiscard]] std::string encode_failure(std::string_view why, const ScrapeStamp& stamp) const;

 private:
  void write_stamp(JsonWriter& json, const ScrapeStamp& stamp) const;

  size_t source_;
  std::unordered_map<std::string, size_t> numbers_;  // Of series, by name and labels.
  std::vector<std::optional<double>> values_;        // By number, as of the last scrape.
  Families families_;
};

/// Adds one line to its endpoint's history. Throws an Error that names the field.
void read_scrape(Json line, std::vector<History>& histories);

/// The histories of `sources`, which are empty if there is no such file. A cut last line is left
/// out; any other fault throws an Error that names the line.
std::vector<History> read_scrape_log(const fs::path& file,
                                     const std::vector<MetricsSource>& sources);

}  // namespace replay
