#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/metric.hpp"

namespace replay {

/// A limit on one metric of each request: an upper one, or for a throughput a lower one.
struct Slo {
  std::optional<std::string> kind;  // With none, it is for every row.
  std::vector<std::string> except_kinds;
  Metric metric = Metric::ttft_from_due;
  std::optional<double> rank;  // A percentile that must meet it for the run to be valid.
  double limit = 0;
  bool needs_value = false;  // As in AIPerf: a reply without the metric misses the limit.

  [[nodiscard]] bool is_lower_limit() const { return naming(metric).unit.ends_with("/user"); }
  /// "chat: TTFT p99".
  [[nodiscard]] std::string subject() const;
  /// "at most 500 ms".
  [[nodiscard]] std::string bound() const;
  bool operator==(const Slo&) const = default;
};

/// "[KIND:]METRIC[:pNN]=VALUE", taken apart. METRIC is in lower case.
struct Objective {
  std::optional<std::string> kind;
  std::string metric;
  std::optional<double> rank;
  std::string value;
};

/// Throws an Error that shows `form` and `example`.
Objective split_objective(std::string_view text, std::string_view form, std::string_view example);

/// "[KIND:]METRIC[:pNN]=MS", where METRIC is ttft, itl, e2e or stall.
Slo parse_slo(std::string_view text);

/// AIPerf's "time_to_first_token" and a limit in that metric's unit.
Slo goodput_slo(std::string_view tag, double limit);

}  // namespace replay
