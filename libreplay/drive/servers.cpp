#include "drive/servers.hpp"

#include "drive/engine_info.hpp"
#include "drive/preflight.hpp"
#include "http/fetch.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

/// After the probe, since some series appear only with a first request.
void find_metrics(const RunSpec& spec, Servers& servers, RunInfo& info) {
  const MetricsOptions& metrics = spec.metrics;
  servers.endpoints = find_endpoints(metrics, spec.http, servers.targets, servers.secrets);
  apply_advice({check_required(metrics.required_prefixes, servers.endpoints, servers.secrets)},
               spec.force, info.warnings);
  // All shards refuse alike, but only one scrapes.
  if (info.plan.shard.index > 0) servers.endpoints.clear();
  info.server.metrics = {.interval = metrics.interval, .kv_offload = metrics.kv_offload};
  for (const MetricsEndpoint& endpoint : servers.endpoints)
    info.server.metrics.sources.push_back({endpoint.target.url.shown(), endpoint.role});
}

}  // namespace

Servers connect_servers(const RunSpec& spec, PreparedRun& run) {
  Servers servers;
  if (spec.backend == Backend::stub)
    servers.stub = std::make_unique<StubProcess>(stub_arguments(spec));
  servers.targets = make_targets(
      servers.stub ? std::vector{parse_url(servers.stub->url())} : spec.urls, spec.http);
  for (const Target& target : servers.targets) add_secrets(target, servers.secrets);
  add_secrets(spec.body.extra, servers.secrets);

  RunInfo& info = run.info;
  Advice advice;
  const Preflight found = check_servers(servers.targets, spec, servers.secrets, advice);
  if (found.context)
    advise_on_context(run.loaded, info.load.pacing, info.rules, *found.context, advice);
  apply_advice(advice, spec.goes_on_despite_objections(), info.warnings);
  info.source = found.is_stub ? Source::stub : Source::server;
  if (found.simulates) {
    info.warnings.push_back(fmt::format(
        "the times and hits are SIMULATED: the stub served a model of {}; `replay simulate` lists "
        "what lies outside its calibration",
        *found.simulates));
  }
  info.load.body.model = found.model;
  if (found.context) info.server.context_limit = found.context->tokens;
  info.server.template_tokens = found.template_tokens;
  info.server.reports_usage = found.reports_usage;
  info.server.claims_fresh_hits = found.claims_fresh_hits;
  for (Target& target : servers.targets) {
    assume_address(target);
    info.server.urls.push_back(recorded_url(target.url));
  }
  find_metrics(spec, servers, info);
  if (!found.is_stub) info.server.engine = ask_for_engine(servers);
  if (found.is_vllm) add_distinct(info.server.engine.name, "vLLM");
  return servers;
}

std::string recorded_url(const Url& url) { return url.with_path(api_base(url)).shown(); }

Job job_for(const PreparedRun& run, const Servers& servers, Scheduler& scheduler,
            Prompter& prompter) {
  return {.trace = run.loaded.trace,
          .scheduler = scheduler,
          .prompter = prompter,
          .body = run.info.load.body,
          .run_id = run.info.id,
          .targets = servers.targets,
          .secrets = servers.secrets};
}

}  // namespace replay
