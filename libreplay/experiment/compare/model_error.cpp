#include "experiment/compare/model_error.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "experiment/compare/differences.hpp"
#include "results/server/tested.hpp"

namespace replay {

namespace {

/// As far as both show it.
bool have_same_deployment(const RunData& a, const RunData& b) {
  const serving::Overrides in_b = shown_settings(b);
  return std::ranges::all_of(shown_settings(a), [&](const auto& setting) {
    const auto other = in_b.find(setting.first);
    // Of a real run, these two are only inferred.
    return setting.first == "router" || setting.first == "admission" || other == in_b.end() ||
           other->second == setting.second;
  });
}

}  // namespace

bool is_model_of_other(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return false;
  const RunData& measured = a.info.simulation ? b : a;
  return measured.info.source != Source::stub && have_same_deployment(a, b) &&
         (measured.is_from_other_tool() || differences_in_load(a.info, b.info).empty());
}

std::vector<std::string> warnings_of_simulations(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return {};
  std::vector<std::string> warnings;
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
