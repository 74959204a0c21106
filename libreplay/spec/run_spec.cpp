#include "spec/run_spec.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "protocol/api.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

uint64_t capacity_tokens(std::string_view flag, std::string_view text,
                         const std::optional<KvBytes>& token) {
  constexpr uint64_t most_tokens = 1'000'000'000'000'000;
  try {
    if (!lower_case(trim(text)).ends_with('b')) return parse_count(text, 1, most_tokens);
    const uint64_t bytes = parse_bytes(text);
    if (!token)
      fail(
          "a capacity in bytes needs --kv-bytes-per-token, or the model's config.json as "
          "--model-config");
    if (bytes < token->per_token) fail("{} does not hold one token", in_quotes(text));
    return bytes / token->per_token;
  } catch (const Error& error) {
    fail("{}: {}", flag, error.what());
  }
}

void check_concurrency(const RunSpec& spec) {
  const Pacing& pacing = spec.pacing;
  if (pacing.rate || pacing.concurrency) return;
  if (spec.trace.synthetic.is_wanted())
    fail("synthetic rows have no times; give --concurrency N, or --rate R");
  if (pacing.is_closed_loop() && spec.lanes.count == 0)
    fail("a closed loop needs --concurrency, the number of conversations at a time");
}

void check_shards_and_lanes(const RunSpec& spec) {
  if (spec.shard && !spec.start_at)
    fail("--shard needs --start-at, the same for all shards: $(( $(date +%s) + 60 ))");
  const uint32_t lanes = spec.lanes.count;
  if (lanes == 0) return;
  if (spec.warmup.is_wanted())
    fail(
        "lanes have a warm-up of their own; set it with --lane-warmup-requests or "
        "--lane-warmup-duration");
  if (spec.shard && spec.shard->count > lanes)
    fail("--lanes: {} cannot be shared among {} shards; give the lanes of all shards together",
         lanes, spec.shard->count);
}

void check_backend(const RunSpec& spec) {
  const bool is_simulated = spec.backend == Backend::simulation;
  bool has_url = !spec.urls.empty();
  for (const KindSpec& kind : spec.kinds) {
    has_url |= !kind.urls.empty();
    if (kind.workers > 0 && !is_simulated) {
      fail(
          "--for {0}:workers is a pool of a simulation; give a live run that pool's address with "
          "--for {0}:url=URL",
          kind.kind);
    }
    if (!kind.urls.empty() && spec.backend != Backend::server) {
      fail("--for {0}:url is a real server, and this run uses none; leave it out{1}", kind.kind,
           is_simulated ? fmt::format(", and model its pool with --for {}:workers=N", kind.kind)
                        : "");
    }
    if (is_simulated && (!kind.headers.empty() || kind.api_key))
      fail(
          "--for {}: header and api-key are for a live run, and this one is simulated; leave them "
          "out",
          kind.kind);
  }
  if (!is_simulated && (spec.backend == Backend::stub) == has_url)
    fail("give either --url URL for a real server, or --stub for a dry run");
}

/// A URL that ends in a route names the endpoint, and must agree with one that was chosen.
void settle_endpoint(RunSpec& spec) {
  Endpoint& endpoint = spec.body.endpoint;
  bool is_chosen = spec.has("--endpoint-type") || endpoint != BodyOptions().endpoint;
  std::vector<Url> urls = spec.urls;
  for (const KindSpec& kind : spec.kinds)
    urls.insert(urls.end(), kind.urls.begin(), kind.urls.end());
  for (const Url& url : urls) {
    const auto named = endpoint_at(url.path);
    if (!named) continue;
    if (std::exchange(is_chosen, true) && endpoint != named) {
      fail("--url: {} is the {} route, but the endpoint type is {}; end the URL at /v1",
           url.shown(), name_of(*named), name_of(endpoint));
    }
    endpoint = *named;
  }
  for (const KindSpec& kind : spec.kinds) {
    if (kind.priority && endpoint == Endpoint::messages)
      fail(
          "--for {0}:priority: engines drop that field from the Messages API; use another "
          "--endpoint-type, or a header, as in --for {0}:header='X-Vllm-Priority: -100'",
          kind.kind);
  }
}

/// A dry run leaves alone the deployment that a scenario file or the environment names.
void settle_servers(RunSpec& spec) {
  MetricsOptions& metrics = spec.metrics;
  if (spec.backend != Backend::server) {
    if (!spec.has("--url")) spec.urls.clear();
    if (!spec.has("--gpu-telemetry")) metrics.gpu_urls.clear();
    spec.http.proxy.reset();  // No proxy can reach our loopback.
  }
  if ((spec.backend != Backend::server || !metrics.enabled) && !spec.has("--metrics"))
    metrics.urls.clear();
  if (spec.backend == Backend::server && metrics.enabled) add_from_environment(metrics);
}

}  // namespace

CacheOptions CacheSettings::options() const {
  CacheOptions result{.inclusive = inclusive,
                      .policy = policies.empty() ? Policy::lru : policies.front()};
  for (const auto& [name, capacity] : tiers)
    result.tiers.push_back({name, capacity_tokens("--tier", capacity, token)});
  if (pin) result.pin_tokens = capacity_tokens("--pin", *pin, token);
  return result;
}

bool RunSpec::has(std::string_view flag) const {
  return std::ranges::count(given, flag, &Given::flag) > 0;
}

const Given* RunSpec::first_model_flag() const {
  const auto found = std::ranges::find_if(
      given, [](const Given& one) { return find_setting(one.flag)->role == SettingRole::model; });
  return found != given.end() ? &*found : nullptr;
}

const KindSpec* RunSpec::find_kind(std::string_view name) const {
  const auto found = std::ranges::find(kinds, name, &KindSpec::kind);
  return found != kinds.end() ? &*found : nullptr;
}

bool RunSpec::adds_kinds() const { return std::ranges::any_of(kinds, &KindSpec::is_added); }

bool RunSpec::has_kind_rates() const {
  return std::ranges::any_of(kinds, [&](const KindSpec& kind) {
    return kind.rate || (kind.is_added() && trace.synthetic.is_wanted());
  });
}

void check_source(const RunSpec& spec) {
  std::ranges::for_each(spec.kinds, check_kind);
  const TraceOptions& trace = spec.trace;
  const FixedLoad& load = trace.synthetic;
  if (load.is_wanted() && (!trace.trace.empty() || trace.sha256))
    fail(
        "--isl makes synthetic rows, in place of a trace; leave one out, or change the trace's "
        "lengths with --scale-isl");
  if (!load.is_wanted() && trace.trace.empty() && (!spec.adds_kinds() || trace.sha256))
    fail(
        "TRACE is missing; give a path, a pinned name such as synthetic-enterprise-1h, or --isl "
        "and --osl for synthetic rows");
  if (load.is_wanted() && !trace.shaping.default_output && !load.adds_prefixes)
    fail("--isl needs --osl, the tokens of each reply");
}

RunSpec settled(RunSpec spec) {
  check_source(spec);
  settle_servers(spec);
  settle_endpoint(spec);
  refuse_unused(spec, spec.backend == Backend::simulation ? in_simulate : in_run);
  check_concurrency(spec);
  check_backend(spec);
  check_shards_and_lanes(spec);
  for (const std::string& name : spec.body.session_headers) {
    if (name != correlation_header && has_header(spec.http.headers, name))
      fail("--session-header: --header gives {} a fixed value too; leave one out", name);
  }
  return spec;
}

serving::Overrides deployment_overrides(const RunSpec& spec) {
  serving::Overrides overrides = spec.deployment;
  CacheSettings cache = spec.cache;
  if (std::erase(cache.tiers, std::pair<std::string, std::string>("cpu", "0")) > 0)
    overrides["cpu_tokens"] = "0";
  const CacheOptions wanted = cache.options();
  if (wanted.policy != Policy::lru)
    fail("--policy: a simulated engine evicts by its own rule; leave it out");
  for (const auto& [name, capacity] : wanted.tiers) {
    if (name != "gpu" && name != "cpu") {
      fail("--tier: {} is not simulated; a worker has its pool, gpu, and a host tier, cpu",
           in_quotes(name));
    }
    const char* key = name == "gpu" ? "kv_tokens" : "cpu_tokens";
    if (!overrides.emplace(key, std::to_string(capacity)).second)
      fail("--tier gpu= and --kv-tokens both give the pool; leave one out");
  }
  return overrides;
}

void add_session_header(BodyOptions& body, std::string_view name) {
  if (trim(name).empty() || contains(name, ":") || contains(trim(name), " "))
    fail("{} is not a header's name; give the name alone, such as X-Session-ID", in_quotes(name));
  const std::string header = parse_header(fmt::format("{}:", name)).name;
  const std::string lower = lower_case(header);
  for (const char* taken : {"accept", "authorization", "connection", "content-type", "host",
                            "user-agent", "x-request-id"}) {
    if (lower == taken) fail("{} has another use; choose a name such as X-Session-ID", header);
  }
  if (std::ranges::count(body.session_headers, lower, lower_case) == 0)
    body.session_headers.push_back(header);
}

}  // namespace replay
