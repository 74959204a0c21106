#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/analysis/analysis_report.hpp"
#include "report/run_page.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

/// Which order of the requests the analysis took.
std::string describe_order(const Analysis& analysis) {
  const Pacing& pacing = analysis.options.pacing;
  std::string text = pacing.rate ? "as the conversations arrive" : "by the timestamps";
  if (pacing.lanes) {
    text = fmt::format(
        "assumed: {} with their warm-up, in which every request takes its recorded time",
        count_of(pacing.slots(), "lane"));
  } else if (pacing.is_closed_loop()) {
    text = fmt::format(
        "assumed: a closed loop of {} (--concurrency), in which every request takes 1 s",
        count_of(pacing.concurrency.value_or(1), "conversation"));
  } else if (!analysis.order_is_certain) {
    text =
        fmt::format("assumed: {}, with each turn as early as an instant server would allow", text);
  }
  if (pacing.seed) text += fmt::format(", with --schedule-seed {}", *pacing.seed);
  return text;
}

/// "3M" or, where the bytes of a token are known, "3M (442 GB)". `unit` follows the tokens.
std::string describe_capacity(const Analysis& analysis, uint64_t tokens, const char* unit = "") {
  const auto gigabytes = analysis.gigabytes(tokens);
  return format_tokens(tokens) + unit +
         (gigabytes ? fmt::format(" ({} GB)", format_number(*gigabytes)) : "");
}

std::string share_of_total(const Analysis& analysis, uint64_t tokens) {
  return format_share(analysis.total.share(tokens));
}

Cell bar_cell(double share) {
  Cell cell("");
  cell.bar = share;
  return cell;
}

/// What a cache could save, which size to choose, and how the given tiers compare.
std::string describe_answer(const Analysis& analysis) {
  const Traffic& total = analysis.total;
  if (!analysis.recommended)
    return "No prompt of this trace shares a prefix with an earlier one, so a cache cannot help.";
  std::string text = fmt::format(
      "An unlimited cache would serve {} of the prompt tokens. The recommended size is {}, which "
      "serves {}: at least nine tenths of that.",
      format_share(total.share(total.ideal)),
      describe_capacity(analysis, analysis.recommended->capacity, " tokens"),
      format_share(total.share(analysis.recommended->hits)));
  if (!analysis.tiers.empty()) {
    text += fmt::format(
        " Your tiers hold {} and serve {}.",
        describe_capacity(analysis, analysis.reach_of(analysis.tiers.size() - 1), " tokens"),
        format_share(total.share(total.hits)));
  }
  return text + " Running requests need room on top of these sizes.";
}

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

Charts analysis_over_time(const Analysis& analysis) {
  const auto plot = [&](Chart& chart, std::string name, const auto& value_of) {
    Line line{std::move(name), {}, chart.lines.size()};
    for (const TrafficWindow& window : analysis.windows)
      line.points.push_back({to_seconds(window.start), value_of(window)});
    chart.x_label = "time into the trace";
    chart.add(std::move(line));
  };
  Chart requests{"Requests", "req/s"};
  Chart tokens{"Prompt tokens", "tok/s"};
  Chart hits{"Hits", "%"};
  Chart evicted{"Evicted", "tok/s"};
  plot(requests, "due",
       [&](const TrafficWindow& window) { return window.per_second(window.traffic.rows); });
  plot(tokens, "due",
       [&](const TrafficWindow& window) { return window.per_second(window.traffic.input_tokens); });
  plot(hits, "ideal", [](const TrafficWindow& window) {
    return in_percent(window.traffic.share(window.traffic.ideal));
  });
  for (size_t i = 0; i < analysis.tiers.size(); ++i) {
    const std::string& name = analysis.tiers[i].name;
    plot(hits, name, [&](const TrafficWindow& window) {
      return in_percent(window.traffic.share(window.tiers[i].hit_tokens));
    });
    if (name == pin_tier_name) continue;
    plot(evicted, name, [&](const TrafficWindow& window) {
      return window.per_second(window.tiers[i].evicted_tokens);
    });
    if (!evicted.lines.empty()) evicted.lines.back().colour = i + 1;
  }
  return {requests, tokens, hits, evicted};
}

Grid analysis_facts(const LoadedTrace& loaded, const Analysis& analysis) {
  const auto size = [&](uint64_t tokens) { return describe_capacity(analysis, tokens); };
  const Traffic& total = analysis.total;
  const WorkingSet& set = analysis.working_set;
  Grid grid{
      .rows = {{"Rows", describe_load(analysis.selected)},
               {"Order", describe_order(analysis)},
               {"Block size", describe_block_size(loaded)},
               {"Ideal", fmt::format("{} of the prompt tokens could hit: {} of {}",
                                     share_of_total(analysis, total.ideal),
                                     format_count(total.ideal), format_count(total.input_tokens))},
               {"Working set",
                fmt::format("{} distinct, {} reused, at most {} awaiting reuse at one time",
                            size(set.distinct), size(set.reused), size(set.peak_live))}},
      .text_columns = 2};
  if (const auto& waits = analysis.reuse_wait_ms) {
    const auto wait = [&](int rank) { return format_ms(waits->percentile(rank)); };
    grid.rows.push_back({"Reuse after", fmt::format("{} at p50, {} at p90, {} at p99", wait(50),
                                                    wait(90), wait(99))});
  }
  std::vector<std::string> reaches;
  reaches.reserve(analysis.capacities.size());
  for (const auto& [percent, tokens] : analysis.capacities)
    reaches.push_back(fmt::format("{} for {}%", size(tokens), percent));
  if (!reaches.empty()) grid.rows.push_back({"LRU needs", join(reaches, ", ") + " of the ideal"});
  return grid;
}

Grid tiers_grid(const Analysis& analysis) {
  if (analysis.tiers.empty()) return {};
  const CacheOptions& cache = analysis.options.cache;
  Grid grid{fmt::format("Tiers, in tokens, under {}; {}", name_of(cache.policy),
                        cache.inclusive ? "inclusive: each gets a copy of every block"
                                        : "exclusive: what one evicts falls into the next"),
            {"Tier", "Capacity", "Hits", "Hit rate", "Evicted"}};
  for (const TierCounts& tier : analysis.tiers) {
    grid.rows.push_back({tier.name, describe_capacity(analysis, tier.capacity_tokens),
                         format_count(tier.hit_tokens), share_of_total(analysis, tier.hit_tokens),
                         format_count(tier.evicted_tokens)});
  }
  grid.rows.push_back({"total", "", format_count(analysis.total.hits),
                       share_of_total(analysis, analysis.total.hits), ""});
  for (const PolicyResult& other : analysis.policies) {
    if (other.policy == cache.policy) continue;
    grid.heading.push_back(fmt::format("Under {}", name_of(other.policy)));
    uint64_t total = 0;
    for (size_t i = 0; i < other.tiers.size(); ++i) {
      grid.rows[i].emplace_back(share_of_total(analysis, other.tiers[i].hit_tokens));
      total += other.tiers[i].hit_tokens;
    }
    grid.rows.back().emplace_back(share_of_total(analysis, total));
  }
  return grid;
}

Grid traffic_by_kind(const Analysis& analysis) {
  std::vector<GridRow> rows;
  rows.reserve(analysis.kinds.size());
  for (const auto& [kind, traffic] : analysis.kinds) {
    GridRow& row = rows.emplace_back(GridRow{kind, format_count(traffic.rows),
                                             format_count(traffic.input_tokens),
                                             format_share(traffic.share(traffic.ideal))});
    if (!analysis.tiers.empty()) row.emplace_back(format_share(traffic.share(traffic.hits)));
  }
  Grid grid{"By kind", {"Kind", "Rows", "Prompt tokens", "Ideal"}, first_rows(std::move(rows))};
  if (!analysis.tiers.empty()) grid.heading.emplace_back("In the tiers");
  return grid;
}

/// Leaves out the foot of the curve and every other point, but none where a lead is largest.
bool is_worth_a_row(const Analysis& analysis, const CurvePoint& point) {
  const auto wins_here = [&](const PolicyResult& result) {
    return std::ranges::count(result.leads, point.capacity, &Lead::most_at) > 0;
  };
  if (&point == &analysis.curve.back() || std::ranges::any_of(analysis.policies, wins_here))
    return true;
  const std::string digits = std::to_string(point.capacity);
  return point.capacity * 2000 >= analysis.curve.back().capacity &&
         (digits.starts_with("10") || digits.starts_with('2') || digits.starts_with('5'));
}

Grid capacity_grid(const Analysis& analysis) {
  Grid grid{.caption = "Capacity, in tokens, of one LRU tier",
            .heading = {"Capacity", "Hit rate", "Of ideal", ""},
            .collapsed = true};
  for (const CurvePoint& point : analysis.curve) {
    const auto share =
        ratio(static_cast<double>(point.hits), static_cast<double>(analysis.total.ideal));
    if (!share || !is_worth_a_row(analysis, point)) continue;
    grid.rows.push_back({describe_capacity(analysis, point.capacity),
                         share_of_total(analysis, point.hits), format_percent(*share),
                         bar_cell(*share)});
  }
  return grid;
}

Grid policies_grid(const Analysis& analysis) {
  Grid grid{
      .caption = "Policies: the hit rate of one tier", .heading = {"Capacity"}, .collapsed = true};
  const bool is_pinned = analysis.options.cache.pin_tokens > 0;
  if (is_pinned) {
    grid.caption += ", on top of the pinned one's";
    grid.heading.emplace_back(pin_tier_name);
  }
  for (const PolicyResult& result : analysis.policies)
    grid.heading.emplace_back(name_of(result.policy));
  for (size_t i = 0; i < analysis.curve.size(); ++i) {
    if (!is_worth_a_row(analysis, analysis.curve[i])) continue;
    GridRow& row =
        grid.rows.emplace_back(GridRow{describe_capacity(analysis, analysis.curve[i].capacity)});
    if (is_pinned) row.emplace_back(share_of_total(analysis, analysis.tiers.front().hit_tokens));
    for (const PolicyResult& result : analysis.policies) {
      row.emplace_back(
          fmt::format("{:.2f}%", 100 * analysis.total.share(result.curve[i].hits).value_or(0)));
    }
  }
  return grid;
}

Bullets policy_leads(const Analysis& analysis) {
  const auto size = [&](uint64_t tokens) { return describe_capacity(analysis, tokens); };
  Bullets leads{"Where each policy has more hits, by capacity in tokens"};
  for (const PolicyResult& result : analysis.policies) {
    if (result.policy == Policy::lru) continue;
    if (result.leads.empty()) {
      leads.items.push_back(fmt::format("{} is within 0.1 points of lru at every capacity tried",
                                        name_of(result.policy)));
    }
    for (const Lead& lead : result.leads) {
      const Policy loser = lead.winner == Policy::lru ? result.policy : Policy::lru;
      const std::string where =
          lead.from == lead.to
              ? fmt::format("at {}, by {:.2f} points", size(lead.from), 100 * lead.most)
              : fmt::format("from {} to {}, by up to {:.2f} points at {}", size(lead.from),
                            size(lead.to), 100 * lead.most, size(lead.most_at));
      leads.items.push_back(
          fmt::format("{} beats {} {}", name_of(lead.winner), name_of(loser), where));
    }
  }
  return leads;
}

Grid prefill_grid(const Analysis& analysis) {
  if (!analysis.prefill) return {};
  const Distribution& rounds = analysis.prefill->rounds;
  Grid grid{
      fmt::format("Prefill rounds of {} uncached tokens: {:.0f} at p50, {:.0f} at p90, {:.0f} at "
                  "p99, {:.0f} at most",
                  format_count(analysis.options.chunk_size.value_or(0)), rounds.percentile(50),
                  rounds.percentile(90), rounds.percentile(99), rounds.max),
      {"Rounds", "Requests", "Share", ""}};
  for (const auto& [most, requests] : analysis.prefill->requests) {
    const double share = static_cast<double>(requests) / static_cast<double>(analysis.total.rows);
    grid.rows.push_back(
        {most <= 2 ? std::to_string(most) : fmt::format("{} to {}", (most / 2) + 1, most),
         format_count(requests), format_percent(share), bar_cell(share)});
  }
  return grid;
}

Grid traffic_over_time(const Analysis& analysis) {
  if (analysis.windows.size() < 2) return {};
  Grid grid{.heading = {"From", "Req/s", "Prompt tokens/s", "Ideal"}};
  for (const TierCounts& tier : analysis.tiers) {
    grid.heading.push_back(tier.name + " hits");
    if (tier.name != pin_tier_name) grid.heading.emplace_back("Evicted");
  }
  for (const TrafficWindow& window : coarse_windows(analysis.windows)) {
    const Traffic& traffic = window.traffic;
    GridRow& row = grid.rows.emplace_back(
        GridRow{format_clock(window.start), format_known(window.per_second(traffic.rows)),
                format_known(window.per_second(traffic.input_tokens)),
                format_share(traffic.share(traffic.ideal))});
    for (const TierCounts& tier : window.tiers) {
      row.emplace_back(format_share(traffic.share(tier.hit_tokens)));
      if (tier.name != pin_tier_name) row.emplace_back(format_tokens(tier.evicted_tokens));
    }
  }
  return grid;
}

}  // namespace

Page analysis_page(const LoadedTrace& loaded, const Analysis& analysis) {
  Section answer{.shown = Shown::everywhere};
  answer.add(Prose{describe_answer(analysis)});
  answer.add(Charts{analysis_curves(analysis), gigabyte_curve(analysis)});
  answer.add(analysis_tiles(analysis));
  answer.add(analysis_facts(loaded, analysis));
  answer.add(tiers_grid(analysis));
  answer.add(traffic_by_kind(analysis));
  answer.add(analysis.policies.empty() ? capacity_grid(analysis) : policies_grid(analysis));
  answer.add(policy_leads(analysis));
  answer.add(prefill_grid(analysis));

  Section time{.title = "Over time", .shown = Shown::everywhere};
  time.add(analysis_over_time(analysis));
  time.add(traffic_over_time(analysis));
  return {"What a cache could do with " + loaded.identity.name,
          "sha256 " + describe_pin(loaded.identity),
          {std::move(answer), std::move(time)}};
}

}  // namespace replay
