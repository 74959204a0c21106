#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "results/causes/waits.hpp"
#include "results/figures.hpp"
#include "results/summary.hpp"

namespace replay {

/// What the trace asked of the server, a second.
struct OfferedLoad {
  std::optional<double> requests, input_tokens, output_tokens;
};

OfferedLoad offered_load(const Selection& selected);

/// The successful requests whose prompts have from `from` to under `to` tokens.
struct LengthBand {
  uint64_t from = 0;
  uint64_t to = 0;
  Distribution ttft;
  std::optional<double> hit_rate;
};

/// A slice of about a sixtieth of the run.
struct Window {
  Nanos start{};  // From the start of the run.
  Nanos length{};
  bool partial = false;
  /// Of the requests that started in it, but for the concurrency and the output tokens that came.
  Figures figures;
  bool is_empty = false;                    // No request started, and no token came.
  std::optional<double> offered_rate;       // Of the rows due in it.
  std::map<std::string, Figures> of_kinds;  // That have an objective of their own.

  [[nodiscard]] std::optional<double> mean_in_flight() const {
    const auto level = figures.distribution(total::concurrency);
    return level ? std::optional(level->mean) : std::nullopt;
  }
  [[nodiscard]] std::optional<double> hit_rate() const {
    const auto percent = figures.scalar(total::cache_read);
    return percent ? std::optional(*percent / 100) : std::nullopt;
  }
  [[nodiscard]] std::optional<double> failures_a_second() const {
    return ratio(figures.scalar(total::errors).value_or(0), to_seconds(length));
  }
};

/// One of the requests that waited longest for a first token or, without streaming, for a reply.
struct SlowestRequest {
  const Record* record = nullptr;
  std::optional<double> own_prefill, behind_others;  // The two parts of its TTFT.
  Backlog backlog;
};

/// A run taken apart for its report.
struct Breakdown {
  OfferedLoad offered;
  std::vector<LengthBand> by_length;
  Nanos window_width{};
  std::vector<Window> windows;  // With no gap, up to the last that is not empty.
  std::vector<SlowestRequest> slowest;
};

Breakdown break_down(const RunData& run, const Waits& waits);

/// A run, and all that follows from it. Its parts point into `run`, so it stays where it is made.
struct Result {
  explicit Result(RunData data, std::string name = "");
  /// With no breakdown, and a summary that `sum_up` makes.
  Result(RunData data, Summary (*sum_up)(const RunData&))
      : run(std::move(data)), summary(sum_up(run)) {}
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;
  ~Result() = default;

  std::string label;  // What tells it from the others in a report.
  RunData run;
  Summary summary;
  Breakdown breakdown;
};

using Results = std::deque<Result>;

/// The shortest ends of the folders' paths that differ.
std::vector<std::string> labels_of(const std::vector<fs::path>& folders);

/// With `slos` and `gpus`, where given, in place of the runs' own.
Results load_results(const std::vector<fs::path>& folders, const std::vector<Slo>& slos = {},
                     std::optional<uint32_t> gpus = std::nullopt);

}  // namespace replay
