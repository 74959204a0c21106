#include "report/exports.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/parallel.hpp"
#include "report/causes.hpp"
#include "report/misses.hpp"
#include "report/server_export.hpp"
#include "report/setup.hpp"
#include "results/figures.hpp"
#include "results/summary.hpp"
#include "spec/run_json.hpp"

namespace replay {

void write_percentiles(JsonWriter& json, const Distribution& values, std::span<const int> ranks) {
  for (const int rank : ranks) json.field('p' + std::to_string(rank), values.percentile(rank));
}

void write_distribution(JsonWriter& json, const Distribution& values) {
  const bool is_over_time = values.count == 0;
  const std::span<const int> ranks = percentile_ranks;
  json.field("avg", values.mean);
  write_percentiles(json, values,
                    {std::ranges::lower_bound(ranks, is_over_time ? 50 : 1), ranks.end()});
  json.field("min", values.min);
  json.field("max", values.max);
  json.field("std", values.deviation);
  if (is_over_time) return;
  json.field("count", values.count);
  json.field("sum", values.sum);
}

void write_hit_rates(JsonWriter& json, const HitRates& rates) {
  json.field("ideal", rates.ideal);
  json.field_if("predicted", rates.predicted);
  json.field("reported", rates.reported);
}

void write_start_and_end(JsonWriter& json, Span window) {
  const auto local_time = [](Nanos time) {
    return fmt::format("{}.{:06}", format_local_time(time, "%Y-%m-%dT%H:%M:%S"), time % 1s / 1us);
  };
  json.field("start_time", local_time(window.from));
  json.field("end_time", local_time(window.to));
}

void write_figures(JsonWriter& json, const Figures& figures) {
  for (const Figure& figure : figures.all) {
    json.key(figure.name.tag).object([&] {
      json.field("unit", figure.name.unit);
      if (const auto* values = std::get_if<Distribution>(&figure.value)) {
        write_distribution(json, *values);
      } else {
        json.field("avg", std::get<double>(figure.value));
      }
      if (!figure.fraction) return;
      json.field("count", figure.fraction->count);
      json.field("sum", figure.fraction->sum);
    });
  }
}

void write_interference(JsonWriter& json, const std::vector<Interference>& pairs) {
  json.key("interference").objects(pairs, [&](const Interference& pair) {
    json.field("kind", pair.kind);
    json.field("by", pair.by);
    json.field("ttft_ms", pair.ttft_ms);
    json.field("decode_ms", pair.decode_ms);
    json.field("ttft_share", pair.ttft_share);
    json.field("decode_share", pair.decode_ms ? std::optional(pair.decode_share) : std::nullopt);
  });
}

namespace {

void write_shortfalls(JsonWriter& json, const std::optional<Shortfalls>& shortfalls) {
  const auto write = [&](const Shortfall& shortfall) {
    json.field("requests", shortfall.requests);
    json.field("tokens", shortfall.tokens);
    json.field("first_trace_lines", shortfall.first_lines);
  };
  json.object_or_null(shortfalls, [&](const Shortfalls& found) {
    write(found.all);
    json.key("prefix_in_prefill").object([&] { write(found.in_prefill); });
  });
}

void write_verdict(JsonWriter& json, const RunData& run, const Summary& summary) {
  const Verdict& verdict = summary.verdict;
  json.field("valid", verdict.is_valid());
  json.field("sound", verdict.is_sound());
  json.field("partial", verdict.partial);
  json.key("checks").objects(verdict.checks, [&](const Check& check) {
    json.field("name", check.name());
    json.field("passed", check.passed);
    json.field("observed", check.observed);
    json.field("limit", check.limit);
    json.field("detail", check.detail);
    if (!check.passed) json.field("remedy", remedy_for(run, summary, check));
  });
  json.field("warnings", verdict.warnings);
}

void write_slo(JsonWriter& json, const SloResult& result) {
  json.field("kind", result.slo.kind);
  json.field("metric", naming(result.slo.metric).tag);
  json.field("percentile", result.slo.rank);
  json.field("limit", result.slo.limit);
  json.field("observed", result.observed);
  json.field("passed",
             result.observed || result.is_unknown ? std::optional(result.holds()) : std::nullopt);
  json.field("rows", result.rows);
  json.field("rows_within", result.met);
}

void write_reading(JsonWriter& json, const Group& group) {
  json.key("stalls").object_or_null(group.reading.stalls, [&](const Stalls& stalls) {
    json.field("longer_than_ms", to_ms(shortest_stall));
    json.field("count", stalls.count);
    json.field("requests", stalls.requests);
    json.field("share", stalls.share);
    json.field("longest_ms", group.figures.longest(Metric::longest_stall));
  });
  json.field("fluidity", group.reading.fluidity);
  json.field_if("offered", group.offered);
  json.field_if("served_share", group.served_share);
}

void write_groups(JsonWriter& json, const std::vector<Group>& groups) {
  json.object([&] {
    for (const Group& group : groups) {
      json.key(group.name).object([&] {
        write_figures(json, group.figures);
        json.key("cache").object([&] { write_hit_rates(json, group.cache); });
        write_reading(json, group);
      });
    }
  });
}

/// Unlike AIPerf's, these totals are plain numbers.
void write_steady_figures(JsonWriter& json, Figures figures) {
  std::erase_if(figures.all, [&](const Figure& figure) {
    const auto* total = std::get_if<double>(&figure.value);
    if (total != nullptr) json.field(figure.name.tag, *total);
    return total != nullptr;
  });
  write_figures(json, figures);
}

void write_causes(JsonWriter& json, const RunData& run, const Summary& summary) {
  const Causes& causes = summary.causes;
  json.key("causes").objects(causes.episodes, [&](const Episode& episode) {
    json.field("cause", name_of(episode.cause));
    const auto limit = episode.bottleneck();
    json.field("pool", limit ? std::optional(name_of(*limit)) : std::nullopt);
    json.field("start_s", to_seconds(episode.time.from - run.info.start));
    json.field("end_s", to_seconds(episode.time.to - run.info.start));
    json.field("share", episode.share);
    json.field("requests", episode.requests);
    json.field("evidence", describe_evidence(run, causes, episode));
    json.field("advice", advice_for(run, episode));
  });
  json.key("tail").object([&] {
    const bool is_known = causes.slow_ms > 0;
    json.field("requests", is_known ? std::optional(causes.tail_requests) : std::nullopt);
    json.field("missed_objective", causes.tail_missed_objective);
    json.field("slow_from_ms", is_known ? std::optional(causes.slow_ms) : std::nullopt);
  });
  json.key("ttft_split").object_or_null(summary.ttft_split, [&](const TtftSplit& split) {
    json.field("unit", "ms");
    json.key("own_prefill").object([&] { write_distribution(json, split.own_prefill); });
    json.key("behind_others").object([&] { write_distribution(json, split.behind_others); });
    if (split.stages.empty() && !summary.server.whole.stages) return;
    for (const Stage stage : ttft_stages) {
      const auto place = static_cast<size_t>(stage);
      json.key(name_of(stage)).object([&] {
        if (split.stages.empty()) {
          json.field("avg", summary.estimated_stage_ms.at(place));
        } else {
          write_distribution(json, split.stages[place]);
        }
      });
    }
  });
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

void write_our_keys(JsonWriter& json, const RunData& run, const Summary& summary) {
  json.key("verdict").object([&] { write_verdict(json, run, summary); });
  if (run.info.simulation) {
    write_source(json, *run.info.simulation);
  } else {
    json.field("source", name_of(run.info.source));
  }
  json.field("stub", run.info.source == Source::stub);
  json.key("engine").object([&] {
    json.field("name", unless_empty(summary.engine.name));
    json.field("version", unless_empty(summary.engine.version));
    json.field("settings", summary.engine.settings);
  });
  json.key("rows").object([&] {
    json.field("selected", summary.rows.selected);
    json.field("succeeded", summary.rows.succeeded);
    json.field("failed", summary.rows.failed);
    json.field("cancelled", summary.rows.cancelled);
    json.field("unsent", summary.rows.unsent);
    json.field("unknown", summary.rows.unknown);
  });
  json.key("schedule").object([&] {
    const Delivery& delivery = summary.delivery;
    json.field("became_due", delivery.became_due);
    json.field("sent", delivery.sent);
    json.field("never_due", delivery.never_due);
    json.field("working_concurrency",
               delivery.slots ? std::optional(delivery.slots->working()) : std::nullopt);
  });
  json.key("cache").object([&] {
    write_hit_rates(json, summary.overall.cache);
    write_server_hits(json.key("server"), summary.server.whole.hits);
    json.field("server_reason", unless_empty(summary.server.whole.hits.reason));
    write_shortfalls(json.key("shortfall"), summary.misses.shortfalls);
    write_misses(json.key("misses"), summary.misses.reasons);
  });
  json.key("slos").objects(summary.slos, [&](const SloResult& result) { write_slo(json, result); });
  write_causes(json, run, summary);
  write_interference(json, summary.interference.pairs);
  json.field("interference_reason", unless_empty(summary.interference.reason));
  if (const auto& order = summary.service_order) {
    json.key("priority").object([&] {
      json.field("chances", order->chances);
      json.field("passed", order->passed);
      json.field("no_effect",
                 order->is_telling() ? std::optional(order->shows_no_effect()) : std::nullopt);
    });
  }
  if (summary.agents) json.key("agents").object([&] { write_agents(json, run, *summary.agents); });
  if (!summary.client) return;
  json.key("client").object([&] {
    if (const auto& [shards, skew] = run.info.merged; shards > 0) {
      json.field("shards", shards);
      json.field("start_skew_ms", skew ? std::optional(to_ms(*skew)) : std::nullopt);
    }
    json.field("resent", summary.client->resent);
    json.field("estimated", summary.estimated);
    json.field("shared_first_reads", summary.client->shared_first_reads);
  });
}

void write_aiperf_context(JsonWriter& json, const RunData& run, const Summary& summary) {
  const RunInfo& info = run.info;
  json.field("was_cancelled", summary.verdict.partial);
  std::vector<ErrorGroup> errors = summary.errors;
  std::erase_if(errors, [&](const ErrorGroup& group) {
    return info.sets_overflows_apart() && group.example.cause == Cause::context_overflow;
  });
  json.key("error_summary").objects(errors, [&](const ErrorGroup& group) {
    write_failure(json.key("error_details"), group.example);
    json.field("count", group.count);
  });
  write_start_and_end(json, run.measured_window());
  if (!run.is_replay()) return;
  write_options(json.key("input_config"), info);
  json.key("run_info").object([&] {
    json.field("benchmark_id", info.id);
    json.field("random_seed", info.seed);
    json.field("trace", info.load.trace.name);
    json.field("trace_sha256", info.load.trace.sha256);
  });
  const auto write_coverage = [&] {
    json.field("phase_name", "profiling");
    json.field("expected_duration_seconds", to_seconds(expected_duration(run)));
    json.field("required_ratio", info.rules.min_coverage);
    json.field("ttft_ratio", summary.coverage.ttft);
    json.field("inter_token_latency_ratio", summary.coverage.itl);
  };
  const auto submission = judge_submission(run, summary);
  json.key("metadata").object([&] {
    if (run.timed_window() &&
        (!info.aiperf.in_force || (submission && submission->coverage_applies))) {
      json.key("metric_duration_coverage").array([&] { json.object(write_coverage); });
    }
    if (const auto& dataset = info.aiperf.dataset) {
      json.key("dataset").object([&] {
        json.field("source_type", "public_dataset");
        json.field("loader", dataset->loader);
        json.field("hf_dataset_name", dataset->repo);
        json.field("hf_split", "train");
        json.field("num_dataset_entries", info.load.trees);
      });
    }
    if (const auto lead = info.aiperf.measurement_start)
      json.field("measurement_start_seconds", to_seconds(*lead));
    if (!submission) return;
    json.field("scenario", info.aiperf.scenario);
    json.field("submission_valid", submission->invalid_reasons.empty());
    json.field("submission_invalid_reasons", submission->invalid_reasons);
  });
}

}  // namespace

void write_figures_by_kind(JsonWriter& json, const Summary& summary) {
  write_figures(json, summary.overall.figures);
  write_groups(json.key("by_kind"), summary.kinds);
}

void write_steady(JsonWriter& json, const RunInfo& info, const Summary& summary) {
  json.key("steady").object_or_null(summary.window.span, [&](Span window) {
    json.field("start_s", to_seconds(window.from - info.start));
    json.field("end_s", to_seconds(window.to - info.start));
    json.field("sustained", summary.backlog.sustained);
    json.field("sustained_reason", unless_empty(summary.backlog.detail));
    write_steady_figures(json, summary.steady.overall.figures);
    json.key("by_kind").object([&] {
      for (const Group& kind : summary.steady.kinds)
        json.key(kind.name).object([&] { write_steady_figures(json, kind.figures); });
    });
  });
  json.field("steady_reason", unless_empty(summary.window.reason));
}

void write_offered(JsonWriter& json, const OfferedLoad& offered) {
  json.object([&] {
    json.field("rps", offered.requests);
    json.field("input_tps", offered.input_tokens);
    json.field("output_tps", offered.output_tokens);
  });
}

void write_summary(JsonWriter& json, const RunData& run, const Summary& summary) {
  json.field("replay_version", run.info.replay_version);
  json.field("schema_version", "1.4");
  json.field("benchmark_id", unless_empty(run.info.id));
  write_our_keys(json, run, summary);
  write_steady(json, run.info, summary);
  write_figures_by_kind(json, summary);
  write_groups(json.key("by_url"), summary.servers);
  write_server_figures(json.key("server"), run, summary.server);
  write_aiperf_context(json, run, summary);
}

std::string summary_json(const RunData& run, const Summary& summary) {
  return json_document([&](JsonWriter& json) {
    write_summary(json, run, summary);
    json.field("label", unless_empty(run.info.label));
  });
}

void write_slices_json(const RunData& run, const std::function<void(std::string_view)>& write) {
  std::string text;
  JsonWriter json(text, JsonWriter::Layout::indented);
  const std::vector<Slice> slices = slices_of(run, run.info.slice_duration);
  const Concurrency concurrency(run);
  const auto write_some = [&](std::span<const Slice> some) {
    std::vector<std::string> items(some.size());
    in_parallel(
        some.size(),
        [&](size_t i) {
          JsonWriter item = json.for_item(items[i]);
          item.object([&] {
            item.field("start_ns", some[i].time.from);
            item.field("end_ns", some[i].time.to);
            if (!some[i].complete) item.field("is_complete", false);
            write_figures(item, figures_of(run, some[i], concurrency));
          });
        },
        4);
    for (const std::string& item : items) json.raw(item);
    write(text);
    text.clear();
  };
  json.object([&] {
    json.field("replay_version", run.info.replay_version);
    if (run.info.simulation) write_source(json, *run.info.simulation);
    json.key("timeslices").array([&] {
      constexpr size_t at_a_time = 256;
      for (size_t from = 0; from < slices.size(); from += at_a_time)
        write_some(std::span(slices).subspan(from, std::min(at_a_time, slices.size() - from)));
    });
    if (run.is_replay()) write_options(json.key("input_config"), run.info);
  });
  write(text + '\n');
}

}  // namespace replay
