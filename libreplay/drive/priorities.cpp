#include "drive/priorities.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "drive/engine_info.hpp"
#include "drive/mix.hpp"
#include "drive/probe.hpp"
#include "http/transport_error.hpp"
#include "scrape/engine.hpp"

namespace replay {
namespace {

struct KnownEngine {
  const EngineMetrics& metrics;
  std::string_view owner;  // In its list of models.
  PriorityStyle style;
};

/// The names in the metrics that a route's first server has at its own address.
std::vector<std::string> metric_names_at(const Route& route, Servers& servers) {
  std::vector<std::string> names;
  for (MetricsEndpoint& endpoint : servers.endpoints) {
    if (endpoint.target.url.origin() != route.targets.front().url.origin()) continue;
    try {
      for (const auto& sample : endpoint.scrape(servers.secrets).exposition.samples)
        std::ranges::replace(names.emplace_back(sample.name), ':', '_');
    } catch (const Error&) {
      continue;  // The server's other answers may tell.
    }
  }
  return names;
}

/// Dynamo comes first, since it takes the requests of the engines behind it.
std::optional<PriorityStyle> style_of(const Preflight& found, const EngineInfo& engine,
                                      const std::vector<std::string>& metric_names) {
  const std::array<KnownEngine, 4> known{
      {{dynamo_engine(), "nvidia", PriorityStyle::dynamo},
       {sglang_engine(), "sglang", PriorityStyle::sglang},
       {vllm_engine(), "vllm", PriorityStyle::vllm},
       {trtllm_engine(), "tensorrt_llm", PriorityStyle::trtllm}}};
  for (const auto& [metrics, owner, style] : known) {
    if (found.owner == owner || engine.name == metrics.name ||
        std::ranges::any_of(metric_names, metrics.owns))
      return style;
  }
  return std::nullopt;
}

/// Some releases refuse a priority that they are not set up for.
void probe_priority(Route& route, const Trace& trace, const Secrets& secrets, Advice& advice) {
  Target& target = route.targets.front();
  std::string refusal;
  try {
    const Reply reply =
        probe(target, route.body.with(trace.kind_fields.at(route.kinds.front())), probe_timeout);
    if (reply.failure) refusal = reply.failure->message;
  } catch (const TransportError& error) {
    refusal = error.what();
  }
  if (refusal.empty()) return;
  advice.objections.push_back(fmt::format(
      "for {}, {}: the probe request failed with its priority: {}; turn on the server's priority "
      "scheduling, or leave the priority out",
      route.own->kind, target.url.shown(), printable(secrets.redact(refusal), 500)));
}

}  // namespace

void send_priorities(const RunSpec& spec, const std::vector<Preflight>& found, Servers& servers,
                     PreparedRun& run) {
  Advice advice;
  for (size_t place = 0; place < found.size(); ++place) {
    Route& route = servers.routes.all[place];
    const bool is_asked = route.own != nullptr && route.own->priority;
    const std::string url = route.targets.front().url.shown();
    const bool is_stub = found[place].is_stub;
    const EngineInfo engine = is_stub ? EngineInfo() : ask_for_engine(route.targets, servers);
    auto style = style_of(found[place], engine,
                          is_stub ? std::vector<std::string>() : metric_names_at(route, servers));
    if (!style && is_asked) {
      fail(
          "--for {0}:priority: {1} does not show itself as vLLM, SGLang, Dynamo or TensorRT-LLM, "
          "so the field for a priority is not known; send your server's own with --for "
          "{0}:extra=JSON or --for {0}:header='NAME: VALUE'",
          route.own->kind, url);
    }
    if (!style) continue;
    if (style == PriorityStyle::sglang &&
        engine.setting("schedule_low_priority_values_first") == "true")
      style = PriorityStyle::sglang_low_first;
    set_priorities(spec, route.kinds, *style, run.loaded.trace);
    if (!is_asked) continue;
    if (spec.probe) probe_priority(route, run.loaded.trace, servers.secrets, advice);
    if (engine.ignores_priorities()) {
      advice.warnings.push_back(
          fmt::format("the priority of {} has no effect, as {} was started without "
                      "--enable-priority-scheduling",
                      route.own->kind, url));
    }
  }
  apply_advice(advice, spec.goes_on_despite_objections(), run.info.warnings);
}

}  // namespace replay
