#include "report/agent_report.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"

namespace replay {
namespace {

std::vector<GridRow> agent_facts(const RunData& run, const AgentFigures& agents) {
  std::vector<GridRow> rows{
      {"Traces", fmt::format("{} of {} seen, in {}", format_count(agents.traces_seen),
                             format_count(run.info.load.trees.value_or(0)),
                             count_of(agents.tasks.size(), "play"))},
      {"Waiting", fmt::format("{} of the agents' time was spent on the server",
                              format_share(agents.waiting_share))}};
  std::string whole = "none was measured from its first turn to its last";
  if (agents.task_duration && agents.task_waiting) {
    const auto time = [](const Distribution& seconds, int rank) {
      return format_duration(from_ms(1000 * seconds.percentile(rank)));
    };
    whole = fmt::format("{}, which waited {} of {} at p50, and {} of {} at p90",
                        format_count(agents.whole_tasks()), time(*agents.task_waiting, 50),
                        time(*agents.task_duration, 50), time(*agents.task_waiting, 90),
                        time(*agents.task_duration, 90));
  }
  rows.push_back({"Whole tasks", whole});
  return rows;
}

std::string band_name(const ThinkBand& band) {
  if (!band.to) return fmt::format("{} s or more", band.from / 1s);
  return band.from == 0ns ? fmt::format("under {} s", *band.to / 1s)
                          : fmt::format("{} to {} s", band.from / 1s, *band.to / 1s);
}

std::vector<GridRow> think_rows(const AgentFigures& agents) {
  std::vector<GridRow> rows;
  for (const ThinkBand& band : agents.by_think_time) {
    const auto& [ideal, predicted, reported] = band.hits;
    // A template's own tokens may hit too, which can put the reported share a little above.
    const auto lost =
        ideal && reported ? std::optional(std::max(*ideal - *reported, 0.0)) : std::nullopt;
    rows.push_back({band_name(band), format_count(band.requests), format_share(ideal),
                    format_share(reported), format_share(lost), format_known(band.ttft_p50)});
  }
  return rows;
}

/// A row for each lane or, with no lanes, for each play.
Timeline timeline_of(const Result& result, const AgentFigures& agents, bool is_one_of_several) {
  constexpr size_t most_rows = 256;
  const Span window = result.run.window();
  const auto seconds = [&](Span span) {
    return Timeline::Stretch{to_seconds(span.from - window.from),
                             to_seconds(span.to - window.from)};
  };
  std::map<size_t, Timeline::Row> rows;
  for (size_t number = 0; const AgentTask& task : agents.tasks) {
    Timeline::Row& row = rows[task.lane.value_or(number++)];
    row.label = task.lane ? fmt::format("lane {}", *task.lane) : printable(task.trace, 16);
    row.bands.push_back({seconds(task.time),
                         fmt::format("{}: {}", task.trace, count_of(task.requests, "request"))});
    std::ranges::transform(task.root_requests, std::back_inserter(row.tracks[0]), seconds);
    std::ranges::transform(task.child_requests, std::back_inserter(row.tracks[1]), seconds);
  }
  Timeline timeline{.title = result.run.info.load.pacing.lanes ? "Lanes" : "Trees",
                    .band_name = "a tree",
                    .track_names = {"root in flight", "sub-agents in flight"},
                    .length = to_seconds(window.length())};
  if (is_one_of_several) timeline.title += " of " + result.label;
  if (rows.size() > most_rows)
    timeline.title += fmt::format(" (the first {} of {})", most_rows, format_count(rows.size()));
  for (auto& [number, row] : rows) {
    if (timeline.rows.size() < most_rows) timeline.rows.push_back(std::move(row));
  }
  return timeline;
}

std::vector<GridRow> task_rows(const Result& result, const AgentFigures& agents) {
  std::vector<GridRow> rows;
  rows.reserve(agents.tasks.size());
  for (const AgentTask& task : agents.tasks) {
    rows.push_back({printable(task.trace, 60), task.is_whole ? "whole" : "part",
                    task.lane ? std::to_string(*task.lane) : "",
                    format_clock(std::max(task.time.from - result.run.info.start, 0ns)),
                    format_count(task.requests), format_number(to_seconds(task.time.length())),
                    format_number(to_seconds(task.waiting))});
  }
  return first_rows(std::move(rows));
}

}  // namespace

std::string agents_text(const RunData& run, const AgentFigures& agents) {
  std::string text = format_table(painted(agent_facts(run, agents), {}), 2);
  if (agents.by_think_time.empty()) return text;
  Table bands = painted(think_rows(agents), {});
  bands.insert(bands.begin(), {"think time", "turns", "ideal", "reported", "lost", "TTFT p50"});
  return text + '\n' + format_table(bands, 1);
}

void write_agents(JsonWriter& json, const RunData& run, const AgentFigures& agents) {
  json.field("traces", run.info.load.trees);
  json.field("traces_seen", agents.traces_seen);
  json.field("plays", agents.tasks.size());
  json.field("whole_tasks", agents.whole_tasks());
  json.field("waiting_share", agents.waiting_share);
  const auto write = [&](const Distribution& seconds) { write_distribution(json, seconds); };
  json.key("task_duration_s").object_or_null(agents.task_duration, write);
  json.key("task_waiting_s").object_or_null(agents.task_waiting, write);
  json.field("context_overflows", agents.overflows);
  json.field("skipped_turns", run.end ? std::optional(run.end->skipped) : std::nullopt);
  json.key("by_think_time").objects(agents.by_think_time, [&](const ThinkBand& band) {
    json.field("from_s", band.from / 1s);
    json.field("below_s", band.to ? std::optional(*band.to / 1s) : std::nullopt);
    json.field("requests", band.requests);
    write_hit_rates(json, band.hits);
    json.field("ttft_p50", band.ttft_p50);
  });
}

void write_tasks(JsonWriter& json, const RunData& run, const AgentFigures& agents) {
  json.key("tasks").objects(agents.tasks, [&](const AgentTask& task) {
    json.field("trace", task.trace);
    json.field("lane", task.lane);
    json.field("t_s", to_seconds(task.time.from - run.info.start));
    json.field("dur_s", to_seconds(task.time.length()));
    json.field("waiting_s", to_seconds(task.waiting));
    json.field("requests", task.requests);
    json.field("whole", task.is_whole);
  });
}

Section agents_section(const Results& results) {
  Section section{"Agents"};
  const auto add = [&](Grid grid, const auto& rows_of) {
    section.add(grid_of_runs(results, std::move(grid), [&](const Result& result) {
      const auto& agents = result.summary.agents;
      return agents && !agents->tasks.empty() ? rows_of(result, *agents) : std::vector<GridRow>();
    }));
  };
  add({.text_columns = 2}, [](const Result& result, const AgentFigures& agents) {
    return agent_facts(result.run, agents);
  });
  if (section.parts.empty()) return section;
  add({"Cache hits by think time",
       {"Think time", "Turns", "Ideal", "Reported", "Lost", "TTFT p50 (ms)"}},
      [](const Result& /*result*/, const AgentFigures& agents) { return think_rows(agents); });
  section.parts.emplace_back(
      Note{"Think time runs from the end of a stream's turn to the start of its next. A loss that "
           "grows with it is what the cache evicts while an agent is idle."});
  for (const Result& result : results) {
    if (const auto& agents = result.summary.agents; agents && !agents->tasks.empty())
      section.parts.emplace_back(timeline_of(result, *agents, results.size() > 1));
  }
  add({"The plays as a table",
       {"Trace", "Measured", "Lane", "Start (m:ss)", "Requests", "Took (s)", "Waited (s)"},
       {},
       2,
       true},
      task_rows);
  return section;
}

}  // namespace replay
