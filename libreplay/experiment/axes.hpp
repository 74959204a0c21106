#pragma once

// From a base spec and its axes to an Experiment.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "experiment/experiment.hpp"

namespace replay {

/// A setting, and the values that it takes in turn.
struct SettingAxis {
  std::string flag;
  std::vector<std::string> values;  // For --workers they are Layouts, and none stands for any.
  std::string subject;  // Under --for: "KIND:NAME", or `left_out_label` if the values are kinds.

  /// What labels and folders call it.
  [[nodiscard]] std::string name() const;
  /// A switch has the values on and off. Throws an Error that names the flag.
  void apply(RunSpec& spec, const std::string& value) const;
  /// The value in this place or, if that may hold a secret, "#", its number and a checksum.
  [[nodiscard]] std::string label_of(size_t place) const;
};

/// "[KIND:]NAME=A,B,...", as --vary takes it. Throws an Error for a setting that cannot be varied.
SettingAxis parse_axis(std::string_view text);

struct SweepOptions {
  RunSpec base;
  std::vector<SettingAxis> axes;
  // The ways to raise the load, of which one may be used.
  std::vector<std::string> traces;
  std::vector<double> loads;
  std::vector<uint32_t> concurrencies;
  std::vector<uint32_t> lanes;
  bool find_max = false;

  bool without_each_kind = false;
  std::optional<bool> by_copies;
  std::optional<double> precision;
  std::optional<uint32_t> max_points;
  uint32_t repeats = 1;
  std::optional<Nanos> cooldown;
  std::optional<double> gpu_price;

  /// Null if the flag is no axis.
  [[nodiscard]] const SettingAxis* axis_of(std::string_view flag) const;
  /// Whether its setups are both with and without prefill and decode pools.
  [[nodiscard]] bool has_both_layouts() const;
};

// These throw an Error for options that do not go together.

/// Each combination of the axes' values at each load or, where the question is what they cost, a
/// search for the cheapest.
Experiment plan_sweep(SweepOptions options);
/// One run several times, with fresh prompts.
Experiment plan_repeats(const RunSpec& base, uint32_t repeats);

}  // namespace replay
