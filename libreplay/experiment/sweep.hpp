#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "experiment/sweep_file.hpp"
#include "results/repeats.hpp"

namespace replay {

/// What one run of a sweep showed, or all the runs at one load.
struct SweepPoint {
  enum class Finding : uint8_t {
    passed,
    failed,
    client_late,
    too_short,
    not_delivered,
    outage,
    work_not_done
  };

  SweepFile::Point place;
  Finding finding = Finding::passed;
  std::string reason;  // Unless it passed.
  std::string cause;   // Sentences on why it had slow requests, if it had.
  bool stopped_early = false;
  /// It passed, but on too few rows to show a growing queue, and no higher load bears it out.
  bool is_unconfirmed = false;
  uint64_t planned_rows = 0;
  OfferedLoad offered;
  /// Its trace has turns with no timestamp, which come as fast as the server replies.
  bool is_paced_by_server = false;
  Summary summary;
  std::vector<std::string> caveats;  // Of a simulated point.
  std::vector<Summary> repeats;  // Of those of its runs that measured the load, if it had several.

  /// Otherwise its figures say nothing of the server at this load.
  [[nodiscard]] bool measures_load() const {
    return finding == Finding::passed || finding == Finding::failed ||
           finding == Finding::too_short;
  }
  /// Its repeats, or else its one run.
  [[nodiscard]] std::span<const Summary> summaries() const {
    return repeats.empty() ? std::span(&summary, 1) : repeats;
  }
  [[nodiscard]] RepeatedFigures figures() const;
};

std::string_view name_of(SweepPoint::Finding finding);

/// Nothing for a run that was interrupted or killed, and so showed nothing.
std::optional<SweepPoint> judge_point(const SweepFile::Point& place, const Result& result);

/// What kept a sweep from showing a higher capacity.
enum class SweepLimit : uint8_t { none, server, client, duration, turns, outage, work };

inline constexpr auto sweep_limit_names = std::to_array<std::string_view>(
    {"none", "server", "client", "duration", "turns", "outage", "work"});

struct Sweep {
  SweepFile file;
  std::vector<SweepPoint> points;  // By load.
  std::optional<RunInfo> setup;    // Of one of them.

  /// What a load of 1 is in terms of the trace's own timestamps.
  double base_speed = 1;

  std::vector<SweepPoint> runs;  // That the points sum up.

  /// It replaces an earlier run in that place.
  void add(const SweepFile::Point& place, const Result& result);
  /// What a request waits for: its first token or, without streaming, its reply.
  [[nodiscard]] Metric wait_metric() const;
  /// The highest load that passed below the lowest that the server failed. Without objectives, a
  /// rate also fails at three times the lightest's p90 of that wait.
  [[nodiscard]] const SweepPoint* knee() const;
  /// The first above the knee, which shows what limits it.
  [[nodiscard]] const SweepPoint* beyond_knee() const;
  [[nodiscard]] SweepLimit limit() const;
  /// The failure that sets the knee, if its neighbours make it look like chance and it has not
  /// been repeated.
  [[nodiscard]] const SweepPoint* doubtful_failure() const;
};

/// With no objective, no concurrency is too much.
bool is_plain_curve(const Sweep& sweep);

/// With the points that are finished.
Sweep load_sweep(const fs::path& folder, std::optional<uint32_t> gpus = std::nullopt);

/// The next load to try in a search that begins at 1: it doubles or halves until one load has
/// passed and one has not, and then bisects until they are within `precision` of each other.
std::optional<double> next_load(std::span<const SweepPoint> points, double precision);

}  // namespace replay
