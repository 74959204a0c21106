#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace replay {

/// What raises the load from one point of a sweep to the next.
enum class LoadAxis : uint8_t { speed, copies, traces, concurrency, lanes };

constexpr bool counts_users(LoadAxis axis) { return axis >= LoadAxis::concurrency; }

inline constexpr auto load_axis_names =
    std::to_array<std::string_view>({"speed", "copies", "traces", "concurrency", "lanes"});

/// The capacities of a model whose steps are slower, and faster, by `step_time_error`.
struct CapacityBand {
  double low = 0;  // 0 if no load passed.
  double high = 0;
  double step_time_error = 0;
};

/// sweep.json: what a sweep is of, and which run folders are its points.
struct SweepFile {
  struct Point {
    std::string folder;     // Inside the sweep's.
    double load = 1;        // A factor, a concurrency or, for a list of traces, requests a second.
    bool repeated = false;  // It was run again, as its failure was out of line.
    uint32_t run = 0;       // Under --repeats, its number from 1. It is then inside `folder`.

    [[nodiscard]] bool is_same_run(const Point& other) const {
      return folder == other.folder && run == other.run;
    }
    [[nodiscard]] fs::path path() const;
  };

  std::string identity;  // A sweep with another cannot go on in this one's folder.
  std::string trace;
  LoadAxis axis = LoadAxis::speed;
  std::vector<Point> points;
  std::optional<CapacityBand> band;
  bool interrupted = false;  // And not resumed to its end since.
};

void write_sweep_file(const fs::path& folder, const SweepFile& sweep);
/// Throws an Error that names the file and the field.
SweepFile read_sweep_file(const fs::path& folder);

}  // namespace replay
