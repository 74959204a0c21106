#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "math/distribution.hpp"
#include "record/record.hpp"
#include "record/run_info.hpp"
#include "scrape/history.hpp"

namespace replay {

struct Span {
  Nanos from{};
  Nanos to{};

  [[nodiscard]] Nanos length() const { return to - from; }
  [[nodiscard]] std::optional<double> per_second(std::optional<double> amount) const {
    return amount ? ratio(*amount, to_seconds(length())) : std::nullopt;
  }
};

/// Some of a run's records, in order of their starts.
using Records = std::span<const Record* const>;

/// One server's pace of decoding in half a second: the gaps between chunks that ended in it.
struct DecodeInterval {
  static constexpr Nanos length = 500ms;

  uint64_t gaps = 0;
  Nanos sum{};

  [[nodiscard]] double mean_gap_ms() const { return to_ms(sum) / static_cast<double>(gaps); }
  /// About how many requests were decoding.
  [[nodiscard]] double streams() const { return to_ms(sum) / to_ms(length); }
};

/// A bounded sample of the gaps between chunks, spread evenly over replies and within each.
class GapSamples {
 public:
  struct Gap {
    const Record* record = nullptr;
    Span time;
  };

  /// `record` stays where it is.
  void add(const Record& record, std::span<const Nanos> chunks);
  [[nodiscard]] const std::vector<Gap>& all() const { return gaps_; }

 private:
  std::vector<Gap> gaps_;
  uint64_t offered_ = 0;
  uint64_t stride_ = 1;
};

/// For each check that a run's data cannot decide, the reason. It is empty for the others.
struct Unjudged {
  std::string silence;  // For both coverage and stall.
  std::string errors;
  std::string lateness;
  std::string completion;
};

/// A run folder in memory. Every result is a function of this, and so of the folder's files.
/// Its size grows with the requests, not with their tokens.
struct RunData {
  RunInfo info;
  /// For Source::other_tool, its name, such as "AIPerf 0.6.0". `info` then has only what its files
  /// say.
  std::string tool;
  std::optional<RunEnd> end;  // Absent if the run was killed, or is still going.
  /// The rows that the run is judged on: those that became due.
  Selection selected;
  std::vector<CurvePoint> capacity_curve;
  uint64_t curve_tokens = 0;  // The prompt tokens that `capacity_curve` covers.
  Unjudged unjudged;
  bool last_line_cut = false;
  std::optional<fs::path> newer_shard;  // One that was run again after this folder was merged.
  std::vector<History> scrapes;         // One for each of `info.server.metrics.sources`.
  bool scrapes_are_totals = false;      // Only each counter's increase, with no series over time.

  std::deque<Record> storage;  // Without their chunks, which the next four sum up.
  GapSamples gap_samples;
  DurationPool chunk_gaps;
  /// By server, and by Unix time divided by the length of an interval.
  std::map<std::pair<uint32_t, int64_t>, DecodeInterval> decode_intervals;
  /// For each request, the stretches in which signals came at most --stall apart.
  std::vector<Span> signals;
  /// For each request that did not succeed, the time from its last token, or its start, to its end.
  std::vector<Span> dead_waits;

  std::vector<const Record*> records;  // By start.
  Span warmup;                         // From its first request to the end of its last.
  bool cache_reported = false;  // The replies' counts of cached tokens are there, and are believed.

  uint64_t replies_with_itl = 0;
  uint64_t replies_lacking_itl = 0;  // In a run that streams.
  uint64_t short_replies_lacking_itl = 0;

  /// Returns the record's chunks, which it does not keep.
  std::vector<Nanos> add(Record record);
  void add_warmup(Span request);
  /// Call it after the last `add`.
  void index();

  /// For requests that had no schedule of ours: takes the start and the rows from the records.
  void infer_plan();

  /// From when the first row was due until the run ended.
  [[nodiscard]] Span window() const;
  /// The part of the run that its figures are of: all of it, or from AgentX's --measurement-start.
  [[nodiscard]] Span measured_window() const;
  [[nodiscard]] Records measured_records() const { return measured_among(records); }
  [[nodiscard]] Records measured_among(Records by_start) const;
  [[nodiscard]] bool is_measured(const Record& record) const {
    const auto lead = info.aiperf.measurement_start;
    return !lead || record.start >= info.start + *lead;
  }
  /// `window`, but absent for a simulation that gives only cache figures, whose times mean nothing.
  [[nodiscard]] std::optional<Span> timed_window() const;
  /// More than a stray reply lacks its ITL, so those that have one do not speak for the run.
  [[nodiscard]] bool itl_is_in_doubt() const {
    return replies_lacking_itl > std::max<uint64_t>(replies_with_itl / 100, 2) ||
           replies_lacking_itl > replies_with_itl ||
           (replies_with_itl == 0 && short_replies_lacking_itl > 2);
  }

  /// The URLs or the simulated workers, which a record's `url_index` counts. Of two workers, a
  /// record has the one that prefilled it.
  [[nodiscard]] size_t server_count() const;
  /// Its URL, or "worker 3".
  [[nodiscard]] std::string server_name(uint32_t index) const;

  /// Whether no router chose among all servers: some kind has a URL or a pool of its own, or some
  /// of them are decode workers.
  [[nodiscard]] bool divides_servers() const;
  /// Whether prefill and decode had workers of their own, as far as the run shows.
  [[nodiscard]] bool is_disaggregated() const;

  [[nodiscard]] bool is_from_other_tool() const { return info.source == Source::other_tool; }
  [[nodiscard]] bool is_recording() const { return info.source == Source::recording; }
  /// Whether our own client sent the requests, so that `info` describes their load.
  [[nodiscard]] bool is_replay() const { return !is_from_other_tool() && !is_recording(); }
  /// Whether the request asked for a stream. In a recording, each client decides that.
  [[nodiscard]] bool streams(const Record& record) const {
    return is_recording() ? record.metrics[Metric::ttft].has_value() : info.load.body.stream;
  }
};

/// "replay 0.2.0" or "AIPerf 0.6.0".
std::string client_of(const RunData& run);

/// Reads one of our folders or one of AIPerf's. Throws an Error if it is neither, or is damaged.
/// `end` stands in for the folder's end.json, and `with_records`, to which they have all been
/// added, for its records.
RunData load_run(const fs::path& folder, const std::optional<RunEnd>& end = std::nullopt,
                 std::optional<RunData> with_records = std::nullopt);

}  // namespace replay
