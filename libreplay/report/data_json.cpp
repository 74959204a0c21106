#include "report/data_json.hpp"

#include <cmath>

#include <fmt/format.h>

#include "base/system.hpp"
#include "report/agent_report.hpp"
#include "report/exports.hpp"

namespace replay {
namespace {

void write_spread(JsonWriter& json, const std::optional<Distribution>& values) {
  json.object_or_null(values, [&](const Distribution& known) {
    json.field("avg", known.mean);
    for (const int rank : {50, 90, 95, 99})
      json.field(fmt::format("p{}", rank), known.percentile(rank));
  });
}

void write_window(JsonWriter& json, const Window& window) {
  const Figures& figures = window.figures;
  json.field("t_s", to_seconds(window.start));
  json.field("dur_s", to_seconds(window.length));
  json.field("partial", window.partial);
  json.field("requests", std::llround(figures.scalar(total::requests).value_or(0)));
  json.field("errors", std::llround(figures.scalar(total::errors).value_or(0)));
  json.field("rps", figures.scalar(total::request_rate));
  json.field("offered_rps", window.offered_rate);
  json.field("goodput", figures.scalar(total::goodput));
  json.field("input_tps", figures.scalar(total::input_rate));
  json.field("output_tps", figures.scalar(total::output_rate));
  const auto in_flight = figures.distribution(total::concurrency);
  json.field("in_flight", in_flight ? std::optional(in_flight->mean) : std::nullopt);
  write_spread(json.key("ttft"), figures.distribution(naming(Metric::ttft)));
  write_spread(json.key("itl"), figures.distribution(naming(Metric::itl)));
  write_spread(json.key("latency"), figures.distribution(naming(Metric::latency)));
  const auto percent = figures.scalar(total::cache_read);
  json.field("hit", percent ? std::optional(*percent / 100) : std::nullopt);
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
  json.field("in_flight", slow.company.in_flight);
  json.field("ahead", slow.company.ahead);
  json.field("ahead_tokens", std::llround(slow.company.ahead_tokens));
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

}  // namespace replay
