#include "drive/options.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace replay {

void check_source(const TraceOptions& trace) {
  const FixedLoad& load = trace.synthetic;
  if (load.is_wanted() && (!trace.trace.empty() || trace.sha256))
    fail(
        "--isl makes synthetic rows, in place of a trace; leave one out, or change the trace's "
        "lengths with --scale-isl");
  if (!load.is_wanted() && trace.trace.empty())
    fail(
        "TRACE is missing; give a path, a pinned name such as synthetic-enterprise-1h, or --isl "
        "and --osl for synthetic rows");
  if (!load.is_wanted() && (load.lengths.input.deviation > 0 || load.shared_prefix > 0))
    fail("--isl-stddev and --shared-prefix are for synthetic rows; give --isl in place of a trace");
  if (trace.shaping.output_deviation > 0 && !trace.shaping.default_output)
    fail("--osl-stddev needs --osl, the mean to vary around");
  if (load.is_wanted() && !trace.shaping.default_output && !load.adds_prefixes)
    fail("--isl needs --osl, the tokens of each reply");
}

void check_options(const RunOptions& options) {
  const WorkloadOptions& workload = options.workload;
  check_source(workload.trace);
  if (workload.trace.synthetic.is_wanted() && !workload.pacing.rate && !workload.pacing.concurrency)
    fail("synthetic rows have no times; give --concurrency N, or --rate R");
  if (workload.pacing.is_closed_loop() && !workload.pacing.rate && !workload.pacing.concurrency &&
      workload.lanes.count == 0)
    fail("a closed loop needs --concurrency, the number of conversations at a time");
  if (options.stub != options.urls.empty() && !options.is_simulated)
    fail("give either --url URL for a real server, or --stub for a dry run");
  if (!options.stub && !options.stub_flags.empty()) {
    fail("{} is an option of the stub; use it with --stub, or on `replay stub`",
         split(options.stub_flags.front(), '=').front());
  }
  const MetricsOptions& metrics = options.metrics;
  if (!metrics.enabled && (!metrics.urls.empty() || !metrics.required_prefixes.empty()))
    fail("--no-metrics contradicts --metrics and --require-metric; leave one out");
  if (options.shard && !options.start_at)
    fail("--shard needs --start-at, the same for all shards: $(( $(date +%s) + 60 ))");
  if (const uint32_t lanes = workload.lanes.count; lanes > 0) {
    if (options.warmup.is_wanted())
      fail(
          "lanes have a warm-up of their own; set it with --lane-warmup-requests or "
          "--lane-warmup-duration");
    if (options.shard && options.shard->count > lanes)
      fail("--lanes: {} cannot be shared among {} shards; give the lanes of all shards together",
           lanes, options.shard->count);
  }
  for (const std::string& name : options.body.session_headers) {
    if (name != correlation_header && has_header(options.http.headers, name))
      fail("--session-header: --header gives {} a fixed value too; leave one out", name);
  }
}

Endpoint choose_endpoint(const std::vector<Url>& urls, std::optional<Endpoint> chosen) {
  for (const Url& url : urls) {
    if (!url.path.ends_with(route_of(Endpoint::completions))) continue;
    const Endpoint named =
        url.path.ends_with(route_of(Endpoint::chat)) ? Endpoint::chat : Endpoint::completions;
    if (chosen.value_or(named) != named) {
      fail("--url: {} is the {} route, but the endpoint type is {}; end the URL at /v1",
           url.shown(), name_of(named), name_of(chosen.value_or(named)));
    }
    chosen = named;
  }
  return chosen.value_or(Endpoint::chat);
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

std::vector<std::string> stub_arguments(const RunOptions& options) {
  std::vector<std::string> flags = options.stub_flags;
  if (!options.body.model.empty()) flags.push_back("--model=" + options.body.model);
  if (const auto limit = options.workload.max_context)
    flags.push_back(fmt::format("--max-context={}", *limit));
  for (const auto& [name, capacity] : options.cache.tiers)
    flags.push_back(fmt::format("--tier={}={}", name, capacity));
  if (options.cache.inclusive) flags.emplace_back("--inclusive");
  flags.push_back(fmt::format("--policy={}", name_of(options.cache.policy)));
  return flags;
}

}  // namespace replay
