#include "experiment/kind_changes.hpp"

#include <algorithm>

namespace replay {
namespace {

std::optional<double> mean_time(const SweepPoint& point, const std::string& kind, Metric metric) {
  return kind_figure(point, kind, [&](const Group& group) {
    const auto times = group.figures.distribution(naming(metric));
    return times ? std::optional(times->mean) : std::nullopt;
  });
}

}  // namespace

std::optional<Estimate> estimate_at(
    const SweepPoint& point, const std::string& kind,
    const std::function<std::optional<double>(const Summary&, const Group&)>& value_of) {
  std::vector<double> values;
  for (const Summary& summary : point.summaries()) {
    const Groups& shown = summary.leading();
    const auto group = std::ranges::find(shown.kinds, kind, &Group::name);
    if (!kind.empty() && group == shown.kinds.end()) continue;
    if (const auto value = value_of(summary, kind.empty() ? shown.overall : *group))
      values.push_back(*value);
  }
  return estimate_mean(values, repeat_confidence);
}

std::optional<double> kind_figure(
    const SweepPoint& point, const std::string& kind,
    const std::function<std::optional<double>(const Group&)>& figure_of) {
  // A run whose rows all have no kind has no groups.
  const bool is_all = kind == kind_label("") && point.summary.leading().kinds.empty();
  const auto estimate =
      estimate_at(point, is_all ? "" : kind,
                  [&](const Summary& /*summary*/, const Group& group) { return figure_of(group); });
  return estimate ? std::optional(estimate->mean) : std::nullopt;
}

std::vector<const Candidate*> compared_setups(const Ranking& ranking) {
  std::vector<const Candidate*> setups;
  for (const Candidate& candidate : ranking.candidates) {
    // Turns that waited for slow replies say nothing of capacity, but their times are real.
    const SweepPoint& point = *candidate.point;
    if (candidate.load == *ranking.loads.rbegin() &&
        (point.measures_load() || point.finding == PointFinding::not_delivered))
      setups.push_back(&candidate);
  }
  std::ranges::sort(setups, {}, &Candidate::sweep);
  return setups;
}

std::vector<Interference> measured_interference(const Ranking& ranking) {
  const std::vector<const Candidate*> setups = compared_setups(ranking);
  const auto left_out = [](const Candidate* setup) { return setup->sweep->labels.front().value; };
  const auto found = std::ranges::find(setups, nothing_left_out, left_out);
  if (found == setups.end()) return {};
  const SweepPoint& whole = *(*found)->point;
  std::vector<Interference> pairs;
  for (const Candidate* setup : setups) {
    for (const Group& group : whole.summary.kinds) {
      const auto gain = [&](Metric metric) -> std::optional<double> {
        const auto with = mean_time(whole, group.name, metric);
        const auto without = mean_time(*setup->point, group.name, metric);
        return with && without ? std::optional(*with - *without) : std::nullopt;
      };
      const auto ttft_gain = gain(Metric::ttft);
      if (setup == *found || !ttft_gain) continue;
      const double ttft = mean_time(whole, group.name, Metric::ttft).value_or(0);
      const double decode = mean_time(whole, group.name, Metric::latency).value_or(0) - ttft;
      const double decode_gain = gain(Metric::latency).value_or(0) - *ttft_gain;
      pairs.push_back({group.name, left_out(setup), *ttft_gain, decode_gain,
                       ratio(*ttft_gain, ttft).value_or(0),
                       ratio(decode_gain, decode).value_or(0)});
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), &Interference::largest_share);
  return pairs;
}

}  // namespace replay
