// The sections on what a run reused: its cache hits, the server's own figures, and its agents.

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/causes.hpp"
#include "report/misses.hpp"
#include "report/run_page.hpp"
#include "report/run_sections.hpp"

namespace replay {
namespace {

/// The parts of one line, of which the unknown ones are left out.
struct Phrases {
  std::vector<std::string> parts;

  void add(const std::optional<double>& value, std::string_view pattern,
           std::string (*format)(double) = format_number) {
    if (value) parts.push_back(fmt::format(fmt::runtime(pattern), format(*value)));
  }
  void add(const std::optional<Level>& level, std::string_view name,
           std::string (*format)(double) = format_number) {
    if (level)
      parts.push_back(fmt::format("{} {} (max {})", name, format(level->mean), format(level->max)));
  }
  void end_line(std::vector<GridRow>& rows, std::string label) {
    if (!parts.empty()) rows.push_back({std::move(label), join(parts, ", ")});
    parts.clear();
  }
};

std::string whole_count(double value) {
  return value < 100 ? fmt::format("{:.0f}", value) : format_number(value);
}

std::string server_hits_line(const ServerFigures& figures) {
  const ServerHits& hits = figures.whole.hits;
  Phrases tiers;
  tiers.add(hits.gpu, "GPU {}", format_percent);
  tiers.add(hits.cpu, "CPU {}", format_percent);
  tiers.add(hits.disk, "disk {}", format_percent);
  tiers.add(hits.external, "external {}", format_percent);
  return fmt::format("{} by {}'s counters{}{}{}", format_share(hits.overall),
                     figures.engine.empty() ? "the server" : figures.engine,
                     tiers.parts.empty() ? "" : ": ", join(tiers.parts, ", "),
                     hits.reason.empty() ? "" : " (" + hits.reason + ")");
}

void add_server_rows(const ServerFigures& figures, std::vector<GridRow>& rows) {
  const ServerActivity& whole = figures.whole;
  Phrases line;
  const auto is_zero = [](const std::optional<Level>& level) { return !level || level->max == 0; };
  if (whole.running && is_zero(whole.running) && is_zero(whole.waiting)) {
    line.parts.emplace_back("no request was running at the moment of any scrape");
  } else {
    line.add(whole.running, "running");
    line.add(whole.waiting, "waiting");
  }
  if (const auto& queue = whole.queue_time) {
    line.add(queue->mean, "{} ms in the queue on average");
    line.add(queue->p99.at_most, "p99 under {} ms");
  }
  line.add(whole.preemptions, whole.preemptions == 1.0 ? "{} preemption" : "{} preemptions",
           whole_count);
  line.add(whole.acceptance_length, "acceptance length {}");
  line.end_line(rows, "Queues");
  line.add(whole.kv_usage, "KV use", format_percent);
  line.add(whole.host_cache_usage, "host cache", format_percent);
  line.add(whole.evicted_tokens, "{} tokens evicted", whole_count);
  line.add(whole.eviction_us_per_token, "at {} us each");
  line.add(whole.loaded_back_tokens, "{} loaded back", whole_count);
  line.add(whole.load_back_us_per_token, "at {} us each");
  line.end_line(rows, "Memory");
  for (const Gpu& gpu : figures.gpus) {
    line.add(gpu.power_w, "watts");
    line.add(gpu.utilization, "busy", format_percent);
    if (gpu.memory_mib) line.add(gpu.memory_mib->max, "{} MiB");
    line.end_line(rows, gpu.name);
  }
  line.add(figures.output_tokens_per_joule, "{} output tokens a joule");
  line.end_line(rows, "Energy");
}

void add_pool_rows(const Summary& summary, std::vector<GridRow>& rows) {
  const auto& stages = summary.server.whole.stages;
  if (!stages) return;
  rows.push_back({"Pools", describe_stages(*stages)});
  Phrases line;
  line.add(stages->prefill_kv_usage, "KV use of prefill", format_percent);
  line.add(stages->decode_kv_usage, "KV use of decode", format_percent);
  line.end_line(rows, "");
  for (const Stage stage : ttft_stages) {
    line.add(summary.estimated_stage_ms.at(static_cast<size_t>(stage)),
             fmt::format("{} about {{}}", title_of(stage)), format_ms);
  }
  line.end_line(rows, "Mean TTFT");
}

std::string describe_unreported(const RunData& run) {
  if (run.cache_reported || run.info.server.claims_fresh_hits)
    return "n/a reported (the replies' counts cannot be right)";
  return "not reported (vLLM: --enable-prompt-tokens-details, SGLang: --enable-cache-report)";
}

std::string hits_line(const RunData& run, const HitRates& cache) {
  std::vector<std::string> parts{format_share(cache.ideal) + " ideal"};
  if (cache.predicted) parts.push_back(format_share(cache.predicted) + " predicted");
  if (cache.reported) {
    parts.push_back(format_share(cache.reported) +
                    (run.info.simulation ? " simulated" : " reported"));
  } else {
    parts.push_back(describe_unreported(run));
  }
  return join(parts, ", ");
}

std::vector<GridRow> cache_rows(const Result& result) {
  const auto& [label, run, summary, breakdown] = result;
  std::vector<GridRow> rows;
  if (summary.rows.succeeded > 0)
    rows.push_back({"Cache hits", hits_line(run, summary.overall.cache)});
  if (!run.scrapes.empty())
    rows.push_back({rows.empty() ? "Cache hits" : "", server_hits_line(summary.server)});
  std::string topic = "Cache misses";
  for (std::string& line : describe_misses(summary.misses.reasons.value_or(Misses())))
    rows.push_back({std::exchange(topic, ""), std::move(line)});
  add_server_rows(summary.server, rows);
  add_pool_rows(summary, rows);
  if (const auto rounds = summary.overall.figures.distribution(naming(Metric::prefill_rounds))) {
    rows.push_back({"Prefill", fmt::format("{} rounds a request on average, and up to {:.0f}",
                                           format_number(rounds->mean), rounds->max)});
  }
  return first_rows(std::move(rows));
}

std::vector<GridRow> hit_rows(const Result& result) {
  const HitRates& ours = result.summary.overall.cache;
  const ServerHits& server = result.summary.server.whole.hits;
  return {{format_share(ours.ideal), format_share(ours.predicted), format_share(ours.reported),
           format_share(server.overall), format_share(server.gpu), format_share(server.cpu),
           format_share(server.disk), format_share(server.external)}};
}

Chart capacity_chart(const Results& results) {
  Chart chart{"Hit rate that the trace allows", "%", Axis::tokens,
              "capacity of one LRU cache, in tokens"};
  chart.in_markdown = true;
  if (const auto reported = results.front().summary.overall.cache.reported;
      reported && results.size() == 1) {
    chart.y_marks = {{*reported * 100, "this run: " + format_percent(*reported)}};
  }
  return chart_of_runs(results, chart, [](const Result& result) {
    return std::vector{curve_line("LRU", result.run.capacity_curve, result.run.curve_tokens)};
  });
}

Chart hits_by_length(const Results& results) {
  return chart_of_runs(
      results, {"Reported hits by prompt length", "%", Axis::tokens, "prompt tokens, up to"},
      [](const Result& result) {
        Line line{"reported"};
        for (const LengthBand& band : result.breakdown.by_length)
          line.points.push_back({static_cast<double>(band.to), in_percent(band.hit_rate)});
        return std::vector{line};
      });
}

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

Line curve_line(std::string name, const std::vector<CurvePoint>& curve, uint64_t input_tokens) {
  Line line{std::move(name)};
  for (const CurvePoint& point : curve) {
    const uint64_t capacity = point.capacity;
    // The foot of the curve, far below any real cache, would take half of the axis.
    if (capacity == 0 || capacity < curve.back().capacity / 3000) continue;
    line.points.push_back(
        {static_cast<double>(capacity), in_percent(point.hit_rate(input_tokens))});
  }
  return line;
}

Section cache_section(const Results& results) {
  Section section{"Cache and server"};
  section.add(grid_of_runs(
      results,
      {.heading = {"Ideal", "Predicted", "Reported", "Server's", "GPU", "CPU", "Disk", "External"},
       .text_columns = 0},
      hit_rows));
  section.add(
      Note{"Shares of prompt tokens. Ideal is with unlimited capacity, and predicted with the "
           "run's --tier flags. "
           "Reported is from the replies, and the rest from the server's own counters."});
  section.add(Charts{capacity_chart(results), hits_by_length(results)});
  section.add(grid_of_runs(results, {.text_columns = 2}, cache_rows), shown_for_successes(results));
  return section;
}

Section agents_section(const Results& results) {
  Section section{"Agents"};
  const auto add = [&](Grid grid, const auto& rows_of, Shown where) {
    section.add(grid_of_runs(results, std::move(grid),
                             [&](const Result& result) {
                               const auto& agents = result.summary.agents;
                               return agents && !agents->tasks.empty() ? rows_of(result, *agents)
                                                                       : std::vector<GridRow>();
                             }),
                where);
  };
  add(
      {.text_columns = 2},
      [](const Result& result, const AgentFigures& agents) {
        return agent_facts(result.run, agents);
      },
      shown_for_successes(results));
  if (section.parts.empty()) return section;
  add(
      {"Cache hits by think time",
       {"Think time", "Turns", "Ideal", "Reported", "Lost", "TTFT from send, p50 (ms)"}},
      [](const Result& /*result*/, const AgentFigures& agents) { return think_rows(agents); },
      shown_for_successes(results));
  section.add(
      Note{"Think time runs from the end of a stream's turn to the start of its next. A loss that "
           "grows with it is what the cache evicts while an agent is idle."});
  for (const Result& result : results) {
    if (const auto& agents = result.summary.agents; agents && !agents->tasks.empty())
      section.add(timeline_of(result, *agents, results.size() > 1));
  }
  add({"The plays as a table",
       {"Trace", "Measured", "Lane", "Start (m:ss)", "Requests", "Took (s)", "Waited (s)"},
       {},
       2,
       true},
      task_rows, Shown::in_files);
  return section;
}

}  // namespace replay
