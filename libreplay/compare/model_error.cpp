#include "compare/model_error.hpp"

#include <fmt/format.h>

#include "calibrate/shown.hpp"
#include "compare/differences.hpp"

namespace replay {

namespace {

std::vector<std::string> differences_in_deployment(const RunData& a, const RunData& b) {
  const serving::Overrides in_b = shown_settings(b);
  const bool both_simulated = a.info.simulation && b.info.simulation;
  std::vector<std::string> differences;
  for (const auto& [key, value] : shown_settings(a)) {
    const auto other = in_b.find(key);
    // Of a real run, these two are only inferred.
    const bool is_known = both_simulated || (key != "router" && key != "admission");
    if (is_known && other != in_b.end() && other->second != value)
      differences.push_back(fmt::format("{} differs: {} in A, {} in B", key, value, other->second));
  }
  return differences;
}

}  // namespace

bool is_model_of_other(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return false;
  const RunData& measured = a.info.simulation ? b : a;
  return measured.info.source != Source::stub && differences_in_deployment(a, b).empty() &&
         (measured.is_from_other_tool() || differences_in_load(a.info, b.info).empty());
}

std::vector<std::string> warnings_of_simulations(const RunData& a, const RunData& b) {
  if (!a.info.simulation && !b.info.simulation) return {};
  std::vector<std::string> warnings = differences_in_deployment(a, b);
  if (a.info.simulation && b.info.simulation) return warnings;
  const RunData& measured = a.info.simulation ? b : a;
  const char* name = a.info.simulation ? "B" : "A";
  if (measured.info.source == Source::stub) {
    warnings.push_back(
        fmt::format("{} ran against the stub, so neither run measured a real server", name));
  } else if (!is_model_of_other(a, b)) {
    warnings.emplace_back(
        "each change includes the model's own error; for the effect of the settings alone, compare "
        "two simulations");
  } else if (!shown_settings(measured).contains("kv_tokens")) {
    warnings.push_back(fmt::format(
        "{} does not show its deployment; check that it is the one that was simulated", name));
  }
  return warnings;
}

std::optional<double> model_error(const Change& change, bool a_is_simulated) {
  if (!change.a || !change.b) return std::nullopt;
  const double measured = a_is_simulated ? *change.b : *change.a;
  const double excess = (a_is_simulated ? *change.a : *change.b) - measured;
  return change.measure.is_share() ? excess : ratio(excess, measured);
}

}  // namespace replay
