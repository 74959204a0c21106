#pragma once

// Where a run stands in its experiment.

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.hpp"
#include "base/files.hpp"
#include "base/units.hpp"

namespace replay {

/// What raises the load from one point to the next.
BOOST_DEFINE_FIXED_ENUM_CLASS(LoadAxis, uint8_t, speed, copies, rate, traces, concurrency, lanes)

constexpr bool counts_users(LoadAxis axis) { return axis >= LoadAxis::concurrency; }

/// The value that an axis gives to a setting.
struct Label {
  std::string setting;  // Its flag, without the dashes.
  std::string value;    // With no secret in it.

  auto operator<=>(const Label&) const = default;
};

/// The label of --without-each-kind, and its value for the whole mix.
inline constexpr std::string_view left_out_label = "without";
inline constexpr std::string_view nothing_left_out = "(nothing)";

/// One value on each axis but the load's.
using Setup = std::vector<Label>;

bool has_same_axes(const Setup& first, const Setup& second);

struct Place {
  std::string folder;  // Of the point, inside the experiment's.
  double load = 1;     // A factor, a concurrency or, for a rate or traces, requests a second.
  Setup labels;
  uint32_t run = 0;               // If the point has several runs, the number of this one, from 1.
  std::string run_folder;         // Only if the run's is not the usual one.
  bool repeated = false;          // It was run again, as its failure was out of line.
  std::optional<Nanos> duration;  // If it was lengthened, as a shorter run could not tell.
  /// For a simulated setup that passed: whether it also does with slower steps.
  std::optional<bool> holds_when_slower;

  [[nodiscard]] bool is_same_run(const Place& other) const {
    return folder == other.folder && run == other.run;
  }
  /// The run's folder, inside the experiment's.
  [[nodiscard]] fs::path path() const;
};

/// In a folder such as point-2x, point-c8 or point-1x_workers-2. `load_name` takes the place of the
/// "2x".
Place place_at(LoadAxis axis, double load, const Setup& labels = {}, std::string load_name = "");

}  // namespace replay
