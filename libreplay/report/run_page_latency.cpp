#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "report/console.hpp"
#include "report/run_page.hpp"

namespace replay {
namespace {

constexpr std::array shown_ranks{50, 90, 99};

GridRow spread_row(std::string label, const std::optional<Distribution>& values) {
  GridRow row{Cell(std::move(label))};
  for (const int rank : shown_ranks)
    row.emplace_back(values ? format_number(values->percentile(rank)) : "n/a");
  row.emplace_back(values ? format_number(values->max) : "n/a");
  return row;
}

std::vector<GridRow> load_rows(const Result& result, bool with_offered) {
  const Figures& figures = result.summary.overall.figures;
  const OfferedLoad& offered = result.breakdown.offered;
  const auto row = [&](const char* label, std::optional<double> asked, const Naming& name) {
    const std::string achieved = format_known(figures.scalar(name));
    return with_offered ? GridRow{label, format_known(asked), achieved} : GridRow{label, achieved};
  };
  return {row("Requests/s", offered.requests, total::request_rate),
          row("Input tokens/s", offered.input_tokens, total::input_rate),
          row("Output tokens/s", offered.output_tokens, total::output_rate)};
}

/// A closed loop offers no load of its own.
void add_load(const Results& results, Section& section) {
  const bool with_offered = std::ranges::any_of(
      results, [](const Result& result) { return result.breakdown.offered.requests.has_value(); });
  Grid grid{.heading = {"Load", "Achieved"}};
  std::string note =
      "The achieved load counts only successes, and its time includes the wait for the last "
      "replies.";
  if (with_offered) {
    grid.heading = {"Load", "Offered", "Achieved"};
    note.insert(0, "The offered load is what the trace asked for. ");
  }
  section.add(grid_of_runs(results, std::move(grid),
                           [&](const Result& result) { return load_rows(result, with_offered); }));
  section.parts.emplace_back(Note{note});
}

std::vector<GridRow> latency_rows(const Result& result) {
  if (result.summary.rows.succeeded == 0) return {spread_row("No request succeeded", std::nullopt)};
  std::vector<GridRow> rows;
  const auto add = [&](const char* label, Metric metric) {
    rows.push_back(spread_row(label, result.summary.overall.figures.distribution(naming(metric))));
  };
  add("TTFT, from the send", Metric::ttft);
  if (const auto& split = result.summary.ttft_split) {
    rows.push_back(spread_row("TTFT: own prefill (estimated)", split->own_prefill));
    rows.push_back(spread_row("TTFT: behind others (estimated)", split->behind_others));
  }
  if (!result.run.is_from_other_tool()) add("TTFT, from the due time", Metric::ttft_from_due);
  add(result.summary.estimated > 0 ? "ITL (estimated)" : "ITL", Metric::itl);
  add("Latency, from the send", Metric::latency);
  if (!result.run.is_from_other_tool()) add("Latency, from the due time", Metric::latency_from_due);
  return rows;
}

std::vector<GridRow> slo_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const SloResult& found : result.summary.slos) {
    Cell observed(found.slo.rank ? "n/a" : "");
    if (found.observed) {
      observed = {std::isinf(*found.observed) ? "no reply" : format_number(*found.observed) + " ms",
                  found.holds() ? Tone::good : Tone::bad};
    }
    rows.push_back(
        {found.slo.subject(), found.slo.bound(), observed, format_share(found.share_met())});
  }
  return rows;
}

std::vector<GridRow> group_rows(const std::vector<Group>& groups, bool with_goodput) {
  std::vector<GridRow> rows;
  for (const auto& [name, figures, cache] : groups) {
    const auto errors = static_cast<uint64_t>(figures.scalar(total::errors).value_or(0));
    GridRow row{name,
                format_count(static_cast<uint64_t>(figures.scalar(total::requests).value_or(0))),
                format_count(errors)};
    for (const int rank : shown_ranks)
      row.emplace_back(format_known(figures.percentile(Metric::ttft, rank)));
    for (const Metric metric : {Metric::itl, Metric::latency}) {
      for (const int rank : {50, 99})
        row.emplace_back(format_known(figures.percentile(metric, rank)));
    }
    row.insert(row.end(), {format_share(cache.ideal), format_share(cache.reported)});
    if (with_goodput) row.emplace_back(format_known(figures.scalar(total::goodput)));
    rows.push_back(std::move(row));
  }
  return first_rows(std::move(rows));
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
  const Chart chart{fmt::format("TTFT p{} by prompt length", rank), "ms", Axis::tokens,
                    "prompt tokens, up to"};
  return chart_of_runs(results, chart, [&](const Result& result) {
    Line line{fmt::format("p{}", rank), {}, rank == 50 ? 0U : 2U};
    for (const LengthBand& band : result.breakdown.by_length) {
      line.points.push_back({static_cast<double>(band.to), band.ttft.percentile(rank)});
    }
    return std::vector{line};
  });
}

Grid groups_grid(const Results& results, std::string caption, const char* name,
                 std::vector<Group> Summary::* groups) {
  Grid grid{std::move(caption),
            {name, "Succeeded", "Failed", "TTFT p50", "TTFT p90", "TTFT p99", "ITL p50", "ITL p99",
             "Latency p50", "Latency p99", "Ideal hits", "Hits"}};
  const bool with_goodput = has_goodput(results);
  if (with_goodput) grid.heading.emplace_back("Goodput");
  return grid_of_runs(results, grid, [&](const Result& result) {
    return group_rows(result.summary.*groups, with_goodput);
  });
}

}  // namespace

Grid objectives_grid(const Results& results) {
  return grid_of_runs(
      results, {.heading = {"Objective", "Limit", "Observed", "Within it"}, .text_columns = 2},
      slo_rows);
}

Section load_section(const Results& results) {
  Section section{"Load and latency"};
  if (!has_times(results)) return section;
  add_load(results, section);
  section.add(
      grid_of_runs(results, {.heading = {"Time in ms", "p50", "p90", "p99", "max"}}, latency_rows));
  for (const Result& result : results) {
    if (result.summary.slos.empty()) continue;
    section.parts.emplace_back(
        Note{fmt::format("Goodput{} is {}.", results.size() > 1 ? " of " + result.label : "",
                         describe_goodput(result.summary)),
             Tone::plain});
  }
  return section;
}

Section kinds_section(const Results& results) {
  Section section{"By kind and length"};
  section.add(groups_grid(results, "Each kind, with times in ms", "Kind", &Summary::kinds));
  section.add(Charts{length_chart(results, 50), length_chart(results, 99)});
  section.add(grid_of_runs(results,
                           {"TTFT by prompt length, in ms",
                            {"Prompt tokens", "Requests", "p50", "p90", "p99", "max", "Hits"},
                            {},
                            1,
                            results.size() > 1},
                           length_rows));
  return section;
}

Section servers_section(const Results& results) {
  Section section{"By server"};
  if (std::ranges::any_of(results,
                          [](const Result& result) { return result.summary.servers.size() > 1; }))
    section.add(groups_grid(results, "Each server, with times in ms", "Server", &Summary::servers));
  return section;
}

Section client_section(const Results& results) {
  Section section{.title = "How exact the client was", .folded = true};
  const auto is_simulated = [](const Result& result) {
    return result.run.info.simulation.has_value();
  };
  if (std::ranges::all_of(results, is_simulated)) return section;
  section.add(grid_of_runs(
      results, {.heading = {"Time in ms", "p50", "p90", "p99", "max"}}, [](const Result& result) {
        const auto row = [&](const char* label, Metric metric) {
          return spread_row(label, result.summary.overall.figures.distribution(naming(metric)));
        };
        if (result.run.is_from_other_tool() || result.run.info.simulation)
          return std::vector<GridRow>();
        std::vector rows{row("Sent later than scheduled", Metric::lateness),
                         row("First token waited to be read", Metric::read_delay),
                         row("Held back by --concurrency", Metric::concurrency_wait)};
        if (result.run.info.load.appends_history)
          rows.push_back(row("Held back by the turn before", Metric::turn_wait));
        return rows;
      }));
  for (const Result& result : results) {
    if (result.run.info.simulation) continue;
    const Summary& summary = result.summary;
    const std::string text =
        result.run.is_from_other_tool()
            ? "Another tool's records do not say how exact it was."
            : fmt::format(
                  "Requests resent: {}. With estimated token counts: {}. Whose first token shared "
                  "a read with later ones: {}.",
                  format_count(summary.resent), format_count(summary.estimated),
                  format_count(summary.shared_first_reads));
    section.parts.emplace_back(Note{(results.size() > 1 ? result.label + ": " : "") + text});
    if (result.run.info.merged.shards > 0)
      section.parts.emplace_back(Note{describe_merge(result.run.info.merged)});
  }
  return section;
}

}  // namespace replay
