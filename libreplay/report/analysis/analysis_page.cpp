#include <fmt/format.h>

#include "report/analysis/analysis_report.hpp"
#include "report/run_page.hpp"
#include "report/trace_report.hpp"
#include "schedule/selection.hpp"

namespace replay {
namespace {

Tiles analysis_tiles(const Analysis& analysis) {
  const Traffic& total = analysis.total;
  Tiles tiles{{"Ideal hit rate", format_share(total.share(total.ideal)), ""}};
  if (!analysis.tiers.empty())
    tiles.push_back({"In these tiers", format_share(total.share(total.hits)), ""});
  tiles.push_back({"All prefixes", format_tokens(analysis.working_set.distinct), "tokens"});
  for (const auto& [percent, tokens] : analysis.capacities) {
    if (percent == 100) continue;
    const auto gigabytes = analysis.gigabytes(tokens);
    tiles.push_back({fmt::format("For {}% of the ideal", percent),
                     gigabytes ? format_number(*gigabytes) : format_tokens(tokens),
                     gigabytes ? "GB" : "tokens"});
  }
  return tiles;
}

/// Each tier stands where it and those before it end.
std::vector<Mark> capacity_marks(const Analysis& analysis) {
  const auto size = [&](uint64_t tokens) {
    const auto gigabytes = analysis.gigabytes(tokens);
    return gigabytes ? format_plain(*gigabytes, 3) + " GB" : format_tokens(tokens);
  };
  std::vector<Mark> marks;
  for (size_t place = 0; place < analysis.tiers.size(); ++place) {
    const TierCounts& tier = analysis.tiers[place];
    const bool adds = place > 0 && !analysis.options.cache.inclusive;
    marks.push_back({static_cast<double>(analysis.reach_of(place)),
                     fmt::format("{}{} {}", adds ? "+ " : "", printable(tier.name, 12),
                                 size(tier.capacity_tokens))});
  }
  if (const auto& best = analysis.recommended)
    marks.push_back({static_cast<double>(best->capacity), "recommended " + size(best->capacity)});
  return marks;
}

Chart analysis_curves(const Analysis& analysis) {
  const Traffic& total = analysis.total;
  Chart chart{"Hit rate against capacity", "%", Axis::tokens, "capacity of one tier, in tokens"};
  chart.y_marks = {{in_percent(total.share(total.ideal)).value_or(0),
                    "unlimited: " + format_share(total.share(total.ideal))}};
  chart.x_marks = capacity_marks(analysis);
  if (analysis.policies.empty()) chart.add(curve_line("lru", analysis.curve, total.input_tokens));
  for (const PolicyResult& result : analysis.policies) {
    Line line = curve_line(std::string(name_of(result.policy)), result.curve, total.input_tokens);
    if (analysis.options.cache.pin_tokens > 0) line.name += ", on top of the pinned tier";
    line.colour = chart.lines.size();
    chart.add(std::move(line));
  }
  return chart;
}

Chart gigabyte_curve(const Analysis& analysis) {
  Chart chart{"Hit rate against memory", "%", Axis::number, "GB of one LRU tier"};
  const auto bytes = analysis.options.kv_bytes_per_token;
  if (!bytes) return chart;
  Line line = curve_line("lru", analysis.curve, analysis.total.input_tokens);
  if (const auto enough = analysis.capacities.find(90); enough != analysis.capacities.end()) {
    std::erase_if(line.points, [&](const Point& point) {
      return point.x > 5 * static_cast<double>(enough->second);
    });
  }
  if (line.points.empty()) return chart;
  chart.x_marks = capacity_marks(analysis);
  // A tier that is far larger would squeeze the curve into the corner.
  std::erase_if(chart.x_marks,
                [&](const Mark& mark) { return mark.at > 2 * line.points.back().x; });
  for (Mark& mark : chart.x_marks) mark.at *= static_cast<double>(*bytes) / 1e9;
  for (Point& point : line.points) point.x *= static_cast<double>(*bytes) / 1e9;
  chart.add(std::move(line));
  return chart;
}

Grid analysis_leads(const Analysis& analysis) {
  Grid grid{.caption = "Where each policy has more hits, by capacity in tokens",
            .heading = {"Policies", "Winner", "From", "To", "Largest lead", "At"},
            .text_columns = 2};
  for (const PolicyResult& result : analysis.policies) {
    for (const Lead& lead : result.leads) {
      grid.rows.push_back({fmt::format("{} and lru", name_of(result.policy)),
                           std::string(name_of(lead.winner)), format_tokens(lead.from),
                           format_tokens(lead.to), fmt::format("{:.2f} points", 100 * lead.most),
                           format_tokens(lead.most_at)});
    }
  }
  return grid;
}

Charts analysis_over_time(const Analysis& analysis) {
  const auto plot = [&](Chart& chart, std::string name, const auto& value_of) {
    Line line{std::move(name), {}, chart.lines.size()};
    for (const TrafficWindow& window : analysis.windows)
      line.points.push_back({to_seconds(window.start), value_of(window)});
    chart.x_label = "time into the trace";
    chart.add(std::move(line));
  };
  const auto rate = [](uint64_t count, const TrafficWindow& window) {
    return ratio(static_cast<double>(count), to_seconds(window.length));
  };
  Chart requests{"Requests", "req/s"};
  Chart tokens{"Prompt tokens", "tok/s"};
  Chart hits{"Hits", "%"};
  Chart evicted{"Evicted", "tok/s"};
  plot(requests, "due",
       [&](const TrafficWindow& window) { return rate(window.traffic.rows, window); });
  plot(tokens, "due",
       [&](const TrafficWindow& window) { return rate(window.traffic.input_tokens, window); });
  plot(hits, "ideal", [](const TrafficWindow& window) {
    return in_percent(window.traffic.share(window.traffic.ideal));
  });
  for (size_t i = 0; i < analysis.tiers.size(); ++i) {
    const std::string& name = analysis.tiers[i].name;
    plot(hits, name, [&](const TrafficWindow& window) {
      return in_percent(window.traffic.share(window.tiers[i].hit_tokens));
    });
    if (name == pin_tier_name) continue;
    plot(evicted, name,
         [&](const TrafficWindow& window) { return rate(window.tiers[i].evicted_tokens, window); });
    if (!evicted.lines.empty()) evicted.lines.back().colour = i + 1;
  }
  return {requests, tokens, hits, evicted};
}

Section analysis_tiers(const Analysis& analysis) {
  const CacheOptions& cache = analysis.options.cache;
  Grid grid{fmt::format("In tokens, under {}, {}", name_of(cache.policy),
                        cache.inclusive ? "inclusive" : "exclusive"),
            {"Tier", "Capacity", "Hits", "Hit rate", "Evicted"}};
  for (const TierCounts& tier : analysis.tiers) {
    grid.rows.push_back({tier.name, describe_capacity(analysis, tier.capacity_tokens),
                         format_count(tier.hit_tokens),
                         format_share(analysis.total.share(tier.hit_tokens)),
                         format_count(tier.evicted_tokens)});
  }
  Section section{"Tiers"};
  section.add(std::move(grid));
  return section;
}

Section analysis_kinds(const Analysis& analysis) {
  std::vector<GridRow> rows;
  rows.reserve(analysis.kinds.size());
  for (const auto& [kind, traffic] : analysis.kinds) {
    rows.push_back({kind, format_count(traffic.rows), format_count(traffic.input_tokens),
                    format_share(traffic.share(traffic.ideal)),
                    analysis.tiers.empty() ? "n/a" : format_share(traffic.share(traffic.hits))});
  }
  Section section{"By kind"};
  section.add(Grid{
      "", {"Kind", "Rows", "Prompt tokens", "Ideal", "In the tiers"}, first_rows(std::move(rows))});
  return section;
}

}  // namespace

Page analysis_page(const LoadedTrace& loaded, const Analysis& analysis) {
  Section capacity{"", {Prose{describe_answer(analysis)}}};
  capacity.add(Charts{analysis_curves(analysis), gigabyte_curve(analysis)});
  capacity.parts.emplace_back(analysis_tiles(analysis));
  capacity.add(analysis_leads(analysis));
  Section time{"Over time"};
  time.add(analysis_over_time(analysis));
  const Grid facts{.rows = {{"sha256", describe_pin(loaded.identity)},
                            {"Block size", describe_block_size(loaded)},
                            {"Order", describe_order(analysis)}},
                   .text_columns = 2};
  return {"What a cache could do with " + loaded.identity.name,
          describe_load(analysis.selected),
          {capacity,
           analysis_tiers(analysis),
           analysis_kinds(analysis),
           time,
           {"What was analysed", {facts}, true}}};
}

}  // namespace replay
