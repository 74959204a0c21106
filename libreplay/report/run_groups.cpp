// The sections that take a run apart by kind, by prompt length and by server.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/mix.hpp"
#include "report/run_page.hpp"
#include "report/run_sections.hpp"

namespace replay {
namespace {

/// A column of times.
struct TimeColumn {
  std::string_view name;
  Metric metric;
  double rank = 0;
};

/// The usual percentiles of the times that any run has, and those of the kinds' own objectives.
std::vector<TimeColumn> time_columns(const Results& results, std::vector<TimeColumn> columns,
                                     bool with_objectives) {
  std::erase_if(columns, [&](const TimeColumn& column) {
    return !any_run_has(results, naming(column.metric));
  });
  for (const Slo& slo : results.front().run.info.rules.slos) {
    const auto is_its_metric = [&](const TimeColumn& column) { return is_on(slo, column.metric); };
    auto place = std::ranges::find_if(columns, is_its_metric);
    if (!with_objectives || !slo.kind || !slo.rank || place == columns.end()) continue;
    const TimeColumn own{place->name, place->metric, *slo.rank};
    while (place != columns.end() && is_its_metric(*place) && place->rank < own.rank) ++place;
    if (place == columns.end() || !is_its_metric(*place) || place->rank != own.rank)
      columns.insert(place, own);
  }
  return columns;
}

void add_headings(const std::vector<TimeColumn>& columns, Grid& grid) {
  std::string_view last;
  for (const auto& [name, metric, rank] : columns) {
    const std::string_view label = std::exchange(last, name) == name ? "" : name;
    grid.heading.emplace_back(trim(fmt::format("{} p{}", label, format_plain(rank, 6))));
  }
}

/// Where the group has an objective on this very figure, the cell has the value that was judged.
Cell time_cell(const Summary& summary, const Group& group, const TimeColumn& column) {
  for (const SloResult& result : summary.slos) {
    if (result.slo.kind != group.name || result.slo.rank != column.rank || !result.observed ||
        !is_on(result.slo, column.metric))
      continue;
    return {std::isinf(*result.observed) ? "no reply" : format_number(*result.observed),
            result.holds() ? Tone::good : Tone::bad};
  }
  if (std::ranges::count(percentile_ranks, column.rank) == 0) return "";
  return format_known(
      shown_percentile(group.figures, column.metric, static_cast<int>(column.rank)));
}

/// The figures of each kind or of each server.
Grid groups_grid(const Results& results, const char* name, std::vector<Group> Groups::* groups) {
  Grid grid{"By " + lower_case(name), {name, "OK", "Failed"}};
  const std::vector<TimeColumn> times = time_columns(results,
                                                     {{"TTFT", Metric::ttft, 50},
                                                      {"TTFT", Metric::ttft, 90},
                                                      {"TTFT", Metric::ttft, 99},
                                                      {"ITL", Metric::itl, 50},
                                                      {"ITL", Metric::itl, 99},
                                                      {"Latency", Metric::latency, 50},
                                                      {"Latency", Metric::latency, 99}},
                                                     groups == &Groups::kinds);
  add_headings(times, grid);
  if (!times.empty()) grid.caption += ", with times in ms";
  grid.heading.insert(grid.heading.end(), {"Ideal hits", "Hits"});
  const bool with_goodput = has_goodput(results);
  if (with_goodput) grid.heading.emplace_back("Goodput");
  return grid_of_runs(results, grid, [&](const Result& result) {
    std::vector<GridRow> rows;
    for (const Group& group : result.summary.leading().*groups) {
      const Figures& figures = group.figures;
      GridRow& row =
          rows.emplace_back(GridRow{group.name, format_count(figures.count(total::requests)),
                                    format_count(figures.count(total::errors))});
      for (const TimeColumn& column : times)
        row.push_back(time_cell(result.summary, group, column));
      row.insert(row.end(), {format_share(group.cache.ideal), format_share(group.cache.reported)});
      if (with_goodput) row.emplace_back(format_known(figures.scalar(total::goodput)));
    }
    return first_rows(std::move(rows));
  });
}

Grid reading_grid(const Results& results) {
  Grid grid{"What each kind's readers got, with times in ms",
            {"Kind", "Served", "Fluidity", "Stalled"}};
  const std::vector<TimeColumn> times = time_columns(
      results,
      {{"Longest stall", Metric::longest_stall, 50}, {"Longest stall", Metric::longest_stall, 99}},
      true);
  add_headings(times, grid);
  return grid_of_runs(results, grid, [&](const Result& result) {
    std::vector<GridRow> rows;
    if (!result.run.timed_window()) return rows;
    for (const Group& kind : result.summary.leading().kinds) {
      const auto& [stalls, fluidity] = kind.reading;
      GridRow& row =
          rows.emplace_back(GridRow{kind.name,
                                    {format_share(kind.served_share),
                                     kind.served_share.value_or(1) < 0.9 ? Tone::bad : Tone::plain},
                                    format_share(fluidity),
                                    stalls ? format_percent(stalls->share) : "n/a"});
      for (const TimeColumn& column : times) row.push_back(time_cell(result.summary, kind, column));
    }
    return first_rows(std::move(rows));
  });
}

void add_interference(const Summary& summary, Section& section) {
  const auto& [pairs, reason] = summary.interference;
  if (summary.kinds.size() < 2) return;
  section.add(Note{fmt::format(
      "Served is the share of a kind's due requests that succeeded. Fluidity is the share of a "
      "reader's deadlines that its replies met. Stalled is the share of them that paused for over "
      "{}.",
      format_duration(shortest_stall))});
  section.add(interference_grid(pairs, "estimated"), Shown::everywhere);
  if (!pairs.empty()) {
    section.add(Note{
        "Each figure is what leaving that one kind out would gain, so a row may add up to over "
        "100%. A dash means that the records show no loss. `replay sweep --without-each-kind` "
        "measures the same by experiment."});
  } else if (!reason.empty()) {
    section.add(
        Note{fmt::format("The records cannot tell which kind slows which, as {}.", reason)});
  }
  section.add(Prose{describe_service_order(summary)}, Shown::everywhere);
}

std::vector<GridRow> length_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const LengthBand& band : result.breakdown.by_length) {
    GridRow row = spread_row(
        fmt::format("{} to {}", format_count(band.from), format_count(band.to - 1)), band.ttft);
    row.emplace(row.begin() + 1, format_count(band.ttft.count));
    row.emplace_back(format_share(band.hit_rate));
    rows.push_back(std::move(row));
  }
  return rows;
}

Chart length_chart(const Results& results, int rank) {
  const Chart chart{fmt::format("TTFT from send, p{}, by prompt length", rank), "ms", Axis::tokens,
                    "prompt tokens, up to"};
  return chart_of_runs(results, chart, [&](const Result& result) {
    Line line{fmt::format("p{}", rank), {}, rank == 50 ? 0U : 2U};
    for (const LengthBand& band : result.breakdown.by_length) {
      line.points.push_back({static_cast<double>(band.to), band.ttft.percentile(rank)});
    }
    return std::vector{line};
  });
}

}  // namespace

Section kinds_section(const Results& results) {
  Section section{"By kind and length"};
  section.add(groups_grid(results, "Kind", &Groups::kinds), shown_for_successes(results));
  if (results.size() > 1 || results.front().summary.kinds.size() > 1)
    section.add(reading_grid(results), shown_for_successes(results));
  if (results.size() == 1) add_interference(results.front().summary, section);
  section.add(Charts{length_chart(results, 50), length_chart(results, 99)});
  section.add(
      grid_of_runs(results,
                   {.caption = "TTFT from send, by prompt length, in ms",
                    .heading = {"Prompt tokens", "Requests", "p50", "p90", "p99", "max", "Hits"},
                    .collapsed = results.size() > 1},
                   length_rows));
  return section;
}

Section servers_section(const Results& results) {
  Section section{.title = "Servers", .shown = shown_for_successes(results)};
  if (std::ranges::any_of(results,
                          [](const Result& result) { return result.summary.servers.size() > 1; }))
    section.add(groups_grid(results, "Server", &Groups::servers));
  return section;
}

}  // namespace replay
