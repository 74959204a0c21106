#include "report/experiment/kinds_report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "experiment/kind_changes.hpp"
#include "report/mix.hpp"
#include "report/run_page.hpp"

namespace replay {
namespace {

/// A smaller change is not named.
constexpr double notable_change = 0.1;

struct KindTime {
  const char* name;
  Metric metric;
  int rank;

  [[nodiscard]] std::optional<double> of(const Candidate& setup, const std::string& kind) const {
    return kind_figure(*setup.point, kind, [&](const Group& group) {
      return shown_percentile(group.figures, metric, rank);
    });
  }
  /// As a share of the time under `first`.
  [[nodiscard]] std::optional<double> change(const Candidate& first, const Candidate& setup,
                                             const std::string& kind) const {
    const auto before = of(first, kind);
    const auto after = of(setup, kind);
    return before && after ? ratio(*after - *before, *before) : std::nullopt;
  }
};

constexpr auto kind_times = std::to_array<KindTime>({{"TTFT p50", Metric::ttft, 50},
                                                     {"TTFT p90", Metric::ttft, 90},
                                                     {"Stall p90", Metric::longest_stall, 90},
                                                     {"Latency p90", Metric::latency, 90}});

std::string format_change(double change) { return fmt::format("{:+.0f}%", 100 * change); }

Cell kind_time_cell(const KindTime& time, const Candidate& first, const Candidate& setup,
                    const std::string& kind) {
  const std::string value = format_known(time.of(setup, kind));
  const double change = time.change(first, setup, kind).value_or(0);
  if (std::abs(change) < notable_change) return value;
  return {fmt::format("{} ({})", value, format_change(change)),
          change < 0 ? Tone::good : Tone::bad};
}

Grid grid_by_kind(const std::vector<const Candidate*>& setups, const std::set<std::string>& kinds,
                  const std::string& at_load) {
  const Candidate& first = *setups.front();
  Grid grid{
      fmt::format("Kind by kind{}, with times in ms and changes against the first setup", at_load),
      {"Kind"}};
  for (const Label& label : first.sweep->labels) grid.heading.push_back(label.setting);
  grid.text_columns = grid.heading.size();
  for (const KindTime& time : kind_times) grid.heading.emplace_back(time.name);
  grid.heading.emplace_back("Served");
  for (std::string name : kinds) {
    const std::string kind = name;
    for (const Candidate* setup : setups) {
      GridRow& row = grid.rows.emplace_back(GridRow{std::exchange(name, "")});
      for (const Label& label : setup->sweep->labels) row.emplace_back(label.value);
      for (const KindTime& time : kind_times)
        row.push_back(kind_time_cell(time, first, *setup, kind));
      row.emplace_back(format_share(
          kind_figure(*setup->point, kind, [](const Group& group) { return group.served_share; })));
    }
  }
  grid.rows = first_rows(std::move(grid.rows), 100);
  return grid;
}

/// "queue-order=priority helps chat (TTFT p90 -80%); it costs rag (TTFT p90 +12%)".
std::string describe_trade(const Candidate& first, const Candidate& setup,
                           const std::set<std::string>& kinds) {
  std::vector<std::string> gains;
  std::vector<std::string> costs;
  for (const std::string& kind : kinds) {
    const auto change_of = [&](const KindTime& time) {
      return time.change(first, setup, kind).value_or(0);
    };
    const auto [best, worst] = std::ranges::minmax(kind_times, {}, change_of);
    const auto describe = [&](const KindTime& time) {
      return fmt::format("{} ({} {})", kind, time.name, format_change(change_of(time)));
    };
    if (change_of(best) <= -notable_change) gains.push_back(describe(best));
    if (change_of(worst) >= notable_change) costs.push_back(describe(worst));
  }
  Setup changed;
  std::ranges::copy_if(setup.sweep->labels, std::back_inserter(changed), [&](const Label& label) {
    return std::ranges::count(first.sweep->labels, label) == 0;
  });
  std::string text = describe_labels(changed);
  if (setup.workers() != first.workers())
    text += fmt::format(", on {},", count_of(setup.workers().value_or(0), "worker"));
  text += " helps " + (gains.empty() ? "no kind" : join(gains, ", "));
  return costs.empty() ? text : text + "; it costs " + join(costs, ", ");
}

}  // namespace

std::string describe_labels(const Setup& labels) {
  std::vector<std::string> parts;
  parts.reserve(labels.size());
  for (const auto& [setting, value] : labels) parts.push_back(fmt::format("{}={}", setting, value));
  return join(parts, " and ");
}

void add_kind_comparison(const Ranking& ranking, const std::string& at_load, Section& section) {
  constexpr size_t most_setups = 12;
  if (ranking.leaves_out_kinds())
    return section.add(
        interference_grid(measured_interference(ranking), "by leaving each kind out" + at_load));
  const std::vector<const Candidate*> setups = compared_setups(ranking);
  std::set<std::string> kinds;
  for (const Candidate* setup : setups) {
    for (const Group& kind : setup->point->summary.kinds) kinds.insert(kind.name);
  }
  if (setups.size() < 2 || kinds.size() < 2 || !setups.front()->point->info.has_times()) return;
  // A terminal gets it if the sweep is about kinds, and not merely of a trace that has some.
  const bool is_asked = std::ranges::any_of(setups, [](const Candidate* setup) {
    return contains(setup->point->info.command, " --for ");
  });
  const bool is_small = setups.size() <= most_setups && kinds.size() <= most_setups;
  section.add(grid_by_kind(setups, kinds, at_load),
              is_asked && is_small ? Shown::everywhere : Shown::in_files);
  if (!is_small) return;
  Bullets trades{"Against " + describe_labels(setups.front()->sweep->labels)};
  for (const Candidate* setup : std::span(setups).subspan(1))
    trades.items.push_back(describe_trade(*setups.front(), *setup, kinds));
  section.add(std::move(trades));
}

std::string describe_largest_gain(const Ranking& ranking, const std::string& at_load) {
  const std::vector<Interference> pairs = measured_interference(ranking);
  if (pairs.empty()) return "No two runs have TTFTs to compare.";
  const Interference& top = pairs.front();
  if (top.largest_share() < notable_change)
    return "Leaving out a kind makes no other kind faster by a tenth or more.";
  return fmt::format("Without {}{}, the mean TTFT of {} changes by {}, and its decode time by {}.",
                     top.by, at_load, top.kind, format_change(-top.ttft_share),
                     format_change(-top.decode_share));
}

}  // namespace replay
