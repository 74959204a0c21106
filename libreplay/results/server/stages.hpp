#pragma once

// Where the requests of a disaggregated deployment are, by the gauges of its two pools.

#include <array>
#include <optional>

#include "base/enums.hpp"
#include "results/server/series.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {

/// The first four add up to the TTFT.
BOOST_DEFINE_FIXED_ENUM_CLASS(Stage, uint8_t, prefill_queue, prefill, transfer, decode_queue,
                              decode)
inline constexpr std::array ttft_stages{Stage::prefill_queue, Stage::prefill, Stage::transfer,
                                        Stage::decode_queue};

BOOST_DEFINE_FIXED_ENUM_CLASS(Bottleneck, uint8_t, prefill, decode, link)

struct Stages {
  /// By Stage. An older vLLM does not show the transfer, and counts it in the decode queue.
  std::array<std::optional<Level>, enum_names<Stage>.size()> requests;
  std::optional<Level> prefill_kv_usage, decode_kv_usage;
  bool decode_allocates_first = false;  // As in SGLang.

  [[nodiscard]] double mean_in(Stage stage) const {
    return requests.at(static_cast<size_t>(stage)).value_or(Level()).mean;
  }
  [[nodiscard]] double before_first_token() const;
  /// What keeps requests from their first token. It need not be where most of them wait, since a
  /// slow stage fills the memory of the one before it. Nothing if no request was seen waiting.
  [[nodiscard]] std::optional<Bottleneck> bottleneck() const;
};

/// Reads the gauges once, for any number of stretches.
class StageReader {
 public:
  StageReader(const RunData& run, const ScrapedServers& scraped);

  /// Nothing unless both pools were scraped during `span`.
  [[nodiscard]] std::optional<Stages> over(Span span) const;

 private:
  bool decode_allocates_first_ = false;
  Readings prefill_waiting_, prefill_running_, decode_waiting_, decode_running_;
  Readings in_transfer_, preallocated_, prefill_kv_usage_, decode_kv_usage_;
};

}  // namespace replay
