#include "compare/model_error.hpp"

#include <algorithm>

#include "calibrate/shown.hpp"
#include "compare/differences.hpp"

namespace replay {

bool is_model_of_other(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return false;
  const RunData& measured = a.info.simulation ? b : a;
  if (!measured.is_from_other_tool() && !differences_in_load(a.info, b.info).empty()) return false;
  const serving::Overrides simulated = shown_settings(a.info.simulation ? a : b);
  serving::Overrides shown = shown_settings(measured);
  return std::ranges::all_of(
      std::array{"engine", "workers", "kv_tokens", "page_size"},
      [&](const char* key) { return !shown.contains(key) || shown[key] == simulated.at(key); });
}

std::optional<double> model_error(const Change& change, bool a_is_simulated) {
  if (!change.a || !change.b) return std::nullopt;
  const double measured = a_is_simulated ? *change.b : *change.a;
  const double excess = (a_is_simulated ? *change.a : *change.b) - measured;
  return change.measure.is_share() ? excess : ratio(excess, measured);
}

}  // namespace replay
