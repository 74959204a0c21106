#include "drive/servers.hpp"

#include "base/json_writer.hpp"
#include "drive/engine_info.hpp"
#include "drive/mix.hpp"
#include "drive/preflight.hpp"
#include "drive/priorities.hpp"
#include "drive/probe.hpp"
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
}

/// All shards find and refuse alike, but only one scrapes.
void note_metrics(const MetricsOptions& metrics, Servers& servers, RunInfo& info) {
  if (info.plan.shard.index > 0) servers.endpoints.clear();
  info.server.metrics = {.interval = metrics.interval, .kv_offload = metrics.kv_offload};
  for (const MetricsEndpoint& endpoint : servers.endpoints)
    info.server.metrics.sources.push_back({endpoint.target.url.shown(), endpoint.role});
}

/// What the preflight found on each route. Throws an Error to refuse the run.
std::vector<Preflight> check_routes(const RunSpec& spec, Servers& servers, PreparedRun& run) {
  RunInfo& info = run.info;
  Advice advice;
  std::vector<Preflight> all;
  std::map<ContextLimit, std::set<uint32_t>> kinds_by_limit;
  for (Route& route : servers.routes.all) {
    const Preflight& found = all.emplace_back(check_servers(route, spec, servers.secrets, advice));
    if (found.context)
      kinds_by_limit[*found.context].insert(route.kinds.begin(), route.kinds.end());
    route.body.model = found.model;
  }
  for (const auto& [limit, kinds] : kinds_by_limit)
    advise_on_context(run.loaded, info.load.pacing, info.rules, limit, advice, kinds);
  apply_advice(advice, spec.goes_on_despite_objections(), info.warnings);
  return all;
}

/// The run's model is that of the kinds that have none of their own, if there are such.
void settle_models(const Routes& routes, PreparedRun& run) {
  BodyOptions& body = run.info.load.body;
  Trace& trace = run.loaded.trace;
  for (const Route& route : routes.all) {
    if (body.model.empty() && (route.own == nullptr || !route.own->model))
      body.model = route.body.model;
    if (route.own != nullptr)
      set_field(trace.kind_fields[route.kinds.front()], {"model", json_string(route.body.model)});
  }
  trace.run_fields = body.fields();
}

void note_findings(const std::vector<Preflight>& all, RunInfo& info) {
  const Preflight& first = all.front();
  info.source = std::ranges::any_of(all, &Preflight::is_stub) ? Source::stub : Source::server;
  info.server.template_tokens = first.template_tokens;
  info.server.reports_usage = first.reports_usage;
  std::optional<std::string> simulates;
  for (const Preflight& found : all) {
    if (found.simulates) simulates = found.simulates;
    if (found.context)
      info.server.context_limit =
          std::max(info.server.context_limit.value_or(0), found.context->tokens);
    // The verdict then takes each template from the replies.
    if (found.template_tokens != first.template_tokens) info.server.template_tokens.reset();
    info.server.claims_fresh_hits |= found.claims_fresh_hits;
    info.server.forces_lengths &= found.forces_lengths;
    if (found.owner == "vllm" && !found.is_stub) add_distinct(info.server.engine.name, "vLLM");
  }
  if (const BodyOptions& body = info.load.body; !info.server.forces_lengths && body.ignore_eos) {
    info.warnings.push_back(fmt::format(
        "the output's length cannot be forced through {}, so replies may be shorter than the "
        "trace's, and only their limit is judged; for exact lengths, use --endpoint-type chat",
        body.endpoint == Endpoint::messages ? "the Messages API" : "this server's Responses API"));
  }
  if (!simulates) return;
  info.warnings.push_back(fmt::format(
      "the times and hits are SIMULATED: the stub served a model of {}; `replay simulate` lists "
      "what lies outside its calibration",
      *simulates));
}

}  // namespace

Servers connect_servers(const RunSpec& spec, PreparedRun& run) {
  Servers servers;
  if (spec.backend == Backend::stub)
    servers.stub = std::make_unique<StubProcess>(stub_arguments(spec));
  servers.routes =
      routes_of(spec, servers.stub ? std::vector{parse_url(servers.stub->url())} : spec.urls,
                run.loaded.trace);
  for (const Route& route : servers.routes.all) {
    for (const Target& target : route.targets) add_secrets(target, servers.secrets);
    add_secrets(route.body.extra, servers.secrets);
  }
  add_secrets(spec.body.extra, servers.secrets);

  RunInfo& info = run.info;
  const std::vector<Preflight> found = check_routes(spec, servers, run);
  settle_models(servers.routes, run);
  servers.targets = servers.routes.servers();
  for (Target& target : servers.targets) {
    assume_address(target);
    info.server.urls.push_back(recorded_url(target.url));
  }
  find_metrics(spec, servers, info);
  if (has_priorities(spec)) send_priorities(spec, found, servers, run);
  note_metrics(spec.metrics, servers, info);
  if (!std::ranges::any_of(found, &Preflight::is_stub))
    info.server.engine = ask_for_engine(servers.targets, servers);
  note_findings(found, info);
  if (std::ranges::any_of(run.loaded.trace.rows, &Row::has_last_reply)) {
    Route& route = servers.routes.all.front();
    run.turn_tokens = spec.probe ? tokens_of_turn(route.targets.front(), route.body) : 0;
  }
  return servers;
}

Job job_for(const PreparedRun& run, const Servers& servers, Scheduler& scheduler,
            Prompter& prompter) {
  return {.trace = run.loaded.trace,
          .scheduler = scheduler,
          .prompter = prompter,
          .body = run.info.load.body,
          .run_id = run.info.id,
          .routes = servers.routes,
          .targets = servers.targets,
          .secrets = servers.secrets};
}

}  // namespace replay
