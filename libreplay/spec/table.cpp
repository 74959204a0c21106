// Every setting of a run, declared once. Its flag, its help, its place in run.json and in the
// report's command, and the checks of `compare`, `merge` and resuming all follow from that.

#include <algorithm>
#include <vector>

#include "base/limits.hpp"
#include "protocol/api.hpp"
#include "spec/declaration.hpp"
#include "spec/launcher.hpp"

namespace replay::declare {
namespace {

using Settings = std::vector<Setting>;
using Text = std::string_view;

constexpr CommandSet in_any_run = in_run | in_simulate;
constexpr CommandSet in_any_workload = in_validate | in_analyze | in_any_run;

Nanos any_duration(Text text) { return parse_duration(text); }

// Which rows are sent, and when.

constexpr Need a_trace_file{
    [](const RunSpec& spec, CommandSet) { return !spec.trace.synthetic.is_wanted(); },
    "is about a trace's file, and --isl makes rows without one; leave it out"};
constexpr Need synthetic_rows{
    [](const RunSpec& spec, CommandSet) { return spec.trace.synthetic.is_wanted(); },
    "is for synthetic rows; give --isl in place of a trace"};
constexpr Need lanes{[](const RunSpec& spec, CommandSet) { return spec.lanes.count > 0; },
                     "is about lanes; add --lanes N, or leave it out"};

/// What a scenario file says of its own dataset gives way to the trace.
void set_trace(RunSpec& spec, Text text) {
  TraceOptions& trace = spec.trace;
  trace.trace = parse_text(text);
  if (trace.synthetic.adds_prefixes) trace.synthetic = {};
  trace.format = trace.hub_repo = trace.inline_rows = std::nullopt;
  spec.aiperf.dataset.reset();
}

Settings trace_settings() {
  return {
      setting("--config", "FILE", &RunSpec::scenario_file)
          .only(in_any_run)
          .in_command(InCommand::may_pin_seed)
          .help("Take options from an AIPerf scenario file; those on the command line override it"),
      setting("TRACE", "TRACE", &TraceOptions::trace)
          .applied_by(set_trace)
          .help("The trace: a file, a folder of Weka traces, - for standard input, or a pinned "
                "name such as synthetic-enterprise-1h"),
      setting("--sha256", "HEX", &TraceOptions::sha256)
          .parsed_by(parse_sha256)
          .help("Refuse the trace unless its file has this hash"),
      setting("--lock", "FILE", &TraceOptions::lock)
          .help("The lock file with the pinned traces (default: REPLAY_LOCK, else a lock.yaml "
                "beside or above the trace, then the shipped one)"),
      setting("--block-size", "N", &TraceOptions::block_size)
          .range(1, limits::tokens)
          .help("How many tokens each hash id stands for (default: from the lock file, or else "
                "inferred from the rows)"),
      setting("--time-unit", "UNIT", &TraceOptions::time_unit)
          .parsed_by(parse_time_unit)
          .needs(a_trace_file)
          .help("The unit of numeric timestamps: s, ms, us, ns, or d for a spreadsheet's days "
                "(default: ms in Mooncake's format, else s)"),
  };
}

Settings synthetic_settings() {
  return {
      setting("--isl", "TOKENS", &Normal::mean)
          .range(1, limits::tokens)
          .help("In place of a trace, make prompts of this length. It needs --osl, one of "
                "--concurrency and --rate, and one of --max-rows and --duration"),
      setting("--isl-stddev", "TOKENS", &Normal::deviation)
          .range(0, limits::tokens)
          .needs(synthetic_rows)
          .help_with_default("The standard deviation of --isl"),
      setting("--shared-prefix", "TOKENS", &FixedLoad::shared_prefix)
          .range(0, limits::tokens)
          .needs(synthetic_rows)
          .help_with_default("How many tokens of --isl are the same in every prompt"),
  };
}

template <std::optional<double> Shaping::* End>
void set_offset(RunSpec& spec, Text text) {
  if (spec.trace.shaping.raw_offsets) fail("the scenario has offsets of its own; keep one kind");
  spec.trace.shaping.*End = to_ms(parse_duration(text));
}

Settings shaping_settings() {
  return {
      setting("--start-offset", "TIME", &Shaping::from_ms)
          .applied_by(set_offset<&Shaping::from_ms>)
          .help("Skip the rows before this time into the trace"),
      setting("--end-offset", "TIME", &Shaping::to_ms)
          .applied_by(set_offset<&Shaping::to_ms>)
          .help("Skip the rows after this time into the trace"),
      setting("--kind", "KIND", &Shaping::kinds)
          .lists(parse_text)
          .help("Keep only the rows of this kind. Repeatable"),
      setting("--scale-isl", "X", &Shaping::input_scale)
          .help("Multiply each prompt's length by this factor; shared prefixes stay shared"),
      setting("--scale-osl", "X", &Shaping::output_scale)
          .help("Multiply each reply's length by this factor"),
      setting("--max-isl", "TOKENS", &Shaping::max_input)
          .range(1, limits::tokens)
          .help("Skip the rows whose prompt has more tokens than this"),
      setting("--max-rows", "N", &Shaping::max_rows)
          .range(1, limits::rows)
          .help("Send at most N requests, counted after the other filters and over all laps of a "
                "loop"),
      setting("--osl", "TOKENS", &Shaping::default_output)
          .range(1, limits::tokens)
          .help("The reply length of synthetic requests, and of trace rows that have none"),
      setting("--osl-stddev", "TOKENS", &Shaping::output_deviation)
          .range(0, limits::tokens)
          .needs({[](const RunSpec& spec, CommandSet) {
                    return spec.trace.shaping.default_output.has_value();
                  },
                  "needs --osl, the mean to vary around"})
          .help_with_default("The standard deviation of --osl"),
      setting("--max-osl", "TOKENS", &Shaping::max_output)
          .range(1, limits::tokens)
          .help("Shorten longer replies to this many tokens"),
      setting("--max-gap", "TIME", &Shaping::max_gap)
          .parsed_by(any_duration)
          .help("Shorten longer gaps between requests, and longer delays between turns, to this "
                "time"),
      setting("--copies", "X", &Shaping::copies)
          .help("Raise the load by playing X shifted copies of the trace at once, each with its "
                "own prefixes. X may be a fraction, such as 2.5"),
      setting("--laps", "N", &Shaping::laps)
          .range(1, limits::rows)
          .needs({[](const RunSpec& spec, CommandSet) {
                    return spec.pacing.timing == Timing::timestamps && spec.lanes.count == 0 &&
                           !spec.trace.synthetic.is_wanted();
                  },
                  "is for a trace at its own timestamps; a closed loop or a rate goes round with "
                  "--loop"})
          .help("Lengthen the trace by playing it N times in a row, each with its own prefixes"),
      toggle("--mark-text", &Shaping::marks_own_text)
          .role(SettingRole::incidental)
          .help("Put a marker before the text that rows bring, so that no run or copy hits the "
                "cache of another. Sweeps and repeats do so by themselves"),
      load_value("marks_own_text", &Load::marks_own_text, ""),
      setting("--history", "append|none", &TraceOptions::append_history)
          .parsed_by([](Text text) { return parse_either(text, "append", "none"); })
          .help("Whether each turn's prompt begins with the earlier turns and their replies "
                "(default: inferred from the hash ids)"),
      toggle("--sessions", &TraceOptions::table_sessions)
          .needs(a_trace_file)
          .help("Send the rows of a BurstGPT table that share a Session ID as the turns of a "
                "conversation"),
      load_value("appends_history", &Load::appends_history, "appending the history"),
  };
}

Settings kind_settings() {
  return {setting("--for", "KIND:NAME=VALUE", &RunSpec::kinds)
              .repeatable()
              .applied_by([](RunSpec& spec, Text text) { set_for_kind(spec.kinds, text); })
              .in_command(InCommand::kind_setting)
              .help("A setting for one kind of rows, such as chat:priority=high. With trace, or "
                    "with isl, osl and rate, it adds a kind. Repeatable. NAME is one of " +
                    kind_setting_names())};
}

bool has_random_schedule(const RunSpec& spec, CommandSet /*command*/) {
  return spec.pacing.is_random() || spec.lanes.count > 0 || spec.has_kind_rates();
}

Settings pacing_settings() {
  return {
      load_value("timing", &Pacing::timing, "the timing"),
      setting("--duration", "TIME", &Pacing::duration)
          .only(in_validate | in_any_run)
          .shapes_load("the duration")
          .help("Send requests for this long, such as 30, 5m or 1h (default: the whole trace)"),
      setting("--speed", "X", &Pacing::speed)
          .only(in_validate | in_any_run)
          .shapes_load("the speed")
          .help_with_default("Play the trace this many times as fast"),
      setting("--rate", "R", &Pacing::rate)
          .applied_by([](RunSpec& spec, Text text) {
            spec.pacing.rate = parse_positive(text);
            spec.pacing.timing = Timing::rate;
          })
          .shapes_load("the rate")
          .help("Ignore the first turns' timestamps, and begin R conversations a second"),
      setting("--arrivals", "poisson|constant", &Pacing::arrivals)
          .needs({[](const RunSpec& spec, CommandSet) {
                    return spec.pacing.rate || spec.has_kind_rates();
                  },
                  "needs --rate, the conversations to begin each second"})
          .shapes_load("the arrival pattern")
          .help_with_default("How the conversations of --rate are spaced"),
      toggle("--closed-loop", &Pacing::timing)
          .sets(Timing::closed_loop)
          .help("Ignore the timestamps, and begin a new conversation whenever one of "
                "--concurrency ends"),
      setting("--concurrency", "N", &Pacing::concurrency)
          .range(1, 100'000'000)
          .shapes_load("the concurrency limit")
          .help("The most requests in flight; further ones wait in the client (default: no "
                "limit). In a closed loop, the number of conversations at a time"),
      load_value("cap_unit", &Pacing::cap_unit, "what the limit counts"),
      setting("--ramp", "TIME", &Pacing::ramp)
          .shapes_load("the ramp")
          .help("Raise the concurrency from 1 to --concurrency over this time"),
      // It has no label, as a loop is the same load with its users in step or not.
      load_value("spreads_users", &Pacing::spreads_users, ""),
      toggle("--shuffle", &Pacing::order)
          .sets(Order::shuffled)
          .shapes_load("the order", "order")
          .help("With --closed-loop, --rate or --lanes: take the conversations in a seeded order"),
      toggle("--loop", &Pacing::loop)
          .shapes_load("looping")
          .help("With --closed-loop or --rate: go round the trace until --duration or --max-rows. "
                "Each lap has its own prefixes"),
      load_value("max_rows", &Pacing::max_rows, "the limit on rows"),
      load_value("max_conversations", &Pacing::max_conversations, "the limit on conversations"),
      load_value("prefixes", &Pacing::prefixes, "the sharing of prefixes"),
      setting("--schedule-seed", "N", &Pacing::seed)
          .needs({has_random_schedule,
                  "has no effect, as nothing in this schedule is random; leave it out"})
          .shapes_load("the schedule's seed")
          .help("The seed of --shuffle, Poisson arrivals and the lanes' start points (default: a "
                "run's --seed, or else 0, and 42 for lanes)"),
      setting("--grace-period", "TIME", &Pacing::grace_period)
          .only(in_any_run)
          .applied_by([](RunSpec& spec, Text text) {
            spec.pacing.grace_period = spec.lanes.warmup_grace_period = parse_duration(text);
          })
          .shapes_load("the grace period")
          .help("Wait this long for replies after --duration, or else after the last send or "
                "token (default 300s, and 30m in the lanes' warm-up)"),
      setting("--timeout", "TIME", &Pacing::timeout)
          .only(in_any_run)
          .shapes_load("the timeout")
          .help_with_default("Fail a request that takes longer than this"),
  };
}

void set_start_range(RunSpec& spec, Text text) {
  const auto ends = split(text, ',');
  spec.lanes.earliest_start = parse_fraction(trim(ends.front()));
  spec.lanes.latest_start = parse_fraction(trim(ends.back()));
  if (ends.size() > 2 || spec.lanes.earliest_start > spec.lanes.latest_start)
    fail("{} is not a range; give the lower share first, as in 0.25,0.75", in_quotes(text));
}

std::optional<Nanos> parse_cap(Text text) {
  return text == "off" ? std::nullopt : std::optional(parse_duration(text));
}

Settings tree_settings() {
  return {
      setting("--lanes", "N", &LaneOptions::count)
          .applied_by([](RunSpec& spec, Text text) {
            spec.lanes.count = static_cast<uint32_t>(parse_count(text, 1, limits::lanes));
            spec.body.shares_system_prompt = true;  // A play's marker follows the system message.
          })
          .shapes_load("the number of lanes", "count")
          .help("Play N agent trees at a time, as AgentX does, until --duration or until each has "
                "played once (default: all play once, at their own times)"),
      setting("--start-range", "FROM,TO", &LaneOptions::earliest_start)
          .applied_by(set_start_range)
          .needs(lanes)
          .shapes_load("the earliest start point", "earliest_start")
          .help("Each lane begins its first agent tree at a random point between these shares of "
                "the tree's duration (default 0.25,0.75)"),
      load_value("latest_start", &LaneOptions::latest_start, "the latest start point"),
      setting("--lane-warmup-requests", "N", &LaneOptions::warmup_requests)
          .range(0, limits::rows)
          .needs(lanes)
          .shapes_load("the warm-up requests of a lane", "warmup_requests")
          .help_with_default("How many warm-up requests each lane sends, with no delays, once its "
                             "context is cached"),
      setting("--lane-warmup-duration", "TIME", &LaneOptions::warmup_duration)
          .needs(lanes)
          .shapes_load("the lanes' warm-up duration", "warmup_duration_ns")
          .help("Warm up each lane for this long, in place of --lane-warmup-requests"),
      load_value("warmup_grace_period_ns", &LaneOptions::warmup_grace_period,
                 "the lanes' warm-up grace period"),
      setting("--tree-idle-cap", "TIME|off", &LaneOptions::tree_idle_cap)
          .parsed_by(parse_cap)
          .needs(lanes)
          .shapes_load("the idle cap of a tree")
          .help_with_default(
              "Skip ahead once an agent tree has had no request in flight for this long"),
      setting("--idle-cap", "TIME|off", &LaneOptions::idle_cap)
          .parsed_by(parse_cap)
          .needs(lanes)
          .shapes_load("the idle cap")
          .help_with_default("Skip ahead once no lane has had a request in flight for this long"),
      load_value("starts_cold", &LaneOptions::starts_cold, "starting with a cold cache"),
      load_value("starts_in_burst", &LaneOptions::starts_in_burst, "starting in a burst"),
      load_value("as_aiperf_0_12", &LaneOptions::as_aiperf_0_12, "timing as AIPerf 0.12.0"),
      setting("--max-context-length", "TOKENS", &Shaping::max_tree_context)
          .range(1, 1'000'000'000)
          .help("Skip each agent tree that has a request with more prompt plus output tokens than "
                "this"),
      setting("--max-traces", "N", &Shaping::max_trees)
          .range(1, limits::rows)
          .help("Keep only the first N agent trees, counted after the other filters"),
  };
}

// The requests, and the server that gets them. A simulation takes the model, the seed and the
// warm-up too, so that a run's command needs few changes.

Settings server_settings() {
  return {
      setting("--url", "URL", &RunSpec::urls)
          .lists(parse_url)
          .in_command(InCommand::without_credentials)
          .help("The address of an OpenAI-compatible server. Repeat it to use several in rotation"),
      toggle("--stub", &RunSpec::backend)
          .sets(Backend::stub)
          .help("Make a dry run against the built-in stub server, in place of --url"),
      setting("--model", "NAME", &BodyOptions::model)
          .only(in_any_run)
          .help("The model to ask for (default: the only one that the server lists)"),
      setting("--api-key", "KEY", &HttpOptions::api_key)
          .parsed_by(parse_api_key)
          .in_command(InCommand::api_key)
          .help("The API key to send (default: the variable OPENAI_API_KEY)"),
      setting("--header", "'NAME: VALUE'", &HttpOptions::headers)
          .repeatable()
          .applied_by(
              [](RunSpec& spec, Text text) { set_header(spec.http.headers, parse_header(text)); })
          .in_command(InCommand::header_name)
          .help("Add this header to every request. Repeatable"),
      setting("--ca-file", "FILE", &TlsOptions::ca_file)
          .help("Trust the certificate authorities in this file, in place of the system's"),
      toggle("--insecure", &TlsOptions::insecure).help("Do not check the server's certificate"),
      setting("--proxy", "URL", &HttpOptions::proxy)
          .parsed_by(parse_url)
          .in_command(InCommand::without_credentials)
          .help("Go through an HTTP proxy. Proxy variables are never used"),
      setting("--wait-ready", "TIME", &RunSpec::wait_ready)
          .parsed_by(any_duration)
          .role(SettingRole::incidental)
          .help_with_default("Wait this long for a server that is starting"),
      toggle("--no-probe", &RunSpec::probe)
          .sets(false)
          .help("Send no trial request before the run"),
      setting("--threads", "N", &RunSpec::threads)
          .range(1, 256)
          .role(SettingRole::incidental)
          .recorded_from(&RunInfo::threads)
          .help("The number of threads that send requests (default: chosen from the load and the "
                "cores)"),
  };
}

Settings request_settings() {
  return {
      setting("--endpoint-type", "TYPE", &BodyOptions::endpoint)
          .applied_by([](RunSpec& spec, Text text) {
            spec.body.endpoint = parse_endpoint(text);
            spec.body.path.reset();  // A scenario file's path goes with its own endpoint.
          })
          .shapes_load("the endpoint")
          .help("The API to call: chat, completions, messages or responses (default: the one in "
                "the URL, or else chat)"),
      toggle("--no-stream", &BodyOptions::stream)
          .sets(false)
          .shapes_load("streaming", "streaming")
          .help("Ask for whole replies, not streams; TTFT and ITL are then unknown"),
      load_value("path", &BodyOptions::path, "the path"),
      toggle("--no-include-usage", &BodyOptions::include_usage)
          .sets(false)
          .needs({[](const RunSpec& spec, CommandSet) { return spec.body.stream; },
                  "is about streams, and this run asks for whole replies; leave it out"})
          .needs({[](const RunSpec& spec, CommandSet) {
                    return api_of(spec.body.endpoint).has_stream_options;
                  },
                  "is for chat and completions, as the other APIs always send usage; leave it out"})
          .shapes_load("include_usage", "include_usage")
          .help("Do not ask for token counts in streams, for a server that rejects stream_options"),
      toggle("--no-ignore-eos", &BodyOptions::ignore_eos)
          .sets(false)
          .shapes_load("ignore_eos", "ignore_eos")
          .help("Do not send ignore_eos, so replies may be shorter than the trace's"),
      toggle("--legacy-max-tokens", &BodyOptions::legacy_max_tokens)
          .needs(
              {[](const RunSpec& spec, CommandSet) { return spec.body.endpoint == Endpoint::chat; },
               "is for chat, as each other API has one name for the limit; leave it out"})
          .shapes_load("legacy_max_tokens")
          .help("Send max_tokens in place of max_completion_tokens"),
      setting("--extra", "JSON", &BodyOptions::extra)
          .repeatable()
          .applied_by([](RunSpec& spec, Text text) { merge_extra(spec.body.extra, text); })
          .in_command(InCommand::extra_json)
          .shapes_load("--extra")
          .help(R"(Add fields to every body: '{"temperature": 0}')"),
      setting("--session-header", "NAME", &BodyOptions::session_headers)
          .repeatable()
          .applied_by([](RunSpec& spec, Text text) { add_session_header(spec.body, text); })
          .shapes_load("the session header", "session_headers")
          .help("Repeat the conversation's id in this header, for a router that keeps sessions on "
                "one worker. Repeatable"),
      load_value("shares_system_prompt", &BodyOptions::shares_system_prompt,
                 "sharing the system prompt"),
      load_value("dynamo_session_timeout", &BodyOptions::dynamo_session_timeout,
                 "Dynamo's session control"),
      setting("--corpus", "FILE", &RunSpec::corpus)
          .help("Make the prompts from this text, in place of random words"),
      load_value("corpus_sha256", &Load::corpus_sha256, "the corpus"),
      setting("--seed", "N", &RunSpec::seed)
          .only(in_any_run)
          .in_command(InCommand::left_out)
          .help(
              "The seed of the prompts' text (default: a new one, so that the cache starts cold)"),
  };
}

Settings warmup_settings() {
  return {
      setting("--warmup-requests", "N", &Warmup::requests)
          .range(1, limits::rows)
          .shapes_load("the number of warm-up requests")
          .help("Warm up with this many requests, which share no prefix with the measured ones"),
      setting("--warmup-duration", "TIME", &Warmup::duration)
          .shapes_load("the warm-up's duration")
          .help("Warm up for this long"),
      setting("--warmup-concurrency", "N", &Warmup::concurrency)
          .range(1, 1'000'000)
          .needs({[](const RunSpec& spec, CommandSet) { return spec.warmup.is_wanted(); },
                  "needs a warm-up; add --warmup-requests N or --warmup-duration TIME"})
          .shapes_load("the warm-up's concurrency")
          .help("Concurrent warm-up requests (default 8, or --concurrency if that is less)"),
      load_value("warmup_grace_period_ns", &Warmup::grace_period, "the warm-up's grace period"),
  };
}

constexpr Need scraping{[](const RunSpec& spec, CommandSet) { return spec.metrics.enabled; },
                        "contradicts --no-metrics; leave one out"};

Settings metrics_settings() {
  return {
      setting("--metrics", "[ROLE=]URL", &MetricsOptions::urls)
          .lists(parse_metrics_url)
          .needs(scraping)
          .in_command(InCommand::without_credentials)
          .help("A Prometheus endpoint to scrape. Repeatable. ROLE is unified, prefill or decode "
                "(default: /metrics of --url)"),
      toggle("--no-metrics", &MetricsOptions::enabled)
          .sets(false)
          .help("Do not scrape any server's metrics"),
      setting("--metrics-interval", "TIME", &MetricsOptions::interval)
          .needs({[](const RunSpec& spec, CommandSet) {
                    return spec.metrics.enabled || !spec.metrics.gpu_urls.empty();
                  },
                  scraping.otherwise})
          .recorded_from(&MetricsInfo::interval)
          .help_with_default("The time between scrapes"),
      setting("--require-metric", "PREFIX", &MetricsOptions::required_prefixes)
          .lists(parse_text)
          .needs(scraping)
          .help("Refuse the run unless the server has a metric whose name begins with this"),
      setting("--kv-offload", "on|off", &MetricsOptions::kv_offload)
          .parsed_by([](Text text) { return parse_either(text, "on", "off"); })
          .needs(scraping)
          .recorded_from(&MetricsInfo::kv_offload)
          .help("Whether the server offloads KV cache to CPU memory. With off, a missing counter "
                "of CPU hits counts as 0"),
      setting("--gpu-telemetry", "URL", &MetricsOptions::gpu_urls)
          .lists(parse_metrics_url)
          .in_command(InCommand::without_credentials)
          .help("A DCGM exporter to scrape for the GPUs' power and use. Repeatable"),
  };
}

// The verdict and the results.

Settings verdict_settings() {
  return {
      setting("--slo", "[KIND:]METRIC[:pNN]=MS", &Rules::slos)
          .lists(parse_slo)
          .recorded("slos")
          .help("An objective on ttft, itl (or tpot), e2e or stall (a reply's longest pause), such "
                "as ttft:p99=2s. It gives "
                "goodput and, with a percentile, decides the verdict. Repeatable"),
      setting("--max-context", "TOKENS", &RunSpec::max_context)
          .only(in_validate | in_any_run)
          .range(2, 1'000'000'000)
          .help("The server's limit on prompt plus output tokens, such as 32768 (default: the one "
                "that it announces)"),
      setting("--min-coverage", "SHARE", &Rules::min_coverage)
          .only(in_validate | in_any_run)
          .parsed_by(parse_fraction)
          .recorded()
          .help_with_default("The run is valid only if the server answers through this share of "
                             "its duration; 0 turns off the checks coverage and stall"),
      setting("--max-error-rate", "SHARE", &Rules::max_error_rate)
          .only(in_validate | in_any_run)
          .parsed_by(parse_fraction)
          .recorded()
          .help_with_default("The largest share of the requests, or of their tokens, that may "
                             "fail in a valid run"),
      setting("--stall", "TIME", &Rules::stall)
          .recorded()
          .help_with_default("Count it as a stall if the server sends no token for this long"),
      setting("--max-lateness", "TIME", &Rules::max_lateness)
          .only(in_run)
          .parsed_by(any_duration)
          .recorded()
          .help_with_default("The run is valid only if 99% of the requests are sent within this "
                             "time of schedule"),
      setting("--max-length-error", "SHARE", &Rules::max_length_error)
          .only(in_run)
          .parsed_by(parse_fraction)
          .recorded()
          .help_with_default("The largest share by which the server's token counts may differ "
                             "from those asked for; 1 turns off the check workload"),
      toggle("--force", &RunSpec::force)
          .role(SettingRole::incidental)
          .help("Start the run even if the checks before it object"),
  };
}

std::string parse_label(Text text) {
  std::string label = parse_text(printable(text));
  if (label.size() > limits::label_bytes)
    fail("the text has {} bytes; shorten it to {}", label.size(), limits::label_bytes);
  return label;
}

Settings result_settings() {
  return {
      setting("-o,--out", "DIR", &OutputOptions::folder)
          .in_command(InCommand::left_out)
          .help("The folder for the records and the report (default: a new one under artifacts/)"),
      toggle("--overwrite", &OutputOptions::overwrite)
          .in_command(InCommand::left_out)
          .help("Replace an earlier run in the folder of --out"),
      setting("--label", "TEXT", &RunSpec::label)
          .parsed_by(parse_label)
          .role(SettingRole::incidental)
          .help("A name for the run, which its report and comparisons show"),
      setting("--gpus", "N", &RunSpec::gpus)
          .range(1, 1'000'000)
          .help("The number of GPUs in the whole deployment, to report output tokens/s per GPU"),
      setting("--slice-duration", "TIME", &RunSpec::slice_duration)
          .recorded_from(&RunInfo::slice_duration)
          .help_with_default("The width of the slices in the timeslices file"),
  };
}

Settings shard_settings() {
  return {
      setting("--shard", "I/N|auto", &RunSpec::shard)
          .parsed_by(parse_shard)
          .in_command(InCommand::left_out)
          .help("Be shard I of N: send every Nth conversation, and write to shard-I under --out. "
                "With auto or auto/N, I comes from the variables of mpirun, srun, a job array or "
                "an Indexed Job"),
      setting("--start-at", "UNIX_SECONDS", &RunSpec::start_at)
          .parsed_by(parse_start_time)
          .in_command(InCommand::left_out)
          .help("The Unix time at which to start. All shards need the same, and take their seed "
                "from it"),
  };
}

// Models of the server: its cache, a deployment, and the stub.

void add_tier(RunSpec& spec, Text text) {
  auto& tiers = spec.cache.tiers;
  const auto parts = split(text, '=');
  const std::string name(trim(parts.front()));
  if (parts.size() != 2 || name.empty() || printable(name, 40) != name)
    fail("{} is not NAME=CAPACITY; write it as gpu=3M", in_quotes(text));
  if (name == pin_tier_name) fail("the name pin is for the tier of --pin; choose another");
  if (std::ranges::any_of(tiers, [&](const auto& tier) { return tier.first == name; }))
    fail("{} is given twice; name each tier once", in_quotes(name));
  tiers.emplace_back(name, parts.back());
}

void add_policies(RunSpec& spec, Text text) {
  std::vector<Policy>& policies = spec.cache.policies;
  for (const Text name : split(text, ',')) {
    const auto policy = enum_named<Policy>(lower_case(trim(name)));
    if (!policy) fail("{} is not a policy; use lru, slru or lfu", in_quotes(name));
    if (std::ranges::count(policies, *policy) == 0) policies.push_back(*policy);
  }
}

void read_model_config(CacheSettings& cache) {
  if (cache.model_config) cache.token = read_kv_bytes(*cache.model_config, cache.bytes_per_value);
}

bool has_tiers(const RunSpec& spec, CommandSet /*command*/) { return !spec.cache.tiers.empty(); }

/// `analyze` and the stub have a cache even with no --tier.
bool has_cache(const RunSpec& spec, CommandSet command) {
  return has_tiers(spec, command) || command == in_analyze || spec.backend == Backend::stub;
}

Settings cache_settings() {
  constexpr Text give_tiers = "is about tiers; give them with --tier";
  return {
      setting("--tier", "NAME=CAPACITY", &CacheSettings::tiers)
          .repeatable()
          .applied_by(add_tier)
          .help("A cache tier and its size, such as gpu=3M (tokens) or gpu=60GB. Repeat it for "
                "further tiers, the fastest first. A modelled worker has gpu and cpu, and the "
                "stub by default gpu=4M"),
      toggle("--inclusive", &CacheSettings::inclusive)
          .only(in_analyze | in_run | in_stub)
          .needs({has_tiers, give_tiers})
          .needs({[](const RunSpec& spec, CommandSet) { return !spec.like; },
                  "has no effect with --like, whose engine has its own rule; leave it out"})
          .help("Give every cache tier a copy of each block, as a write-through cache does"),
      setting("--policy", "NAME", &CacheSettings::policies)
          .only(in_analyze | in_run | in_stub)
          .repeatable()
          .applied_by(add_policies)
          .needs({has_cache, give_tiers})
          .needs({[](const RunSpec& spec, CommandSet command) {
                    return spec.cache.policies.size() == 1 || command == in_analyze;
                  },
                  "takes one policy here; `replay analyze` compares several"})
          .help("The eviction policy: lru, slru or lfu (default lru). `analyze` compares a list, "
                "such as lru,slru"),
      setting("--pin", "CAPACITY", &CacheSettings::pin)
          .only(in_analyze)
          .help("Add a first tier of this size, which holds the trace's most used blocks and never "
                "evicts"),
      setting("--kv-bytes-per-token", "BYTES", &CacheSettings::token)
          .parsed_by([](Text text) { return KvBytes{parse_bytes(text)}; })
          .needs({has_cache, give_tiers})
          .needs({[](const RunSpec& spec, CommandSet) { return !spec.cache.model_config; },
                  "and --model-config both give the bytes of a token; leave one out"})
          .help("The KV cache that one token takes, such as 144KiB, so that sizes can be in GB"),
      // The type comes before the file, so that a pipe is read only once.
      setting("--kv-dtype", "TYPE", &CacheSettings::bytes_per_value)
          .applied_by([](RunSpec& spec, Text text) {
            spec.cache.bytes_per_value = bytes_of_dtype(text);
            read_model_config(spec.cache);
          })
          .needs(
              {[](const RunSpec& spec, CommandSet) { return spec.cache.model_config.has_value(); },
               "applies to the model of --model-config; give that too"})
          .help("With --model-config: the type of the KV cache, such as fp8 (default: the "
                "model's)"),
      setting("--model-config", "FILE", &CacheSettings::model_config)
          .applied_by([](RunSpec& spec, Text text) {
            spec.cache.model_config = parse_text(text);
            read_model_config(spec.cache);
          })
          .needs({has_cache, give_tiers})
          .help("The model's config.json, from which the KV cache that one token takes is worked "
                "out"),
  };
}

constexpr Need the_stub{
    [](const RunSpec& spec, CommandSet) { return spec.backend == Backend::stub; },
    "is an option of the stub; use it with --stub, or on `replay stub`"};
constexpr Need stub_or_model{
    [](const RunSpec& spec, CommandSet) { return spec.backend != Backend::server; },
    "is for a model of a deployment; use it with --stub, or on `replay simulate`"};
constexpr Need model_for_stub{
    [](const RunSpec& spec, CommandSet) { return spec.backend != Backend::stub || spec.like; },
    "changes the model of --like; give that too"};

/// A flag for each field of a model file's deployment. The host tier has --tier instead.
Settings deployment_settings() {
  Settings settings{
      setting("--like", "RUN|FILE", &RunSpec::like)
          .only(in_any_run | in_stub)
          .role(SettingRole::model)
          .needs(stub_or_model)
          .help("Model the deployment of this run folder, or of a file from `replay calibrate`. "
                "The stub then takes all times and hits from the model")};
  serving::Deployment unused;
  for (const serving::ModelField& field : fields_of(unused)) {
    if (field.key == "cpu_tokens") continue;
    const auto apply = [key = std::string(field.key)](RunSpec& spec, Text text) {
      serving::Deployment checked;
      const serving::ModelFields fields = fields_of(checked);
      std::ranges::find(fields, key, &serving::ModelField::key)->set(text);
      spec.deployment[key] = text;
      if (key == "max_running") spec.stub.max_running = checked.max_running;
      if (key == "page_size") spec.stub.page_size = checked.page_size;
    };
    auto flag = setting(field.flag(), field.value, &RunSpec::deployment).applied_by(apply);
    if (field.key == "max_running" || field.key == "page_size") {  // A plain stub has them too.
      flag.role(SettingRole::stub).needs({stub_or_model.holds, the_stub.otherwise});
    } else {
      flag.role(SettingRole::model).needs(stub_or_model).needs(model_for_stub);
    }
    settings.push_back(flag.help(field.help));
  }
  return settings;
}

Nanos parse_stub_delay(Text text) {
  const Nanos delay = parse_duration(text, 1ms);
  if (delay > 1h) fail("{} is over an hour; give milliseconds", in_quotes(text));
  return delay;
}

Settings stub_settings() {
  constexpr Need own_times{[](const RunSpec& spec, CommandSet) { return !spec.like; },
                           "has no effect with --like, as the model sets all times; leave it out"};
  return {
      setting("--ttft", "MS", &StubOptions::ttft)
          .parsed_by(parse_stub_delay)
          .needs(own_times)
          .help_with_default("The stub's time to the first token"),
      setting("--itl", "MS", &StubOptions::itl)
          .parsed_by(parse_stub_delay)
          .needs(own_times)
          .help_with_default("The stub's time between tokens"),
      setting("--prefill-rate", "TOKENS", &StubOptions::prefill_rate)
          .range(1, 1'000'000'000)
          .needs(own_times)
          .help("How many uncached tokens the stub prefills a second, over all requests (default: "
                "no limit)"),
      setting("--tokens-per-chunk", "N", &StubFaults::tokens_per_chunk)
          .range(1, 100'000)
          .help_with_default("How many tokens the stub sends in one event"),
      setting("--reasoning-tokens", "N", &StubFaults::reasoning_tokens)
          .range(0, limits::tokens)
          .help("Begin each chat reply with this many tokens of reasoning"),
      toggle("--omit-usage", &StubFaults::omit_usage)
          .help("Leave the token counts out of every reply"),
      setting("--error-rate", "SHARE", &StubFaults::error_rate)
          .parsed_by(parse_fraction)
          .help("The share of requests that get an HTTP error"),
      setting("--error-status", "CODE", &StubFaults::error_status)
          .range(400, 599)
          .needs({[](const RunSpec& spec, CommandSet) { return spec.has("--error-rate"); },
                  "needs --error-rate, the share of requests that get it"})
          .help_with_default("The HTTP status of --error-rate"),
      setting("--stream-error-rate", "SHARE", &StubFaults::stream_error_rate)
          .parsed_by(parse_fraction)
          .help("The share of streams that end in an error event"),
      setting("--cut-rate", "SHARE", &StubFaults::cut_rate)
          .parsed_by(parse_fraction)
          .help("The share of streams whose connection is cut"),
      setting("--abort-rate", "SHARE", &StubFaults::abort_rate)
          .parsed_by(parse_fraction)
          .help("The share of replies that end early, with the finish_reason abort"),
      setting("--hang-rate", "SHARE", &StubFaults::hang_rate)
          .parsed_by(parse_fraction)
          .help("The share of requests that never get a token"),
      setting("--fault-seed", "N", &StubFaults::seed)
          .help_with_default("The seed that picks which requests the stub's faults hit"),
      setting("--stall-for", "TIME", &StubFaults::stall_for)
          .parsed_by(any_duration)
          .help("Pause once, and send no token for this long"),
      setting("--stall-at", "TIME", &StubFaults::stall_at)
          .parsed_by(any_duration)
          .needs({[](const RunSpec& spec, CommandSet) { return spec.has("--stall-for"); },
                  "needs --stall-for, the length of the pause"})
          .help_with_default(
              "When the pause of --stall-for begins, counted from the first request"),
      setting("--idle-timeout", "TIME", &StubFaults::idle_timeout)
          .help("Close a connection that is idle for this long"),
      setting("--metrics-names", "ENGINE", &StubOptions::sglang_metrics)
          .parsed_by([](Text text) { return parse_either(text, "sglang", "vllm"); })
          .help("Serve /metrics as vllm or sglang does (default vllm)"),
      setting("--log", "FILE", &StubOptions::log)
          .help("Write to this file when each request came and when its first token left"),
  };
}

Hiding parse_hiding(Text text) {
  const auto* name = std::ranges::find(hiding_names, text);
  if (name == hiding_names.end())
    fail("{} is not a way of hiding; use reasoning, empty-deltas or silence", in_quotes(text));
  return static_cast<Hiding>(name - hiding_names.begin());
}

Settings stub_shortcut_settings() {
  return {
      setting("--stop-after", "TOKENS", &StubFaults::stop_after)
          .range(0, limits::tokens)
          .help("End replies after this many tokens, in spite of ignore_eos; 0 for empty ones"),
      setting("--reply-tokens", "TOKENS", &StubFaults::reply_tokens)
          .range(1, limits::tokens)
          .help("Give every reply this many tokens, whatever its limit"),
      setting("--truncate-prompts", "TOKENS", &StubFaults::truncate_prompts)
          .range(1, limits::tokens)
          .help("Read and count only this many tokens of a prompt"),
      toggle("--pad-usage", &StubFaults::pad_usage)
          .help("Report the lengths that were asked for, whatever was done"),
      setting("--fail-over", "TOKENS", &StubFaults::fail_over)
          .range(1, limits::tokens)
          .help("Answer 504 to requests for more output tokens than this"),
      setting("--buffer", "TOKENS", &StubFaults::buffer)
          .range(1, limits::tokens)
          .help("Hold events back until this many tokens have been made"),
      setting("--hide-tokens", "SHARE", &StubFaults::hidden_share)
          .parsed_by(parse_fraction)
          .help("Stream no text for this much of each reply, from its start"),
      setting("--hide-as", "HOW", &StubFaults::hiding)
          .parsed_by(parse_hiding)
          .needs({[](const RunSpec& spec, CommandSet) { return spec.has("--hide-tokens"); },
                  "needs --hide-tokens, the share of each reply to hide"})
          .help("How the tokens of --hide-tokens appear: reasoning, empty-deltas or silence "
                "(default reasoning)"),
      toggle("--claim-cached", &StubFaults::claim_cached)
          .help("Report every prompt as cached, as a decode worker does"),
  };
}

Settings for_stub(Settings settings) {
  for (Setting& setting : settings) {
    setting.role = SettingRole::stub;
    setting.needs.insert(setting.needs.begin(), the_stub);
  }
  return settings;
}

Settings make_table() {
  Settings table;
  const auto section = [&](Text title, CommandSet commands, Settings settings) {
    for (Setting& setting : settings) {
      setting.section = title;
      if (setting.commands == 0 && !setting.names.empty()) setting.commands = commands;
      table.push_back(std::move(setting));
    }
  };
  constexpr CommandSet in_any_model = in_any_run | in_stub | in_calibrate;
  section("Trace", in_any_workload, trace_settings());
  section("Synthetic load", in_any_workload, synthetic_settings());
  section("Server", in_run, server_settings());
  section("Schedule", in_any_workload, pacing_settings());
  section("Objectives and checks", in_any_run, verdict_settings());
  section("Shaping", in_any_workload, shaping_settings());
  section("Mixed traffic", in_any_workload, kind_settings());
  section("Agent trees", in_any_workload, tree_settings());
  section("Requests", in_run, request_settings());
  section("Warm-up of a live run", in_any_run, warmup_settings());
  section("The prefix cache", in_analyze | in_any_model, cache_settings());
  section("Server metrics", in_run, metrics_settings());
  section("Results", in_any_run, result_settings());
  section("Several machines", in_run, shard_settings());
  section("A model of a deployment", in_any_model, deployment_settings());
  section("The stub's timing and faults", in_run | in_stub, for_stub(stub_settings()));
  section("A stub that does less than was asked", in_run | in_stub,
          for_stub(stub_shortcut_settings()));
  return table;
}

}  // namespace
}  // namespace replay::declare

const std::vector<replay::Setting>& replay::all_settings() {
  static const std::vector<Setting> table = declare::make_table();
  return table;
}
