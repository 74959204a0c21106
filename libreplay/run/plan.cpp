#include "run/plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/terminal.hpp"
#include "dispatch/schedule.hpp"
#include "http/fetch.hpp"
#include "results/goodput.hpp"
#include "run/preflight.hpp"

namespace replay {
namespace {

/// Refuses the run or, under --force, keeps the objections as warnings for its verdict.
void heed(const Advice& advice, bool force, RunInfo& info) {
  if (!advice.objections.empty() && !force) {
    fail("{}\nNo trace row was sent. --force runs it all the same.", join(advice.objections, "\n"));
  }
  for (const std::string& objection : advice.objections) {
    info.warnings.push_back("forced: " + objection);
  }
  info.warnings.insert(info.warnings.end(), advice.warnings.begin(), advice.warnings.end());
}

/// One thread for as long as it is mostly idle, and never more than half of the cores: the server
/// is often on the same machine.
uint32_t suitable_threads(const Trace& trace, const RunInfo& info) {
  const Selection& selected = info.selected;
  constexpr double events_per_thread_second = 30'000;
  constexpr double events_per_request = 5;  // What a request costs, in tokens read.
  double events = 0;
  for (const Row& row : std::span(trace.rows).first(info.whole.rows)) {
    if (info.shard.has(row)) events += events_per_request + row.output_length;
  }
  constexpr double events_per_stream_second = 100;
  const double rate = info.pacing.closed_loop
                          ? info.pacing.concurrency.value_or(1) * events_per_stream_second
                          : events / std::max(to_seconds(selected.last_due), 10.0);
  const double wanted = rate / events_per_thread_second;
  return static_cast<uint32_t>(
      std::clamp<double>(std::ceil(wanted), 1, std::clamp(usable_cores() / 2, 1U, 16U)));
}

RunInfo start_info(const RunOptions& options, const LoadedTrace& loaded) {
  const Trace& trace = loaded.trace;
  RunInfo info{
      .replay_version = std::string(version()),
      .id = fmt::format("{:012x}", fresh_seed() >> 5U),
      .command = options.command,
      .trace = loaded.identity,
      .block_size = trace.block_size,
      .shaped = loaded.shaped,
      .seed = options.seed.value_or(
          options.shard
              ? hash_numbers({static_cast<uint64_t>(options.start_at.value_or(0ns).count())}) >> 11U
              : fresh_seed()),
      .body = options.body,
      .pacing = options.plan.pacing,
      .rules = options.plan.rules,
      .warmup = options.warmup,
      .aiperf = options.aiperf,
      .cache = options.cache,
      .slice_duration = options.slice_duration,
      .warnings = loaded.findings.warnings};
  info.pacing.closed_loop = loaded.closed_loop;
  if (loaded.closed_loop) info.pacing.concurrency = info.pacing.concurrency.value_or(1);
  info.shard = options.shard.value_or(Shard());
  info.selected = select_rows(trace, info.pacing, info.shard);
  info.whole = select_rows(trace, info.pacing);
  info.threads = options.threads.value_or(suitable_threads(trace, info));
  for (const Row& row : trace.rows) {
    if (row.turn > 0) info.appends_history = info.appends_history == true || trace.appends(row);
  }
  return info;
}

/// Throws for rows that the completions endpoint has no form for.
void check_endpoint(const LoadedTrace& loaded, Endpoint endpoint) {
  const Trace& trace = loaded.trace;
  for (const Row& row : trace.rows) {
    const bool has_messages = trace.contents[row.content].mode == Content::Mode::messages;
    if (endpoint == Endpoint::chat || (!has_messages && row.history_length == 0)) continue;
    fail("{}:{}: {}: the completions endpoint takes one text; use --endpoint-type chat{}",
         loaded.identity.file, row.line, has_messages ? "messages" : "session_id",
         has_messages ? "" : " or --history none");
  }
}

void check_start(const RunOptions& options) {
  if (!options.start_at || *options.start_at > unix_now()) return;
  fail(
      "--start-at: that was {} ago; give a time by which every shard has started and checked its "
      "server",
      format_duration(unix_now() - *options.start_at));
}

void plan_corpus(Plan& plan, const fs::path& file) {
  plan.corpus = std::make_unique<Corpus>(file);
  plan.info.corpus_sha256 = plan.corpus->sha256();
  plan.loaded.findings.notices.push_back(fmt::format("--corpus: kept {} of its words and marks: {}",
                                                     format_percent(plan.corpus->share_kept()),
                                                     count_of(plan.corpus->size(), "token")));
}

/// After the probe, since some series appear only with a first request.
void plan_metrics(Plan& plan, const RunOptions& options) {
  const MetricsOptions& metrics = options.metrics;
  plan.endpoints = find_endpoints(metrics, options.http, plan.targets, plan.secrets);
  heed({.objections = check_required(metrics.required_prefixes, plan.endpoints, plan.secrets)},
       options.force, plan.info);
  if (plan.info.shard.index > 0)
    plan.endpoints.clear();  // All shards refuse alike, but one scrapes.
  plan.info.metrics = {.interval = metrics.interval, .kv_offload = metrics.kv_offload};
  for (const MetricsEndpoint& endpoint : plan.endpoints) {
    plan.info.metrics.sources.push_back({endpoint.target.url.shown(), endpoint.role});
  }
}

std::string describe_metrics(const MetricsInfo& metrics) {
  std::vector<std::string> parts;
  parts.reserve(metrics.sources.size());
  for (const auto& [url, role] : metrics.sources) {
    parts.push_back(role == Role::none
                        ? url
                        : fmt::format("{} ({})", url, role_names.at(static_cast<size_t>(role))));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string describe_server(const RunInfo& info) {
  std::vector<std::string> parts{fmt::format("model {}", in_quotes(info.body.model))};
  if (const auto limit = info.server.context_limit) {
    parts.push_back(fmt::format("context limit {}", format_count(*limit)));
  }
  if (const auto added = info.server.template_tokens) {
    parts.push_back(fmt::format("template {:+} tokens", *added));
  }
  if (const auto usage = info.server.reports_usage) {
    parts.emplace_back(*usage ? "usage reported"
                              : "no usage reported, so counts will be estimates");
  }
  return join(parts, ", ");
}

}  // namespace

Plan make_plan(const RunOptions& options) {
  check_start(options);
  check_output(options.output);
  Plan plan{.loaded = load_trace(options.plan.trace)};
  plan.loaded.require_sound();
  for (const fs::path& file : prefixed_paths(options.output)) {
    std::error_code ignored;
    if (fs::equivalent(file, plan.loaded.identity.file, ignored))
      fail("the export prefix would give the records the name of the trace, {}; choose another",
           file.string());
  }
  RunInfo& info = plan.info = start_info(options, plan.loaded);
  check_slos(info.rules.slos, info.whole, info.body.stream);
  check_endpoint(plan.loaded, info.body.endpoint);
  if (options.corpus) plan_corpus(plan, *options.corpus);
  // AIPerf goes on whatever it finds.
  const bool force = options.force || options.aiperf.decide_exit;
  Advice on_schedule;
  advise_on_schedule(plan.loaded.trace, info.whole, info.rules, on_schedule);
  heed(on_schedule, force, info);

  if (options.stub) plan.stub = std::make_unique<StubProcess>(options.stub_flags);
  plan.targets = make_targets(plan.stub ? std::vector{parse_url(plan.stub->url())} : options.urls,
                              options.http);
  for (const Target& target : plan.targets) add_secrets(target, plan.secrets);
  add_secrets(options.body.extra, plan.secrets);
  Advice on_servers;
  const Preflight found = check_servers(plan.targets, options, plan.secrets, on_servers);
  if (found.context) {
    advise_on_context(plan.loaded.trace, info.whole, info.rules, *found.context, on_servers);
  }
  heed(on_servers, force, info);
  info.body.model = found.model;
  info.server = found.facts;
  for (Target& target : plan.targets) {
    assume_address(target);
    info.urls.push_back(target.url.with_path(api_base(target.url)).shown());
  }
  plan_metrics(plan, options);
  check_start(options);
  return plan;
}

std::string describe(const Plan& plan, const fs::path& folder) {
  const RunInfo& info = plan.info;
  return fmt::format("Replaying {} against {}{}\n{}", info.trace.name,
                     info.server.is_stub ? "the stub at " : "", join(info.urls, ", "),
                     format_table({{"sha256", describe_pin(info.trace)},
                                   {"rows", describe_load(info.selected)},
                                   {"block size", describe_block_size(plan.loaded)},
                                   {"requests", describe_pacing(info)},
                                   {"server", describe_server(info)},
                                   {"metrics", describe_metrics(info.metrics)},
                                   {"seed", std::to_string(info.seed)},
                                   {"folder", folder.string()}},
                                  2));
}

}  // namespace replay
