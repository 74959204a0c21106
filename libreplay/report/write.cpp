#include "report/write.hpp"

#include <cmath>

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/system.hpp"
#include "record/folder.hpp"
#include "report/csv_export.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/server_export.hpp"
#include "report/window_exports.hpp"

namespace replay {
namespace {

void write_spread(JsonWriter& json, const std::optional<Distribution>& values) {
  json.object_or_null(values, [&](const Distribution& known) {
    json.field("avg", known.mean);
    write_percentiles(json, known, std::array{50, 90, 95, 99});
  });
}

void write_window(JsonWriter& json, const Window& window) {
  const Figures& figures = window.figures;
  json.field("t_s", to_seconds(window.start));
  json.field("dur_s", to_seconds(window.length));
  json.field("partial", window.partial);
  json.field("requests", figures.count(total::requests));
  json.field("errors", figures.count(total::errors));
  json.field("rps", figures.scalar(total::request_rate));
  json.field("offered_rps", window.offered_rate);
  json.field("goodput", figures.scalar(total::goodput));
  json.field("input_tps", figures.scalar(total::input_rate));
  json.field("output_tps", figures.scalar(total::output_rate));
  json.field("in_flight", window.mean_in_flight());
  write_spread(json.key("ttft"), figures.distribution(naming(Metric::ttft)));
  write_spread(json.key("itl"), figures.distribution(naming(Metric::itl)));
  write_spread(json.key("latency"), figures.distribution(naming(Metric::latency)));
  json.field("hit", window.hit_rate());
}

void write_slow_request(JsonWriter& json, const RunData& run, const SlowestRequest& slow) {
  const Record& record = *slow.record;
  json.field("trace_line", record.trace_line > 0 ? std::optional(record.trace_line) : std::nullopt);
  json.field_if("turn", unless_empty(record.turn_name()));
  json.field("kind", unless_empty(record.kind));
  json.field("t_s", to_seconds(record.start - run.info.start));
  for (const Metric metric : {Metric::input_tokens, Metric::usage_cached, Metric::output_tokens,
                              Metric::concurrency_wait, Metric::ttft, Metric::latency}) {
    json.field(naming(metric).tag, record.metrics[metric]);
  }
  json.field("own_prefill", slow.own_prefill);
  json.field("behind_others", slow.behind_others);
  json.field("in_flight", slow.backlog.in_flight);
  json.field("ahead", slow.backlog.ahead);
  json.field("ahead_tokens", std::llround(slow.backlog.ahead_tokens));
}

void write_breakdown(JsonWriter& json, const RunData& run, const Breakdown& breakdown) {
  write_offered(json.key("offered"), breakdown.offered);
  json.key("by_prompt_length").objects(breakdown.by_length, [&](const LengthBand& band) {
    json.field("from_tokens", band.from);
    json.field("below_tokens", band.to);
    json.field("requests", band.ttft.count);
    write_spread(json.key("ttft"), band.ttft);
    json.field("hit", band.hit_rate);
  });
  std::vector<Window> started = breakdown.windows;
  std::erase_if(started, [](const Window& window) { return window.is_empty; });
  json.key("timeline").object([&] {
    json.field("bucket_s", breakdown.window_width / 1s);
    json.key("slices").objects(started, [&](const Window& window) { write_window(json, window); });
  });
  json.key("slowest").objects(
      breakdown.slowest, [&](const SlowestRequest& slow) { write_slow_request(json, run, slow); });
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

void write_run_data(JsonWriter& json, const Result& result) {
  const RunInfo& info = result.run.info;
  write_summary(json, result.run, result.summary);
  json.field("measured_by", client_of(result.run));
  json.field("trace", unless_empty(info.load.trace.name));
  json.field("model", unless_empty(info.load.body.model));
  json.field("command", unless_empty(info.command));
  json.key("capacity_curve").objects(result.run.capacity_curve, [&](const CurvePoint& point) {
    json.field("capacity_tokens", point.capacity);
    json.field("hit_rate", point.hit_rate(result.run.curve_tokens));
  });
  write_breakdown(json, result.run, result.breakdown);
  if (const auto& agents = result.summary.agents) write_tasks(json, result.run, *agents);
}

bool is_free(const fs::path& file) {
  const bool foreign = is_foreign_file(file);
  if (foreign)
    log::notice(fmt::format("{} was written by another tool, and is left as it is", file.string()));
  return !foreign;
}

void write_if_free(const fs::path& file, std::string_view content) {
  if (is_free(file)) replace_file(file, content);
}

}  // namespace

void write_report_data(JsonWriter& json, const Results& results) {
  if (results.size() == 1) {
    write_run_data(json, results.front());
    json.field("label", unless_empty(results.front().run.info.label));
    return;
  }
  json.field("replay_version", version());
  json.key("runs").objects(results, [&](const Result& result) {
    json.field("label", result.label);
    write_run_data(json, result);
  });
}

void write_report(const fs::path& folder, const Page& page, std::string_view data_json) {
  write_if_free(folder / run_file::data, data_json);
  write_if_free(folder / run_file::markdown, to_markdown(page));
  write_if_free(folder / run_file::html, to_html(page));
}

void write_exports(const fs::path& folder, const RunData& run, const Summary& summary) {
  // Beside another tool's records, our exports would be taken for its own.
  if (run.is_from_other_tool() && is_present(folder / run_file::records)) return;
  write_if_free(folder / run_file::summary_csv,
                summary_csv(run, summary.overall.figures, summary.kinds));
  write_if_free(folder / run_file::summary, summary_json(run, summary));
  if (!run.scrapes.empty() && !run.scrapes_are_totals) {
    const std::vector<ScrapedMetric> metrics = scraped_metrics(run);
    write_if_free(folder / run_file::server_metrics_csv, server_metrics_csv(metrics));
    write_if_free(folder / run_file::server_metrics, server_metrics_json(run, metrics));
  }
  if (run.info.aiperf.window_interval && !summary.verdict.partial)
    write_window_exports(folder, run);
  if (!is_free(folder / run_file::slices)) return;
  replace_file(folder / run_file::slices, [&](File& file) {
    write_slices_json(run, [&](std::string_view piece) { file.write(piece); });
  });
}

void write_results(const fs::path& folder, const Results& results) {
  write_exports(folder, results.front().run, results.front().summary);
  write_report(folder, run_page(results), report_data_json(results));
}

std::string report_data_json(const Results& results) {
  return json_document([&](JsonWriter& json) { write_report_data(json, results); });
}

}  // namespace replay
