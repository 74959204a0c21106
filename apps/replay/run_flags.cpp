#include "run_flags.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "compat/translate.hpp"
#include "flags.hpp"
#include "model_flags.hpp"
#include "stub_flags.hpp"

namespace replay {
namespace {

/// A repeatable flag whose values replace those of a scenario file.
Flag list_flag(const RunArguments& arguments, Flag flag, auto& list) {
  flag.set = [&arguments, &list, original = flag](std::string_view text) {
    if (!arguments.has(original.name)) list.clear();
    original.set(text);
  };
  return repeatable(std::move(flag));
}

/// The scenario comes first, so that the other flags override it.
Flags source_flags(RunArguments& arguments) {
  const auto apply = [&arguments](std::string_view text) {
    const Settings settings = read_scenario(as_text(text));
    apply_settings(settings, arguments.options);
    if (settings.contains("endpoint.type")) arguments.endpoint = arguments.options.body.endpoint;
  };
  return Flags{repeated_as(
             Repeat::may_pin_seed,
             {"--config", "FILE",
              "Take options from an AIPerf scenario file; those on the command line override it",
              apply})} +
         trace_flags(arguments.options.workload.trace);
}

Flags warmup_flags(Warmup& warmup) {
  return {option("--warmup-requests", "N",
                 "Warm up with this many requests, which share no prefix with the measured ones",
                 warmup.requests, as_count(1, limits::rows)),
          option("--warmup-duration", "TIME", "Warm up for this long", warmup.duration,
                 parse_positive_duration),
          option("--warmup-concurrency", "N",
                 "Concurrent warm-up requests (default 8, or --concurrency if that is less)",
                 warmup.concurrency, as_count(1, 1'000'000))};
}

Flags server_flags(RunArguments& arguments) {
  RunOptions& options = arguments.options;
  HttpOptions& http = options.http;
  return {
      repeated_as(
          Repeat::without_credentials,
          list_flag(
              arguments,
              {"--url", "URL",
               "The address of an OpenAI-compatible server. Repeat it to use several in rotation",
               [&](std::string_view text) { options.urls.push_back(parse_url(text)); }},
              options.urls)),
      toggle("--stub", "Make a dry run against the built-in stub server, in place of --url",
             options.stub),
      option("--model", "NAME",
             "The model to ask for (default: the only one that the server lists)",
             options.body.model, as_text),
      repeated_as(
          Repeat::api_key,
          option("--api-key", "KEY", "The API key to send (default: the variable OPENAI_API_KEY)",
                 http.api_key, parse_api_key)),
      repeated_as(Repeat::header_name, repeatable({"--header", "'NAME: VALUE'",
                                                   "Add this header to every request. Repeatable",
                                                   [&](std::string_view text) {
                                                     set_header(http.headers, parse_header(text));
                                                   }})),
      option("--ca-file", "FILE",
             "Trust the certificate authorities in this file, in place of the system's",
             http.tls.ca_file, as_text),
      toggle("--insecure", "Do not check the server's certificate", http.tls.insecure),
      repeated_as(
          Repeat::without_credentials,
          option("--proxy", "URL", "Go through an HTTP proxy. Proxy variables are never used",
                 http.proxy, parse_url)),
      option("--wait-ready", "TIME", "Wait this long for a server that is starting (default 0)",
             options.wait_ready, as_duration),
      toggle("--no-probe", "Send no trial request before the run", options.probe, false),
      toggle("--force", "Start the run even if the checks before it object", options.force),
  };
}

Flags request_flags(RunArguments& arguments) {
  BodyOptions& body = arguments.options.body;
  return {
      option("--endpoint-type", "TYPE",
             "The API to call: chat or completions (default: the one in the URL, or else chat)",
             arguments.endpoint, parse_endpoint),
      toggle("--no-stream", "Ask for whole replies, not streams; TTFT and ITL are then unknown",
             body.stream, false),
      toggle("--no-include-usage",
             "Do not ask for token counts in streams, for a server that rejects stream_options",
             body.include_usage, false),
      toggle("--no-ignore-eos",
             "Do not send ignore_eos, so replies may be shorter than the trace's", body.ignore_eos,
             false),
      toggle("--legacy-max-tokens", "Send max_tokens in place of max_completion_tokens",
             body.legacy_max_tokens),
      repeated_as(
          Repeat::extra_json,
          repeatable({"--extra", "JSON", R"(Add fields to every body: '{"temperature": 0}')",
                      [&](std::string_view text) { merge_extra(body.extra, text); }})),
      repeatable({"--session-header", "NAME",
                  "Repeat the conversation's id in this header, for a router that keeps sessions "
                  "on one worker. Repeatable",
                  [&](std::string_view text) { add_session_header(body, text); }}),
      option("--corpus", "FILE", "Make the prompts from this text, in place of random words",
             arguments.options.corpus, as_text),
      repeated_as(
          Repeat::left_out,
          option(
              "--seed", "N",
              "The seed of the prompts' text (default: a new one, so that the cache starts cold)",
              arguments.options.seed, parse_seed)),
  };
}

Flags schedule_flags(RunArguments& arguments) {
  RunOptions& options = arguments.options;
  Pacing& pacing = options.workload.pacing;
  Rules& rules = options.workload.rules;
  return plan_flags(options.workload) +
         Flags{
             option("--stall", "TIME",
                    "Count it as a stall if the server sends no token for this long (default 30s)",
                    rules.stall, parse_positive_duration),
             option("--max-lateness", "TIME",
                    "The run is valid only if 99% of the requests are sent within this time of "
                    "schedule (default 250ms)",
                    rules.max_lateness, as_duration),
             option("--max-length-error", "SHARE",
                    "The largest share by which the server's token counts may differ from those "
                    "asked for; 1 turns off the check workload (default 0.1)",
                    rules.max_length_error, parse_fraction),
             list_flag(arguments, slo_flag(rules.slos), rules.slos),
             concurrency_flag(pacing),
             {"--grace-period", "TIME",
              "Wait this long for replies after --duration, or else after the last send or token "
              "(default 300s, and 30m in the lanes' warm-up)",
              [&](std::string_view text) {
                pacing.grace_period = as_duration(text);
                options.workload.lanes.warmup_grace_period = pacing.grace_period;
              }},
             option("--timeout", "TIME", "Fail a request that takes longer than this (default 1h)",
                    pacing.timeout, parse_positive_duration),
             option("--threads", "N",
                    "The number of threads that send requests (default: chosen from the load and "
                    "the cores)",
                    options.threads, as_count(1, 256)),
         };
}

Flags metrics_flags(RunArguments& arguments) {
  MetricsOptions& metrics = arguments.options.metrics;
  return {
      repeated_as(Repeat::without_credentials,
                  list_flag(arguments,
                            {"--metrics", "[ROLE=]URL",
                             "A Prometheus endpoint to scrape. Repeatable. ROLE is unified, "
                             "prefill or decode (default: /metrics of --url)",
                             [&](std::string_view text) {
                               metrics.urls.push_back(parse_metrics_url(text));
                             }},
                            metrics.urls)),
      toggle("--no-metrics", "Do not scrape any server's metrics", metrics.enabled, false),
      option("--metrics-interval", "TIME", "The time between scrapes (default 1s)",
             metrics.interval, parse_positive_duration),
      repeatable(
          {"--require-metric", "PREFIX",
           "Refuse the run unless the server has a metric whose name begins with this",
           [&](std::string_view text) { metrics.required_prefixes.push_back(as_text(text)); }}),
      option("--kv-offload", "on|off",
             "Whether the server offloads KV cache to CPU memory. With off, a missing counter of "
             "CPU hits counts as 0",
             metrics.kv_offload,
             [](std::string_view text) { return as_either(text, "on", "off"); }),
      repeated_as(Repeat::without_credentials,
                  list_flag(arguments,
                            {"--gpu-telemetry", "URL",
                             "A DCGM exporter to scrape for the GPUs' power and use. Repeatable",
                             [&](std::string_view text) {
                               metrics.gpu_urls.push_back(parse_metrics_url(text));
                             }},
                            metrics.gpu_urls)),
  };
}

std::string as_label(std::string_view text) {
  std::string label = as_text(printable(text));
  if (label.size() > limits::label_bytes)
    fail("the text has {} bytes; shorten it to {}", label.size(), limits::label_bytes);
  return label;
}

Flags output_flags(RunArguments& arguments) {
  RunOptions& options = arguments.options;
  return {
      repeated_as(
          Repeat::left_out,
          option("-o,--out", "DIR",
                 "The folder for the records and the report (default: a new one under artifacts/)",
                 options.output.folder, as_text)),
      repeated_as(Repeat::left_out,
                  toggle("--overwrite", "Replace an earlier run in the folder of --out",
                         options.output.overwrite)),
      option("--label", "TEXT", "A name for the run, which its report and comparisons show",
             options.label, as_label),
      gpus_flag(options.gpus),
      option("--slice-duration", "TIME",
             "The width of the slices in the timeslices file (default 1s)", options.slice_duration,
             parse_positive_duration),
      repeated_as(Repeat::left_out, toggle("--json", "Print the summary as JSON", arguments.json)),
  };
}

/// The stub's own flags, checked here and passed on to it.
Flags forwarded_stub_flags(RunArguments& arguments) {
  Flags flags = stub_flags(arguments.stub) + stub_shortcut_flags(arguments.stub.faults);
  for (Flag& flag : flags) {
    flag.set = [&arguments, original = flag](std::string_view text) {
      original.set(text);
      arguments.options.stub_flags.push_back(
          original.value.empty() ? original.name : fmt::format("{}={}", original.name, text));
    };
  }
  return flags;
}

/// The stub gets all that describes its model, and the run predicts no hits beside it.
void pass_model_to_stub(const RunArguments& arguments, RunOptions& run) {
  const Given* flag = find_model_flag(arguments.given);
  if (flag == nullptr) return;
  if (!run.stub) {
    fail("{} is for a model of a deployment; use it with --stub, or on `replay simulate`",
         flag->name);
  }
  const ModelOptions model = model_options(arguments.given, arguments.cache);
  if (!model.like) fail("{} changes the model of --like; give that too", flag->name);
  run.stub_flags.push_back("--like=" + model.like->string());
  for (const auto& [key, value] : model.overrides) {
    const std::string name = key == "cpu_tokens" ? "--tier=cpu" : serving::Setting{key}.flag();
    run.stub_flags.push_back(fmt::format("{}={}", name, value));
  }
}

void refuse_live_flags(const std::vector<Given>& given) {
  RunArguments unused;
  std::vector<std::string> taken;
  for (const FlagGroup& group : simulation_flags(unused)) {
    for (const Flag& flag : group.flags) taken.emplace_back(split(flag.name, ',').back());
  }
  for (const Given& flag : given) {
    if (std::ranges::count(taken, flag.name) == 0)
      fail("{} is for a live run, and this one is simulated; leave it out", flag.name);
  }
}

Flags only(Flags flags, std::initializer_list<std::string_view> names) {
  std::erase_if(flags, [&](const Flag& flag) { return std::ranges::count(names, flag.name) == 0; });
  return flags;
}

}  // namespace

bool RunArguments::has(std::string_view flag) const {
  return std::ranges::count(given, flag, &Given::name) > 0;
}

RunOptions RunArguments::complete(Against against) const {
  RunOptions run = options;
  run.is_simulated = against == Against::model;
  run.command = repeat_command(run.is_simulated ? "simulate" : "run", given);
  if (run.is_simulated) {
    refuse_live_flags(given);
    run.stub_flags.clear();
    run.metrics = {};
  } else {
    pass_model_to_stub(*this, run);
  }
  // A dry run leaves alone the deployment that a scenario names.
  if ((run.stub || run.is_simulated) && !has("--url")) run.urls.clear();
  if ((run.stub || !run.metrics.enabled) && !has("--metrics")) run.metrics.urls.clear();
  if (run.stub && !has("--gpu-telemetry")) run.metrics.gpu_urls.clear();
  // A trace takes the place of a scenario's synthetic dataset.
  if (has("TRACE") && run.workload.trace.synthetic.adds_prefixes) run.workload.trace.synthetic = {};
  check_options(run);
  // What a scenario says of its own trace and route gives way with them.
  if (has("TRACE")) {
    run.workload.trace.format.reset();
    run.workload.trace.hub_repo.reset();
    run.workload.trace.inline_rows.reset();
    run.aiperf.dataset.reset();
  }
  run.aiperf.is_overridden = true;  // Only `profile` holds every option to a scenario's rules.
  if (has("--max-rows")) run.workload.counts_are_aiperfs = false;
  if (has("--loop") || has("--shuffle") || has("--ramp")) run.workload.drops_unused = false;
  if (has("--endpoint-type")) run.body.path.reset();
  run.body.endpoint = choose_endpoint(run.urls, endpoint);
  if (run.is_simulated) return run;
  if (!has("--like")) run.cache = cache.options_with_one_policy();
  if (!run.stub && run.cache.tiers.empty() && !cache.policies.empty()) {
    fail("--policy is about tiers; give them with --tier");
  }
  // The variables describe the real deployment, which a dry run must leave alone.
  if (run.metrics.enabled && !run.stub) add_from_environment(run.metrics);
  if (run.stub) run.http.proxy.reset();  // No proxy can reach our loopback.
  return run;
}

std::vector<FlagGroup> run_flags(RunArguments& arguments) {
  RunOptions& options = arguments.options;
  return {
      {"Trace", source_flags(arguments)},
      {"Synthetic load", synthetic_flags(options.workload.trace)},
      {"Server", server_flags(arguments)},
      {"Schedule and verdict", schedule_flags(arguments)},
      {"Shaping", shaping_flags(options.workload)},
      {"Agent trees", agent_flags(options.workload)},
      {"Requests", request_flags(arguments) + warmup_flags(options.warmup)},
      {"The server's cache, to predict its hits (with --stub, also the stub's)",
       cache_flags(arguments.cache,
                   "A cache tier and its size, such as gpu=3M (tokens) or gpu=60GB. Repeat it for "
                   "further tiers, the fastest first",
                   "The eviction policy: lru, slru or lfu (default lru)")},
      {"Server metrics", metrics_flags(arguments)},
      {"Results", output_flags(arguments)},
      {"A model of a deployment (also --max-running, --page-size and --tier cpu=)",
       Flags{like_flag("With --stub: behave as the deployment of this run folder or model file")} +
           deployment_flags_beside_stub()},
      {"With --stub", forwarded_stub_flags(arguments)}};
}

std::vector<FlagGroup> simulation_flags(RunArguments& arguments) {
  RunOptions& options = arguments.options;
  Flags schedule = schedule_flags(arguments);
  std::erase_if(schedule, [](const Flag& flag) {
    return flag.name == "--threads" || flag.name == "--max-lateness" ||
           flag.name == "--max-length-error";
  });
  // These are taken so that a run's command needs few changes.
  Flags unlisted = only(server_flags(arguments), {"--model"}) +
                   only(request_flags(arguments), {"--seed"}) + warmup_flags(options.warmup);
  for (Flag& flag : unlisted) flag.help.clear();
  return {
      {"Trace", source_flags(arguments)},
      {"Synthetic load", synthetic_flags(options.workload.trace)},
      {"Deployment (each flag overrides the model's value)",
       Flags{like_flag("A run folder to calibrate on, or a file from `replay calibrate`. Without "
                       "it, --kv-tokens gives cache figures alone")} +
           deployment_flags() + host_tier_flags(arguments.cache)},
      {"Schedule and verdict", schedule + only(server_flags(arguments), {"--force"}) + unlisted},
      {"Shaping", shaping_flags(options.workload)},
      {"Agent trees", agent_flags(options.workload)},
      {"Results", output_flags(arguments)}};
}

}  // namespace replay
