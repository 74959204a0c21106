#include "compat/settings.hpp"

#include <algorithm>
#include <array>

#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "compat/setting_reader.hpp"

namespace replay {
namespace {

constexpr AiperfOption synthetic_option(std::string_view key, std::string_view flags,
                                        std::string_view value, std::string_view help,
                                        std::string_view idle_value = "") {
  return {key, flags, value, help, Effect::on_synthetic, InCommand::as_given, idle_value};
}

// Those with no help are left out of --help.
constexpr auto option_table = std::to_array<AiperfOption>({
    {"model", "-m,--model-names,--model", "NAME",
     "The model to ask for (default: the only one that the server lists)"},
    {"endpoint.url", "-u,--url", "URL...", "The server's address (default http://localhost:8000)",
     Effect::used, InCommand::without_credentials},
    {"endpoint.type", "--endpoint-type", "TYPE",
     "The API to call: chat, completions, messages or responses (default chat)"},
    {"endpoint.path", "--custom-endpoint,--endpoint", "PATH",
     "The path to post to (default: that of --endpoint-type)"},
    {"endpoint.streaming", "--streaming", "=true", "Stream the replies"},
    {"endpoint.streaming", "--no-streaming", "=false", ""},
    {"endpoint.use_legacy_max_tokens", "--use-legacy-max-tokens", "=true",
     "Send max_tokens in place of max_completion_tokens"},
    {"endpoint.use_server_token_count", "--use-server-token-count", "=true",
     "Token counts are always the server's"},
    {"endpoint.per_chunk_usage", "--per-chunk-usage", "=true",
     "Ask for the usage with each chunk, so that ITL leaves out all the tokens of the first"},
    {"endpoint.extra", "--extra-inputs", "NAME:VALUE...",
     "Add these fields to every request's body; a JSON object works too", Effect::used,
     InCommand::extra_inputs},
    {"endpoint.headers", "-H,--header", "NAME:VALUE...", "Add these headers to every request",
     Effect::used, InCommand::header_name},
    {"endpoint.session_header", "--session-header", "NAME",
     "Send the conversation's id in this header, in place of X-Correlation-ID"},
    {"endpoint.api_key", "--api-key", "KEY", "The API key, which is sent as a bearer token",
     Effect::used, InCommand::api_key},
    {"endpoint.timeout", "--request-timeout-seconds", "SECONDS",
     "Fail a request that takes longer than this; 0 for no limit (default 21600)"},
    {"endpoint.wait_for_model_timeout", "--wait-for-model-timeout", "SECONDS",
     "Wait this long for a server that is starting"},
    {"endpoint.wait_for_model_mode", "--wait-for-model-mode", "MODE",
     "What a starting server must answer to be ready: models, inference or both (default "
     "inference)"},
    {"endpoint.wait_for_model_interval", "--wait-for-model-interval", "SECONDS",
     "The time between tries while waiting for the server (default 0.5)"},
    {"dataset.path", "--input-file", "FILE",
     "The trace, or a pinned name. Without one, the rows are synthetic"},
    {"dataset.records", "", "", ""},
    {"dataset.type", "", "", ""},
    {"dataset.format", "--custom-dataset-type", "FORMAT",
     "The format of --input-file: mooncake_trace, bailian_trace, burst_gpt_trace, weka_trace, "
     "single_turn or multi_turn"},
    {"dataset.block_size",
     "--prompt-input-tokens-block-size,--synthetic-input-tokens-block-size,--isl-block-size", "N",
     "How many tokens each hash id stands for (default 512, and 16 for Bailian)"},
    {"dataset.osl", "--prompt-output-tokens-mean,--output-tokens-mean,--osl", "N",
     "The reply length of synthetic requests, and of trace rows that have none"},
    {"dataset.osl.stddev", "--prompt-output-tokens-stddev,--output-tokens-stddev,--osl-stddev", "N",
     "The standard deviation of --osl"},
    synthetic_option("dataset.isl",
                     "--prompt-input-tokens-mean,--synthetic-input-tokens-mean,--isl", "N",
                     "The length of synthetic prompts (default 550)"),
    synthetic_option("dataset.isl.stddev",
                     "--prompt-input-tokens-stddev,--synthetic-input-tokens-stddev,--isl-stddev",
                     "N", "The standard deviation of --isl", "0"),
    synthetic_option("dataset.sequence_distribution", "--sequence-distribution,--seq-dist", "MIX",
                     "A mix of synthetic lengths, as ISL,OSL:PERCENT;ISL,OSL:PERCENT"),
    synthetic_option("dataset.prefix_prompts.shared_system_length", "--shared-system-prompt-length",
                     "N", "The tokens of a system prompt that all synthetic conversations share",
                     "0"),
    synthetic_option("dataset.prefix_prompts.user_context_length", "--user-context-prompt-length",
                     "N", "The tokens of context that each synthetic conversation has to itself",
                     "0"),
    synthetic_option("dataset.prefix_prompts.pool_size",
                     "--prompt-prefix-pool-size,--prefix-prompt-pool-size,--num-prefix-prompts",
                     "N", "Begin each synthetic conversation with one of this many prefixes", "0"),
    synthetic_option("dataset.prefix_prompts.length",
                     "--prefix-prompt-length,--prompt-prefix-length", "N",
                     "The length of each prefix of --num-prefix-prompts", "0"),
    synthetic_option("dataset.turns", "--session-turns-mean,--conversation-turn-mean", "N",
                     "The mean number of turns in a synthetic conversation (default 1)", "1"),
    synthetic_option("dataset.turns.stddev", "--session-turns-stddev,--conversation-turn-stddev",
                     "N", "The standard deviation of the number of turns", "0"),
    synthetic_option("dataset.turn_delay",
                     "--session-turn-delay-mean,--conversation-turn-delay-mean", "MS",
                     "The mean wait between the turns of a synthetic conversation", "0"),
    synthetic_option("dataset.turn_delay.stddev",
                     "--session-turn-delay-stddev,--conversation-turn-delay-stddev", "MS",
                     "The standard deviation of the wait between turns", "0"),
    synthetic_option("dataset.turn_delay_ratio",
                     "--session-delay-ratio,--conversation-turn-delay-ratio", "X",
                     "Multiply the wait between turns by this", "1"),
    {"dataset.synthesis.speedup_ratio", "--synthesis-speedup-ratio", "X",
     "Divide the timestamps by this"},
    {"dataset.synthesis.prefix_len_multiplier", "--synthesis-prefix-len-multiplier", "X",
     "Multiply the length of shared prefixes"},
    {"dataset.synthesis.prompt_len_multiplier", "--synthesis-prompt-len-multiplier", "X",
     "Multiply the length of each prompt's own part"},
    {"dataset.synthesis.prefix_root_multiplier", "--synthesis-prefix-root-multiplier", "N",
     "Spread the rows over this many sets of prefixes"},
    {"dataset.synthesis.output_len_multiplier", "--synthesis-output-len-multiplier", "X",
     "Multiply the outputs' lengths"},
    {"dataset.synthesis.max_isl", "--synthesis-max-isl", "N", "Drop longer prompts"},
    {"dataset.synthesis.max_osl", "--synthesis-max-osl", "N", "Cut longer outputs"},
    {"dataset.sampling", "--dataset-sampling-strategy", "NAME",
     "The order of the conversations: sequential, shuffle or random (default sequential)"},
    {"dataset.cache_bust.target", "--cache-bust", "TARGET",
     "With first_turn_prefix or system_prefix, conversations share no prefix"},
    {"dataset.trace_idle_gap_cap_seconds", "--trace-idle-gap-cap-seconds", "SECONDS",
     "Cut longer delays between turns; in lanes, a tree's idle time"},
    {"dataset.inter_turn_delay_cap_seconds", "--inter-turn-delay-cap-seconds", "SECONDS",
     "Cut longer delays between turns, also on a fixed schedule"},
    {"dataset.max_idle_gap_cap_seconds", "--max-idle-gap-cap-seconds", "SECONDS",
     "Cut longer gaps between any two rows"},
    {"dataset.ignore_trace_delays", "--ignore-trace-delays", "=true",
     "Send each turn of a Weka trace as soon as it can go", Effect::on_trees},
    {"dataset.random_seed", "", "", ""},
    {"phase.type", "--fixed-schedule", "=fixed_schedule", "Send at the trace's timestamps"},
    {"phase.type", "--no-fixed-schedule", "=concurrency",
     "Ignore the trace's timestamps, and run a closed loop"},
    {"phase.auto_offset", "--fixed-schedule-auto-offset", "=true",
     "Start the schedule at the first row's timestamp (the default)"},
    {"phase.start_offset", "--fixed-schedule-start-offset", "MS",
     "Skip the rows with a timestamp before this"},
    {"phase.end_offset", "--fixed-schedule-end-offset", "MS",
     "Skip the rows with a timestamp after this"},
    {"phase.duration", "--benchmark-duration", "SECONDS", "Send requests for this long"},
    {"phase.measurement_start", "--measurement-start", "SECONDS",
     "Send for this long before --benchmark-duration, and leave those requests out of the results"},
    {"phase.grace_period", "--benchmark-grace-period", "SECONDS",
     "Wait this long for replies after --benchmark-duration (default 30, and 0 in a scenario "
     "file)"},
    {"phase.concurrency", "--concurrency", "N",
     "Conversations at one time or, under a scenario, lanes. A list such as 1,2,4 makes a run of "
     "each"},
    {"phase.concurrency_ramp", "--concurrency-ramp-duration", "SECONDS",
     "Raise the concurrency from 1 over this time"},
    {"phase.concurrency_ramp.strategy", "", "", ""},
    {"phase.rate", "--request-rate", "X", "Begin this many conversations a second"},
    {"phase.arrival_pattern", "--request-rate-mode,--arrival-pattern", "NAME",
     "How the conversations of --request-rate are spaced: poisson or constant (default poisson)"},
    {"phase.failed_request_threshold", "--failed-request-threshold", "SHARE",
     "Give up, and exit 1, once more than this share of the requests has failed"},
    {"phase.requests", "--num-requests,--request-count", "N",
     "Requests to send, going round the trace if need be (default: all rows)"},
    {"phase.sessions", "--conversation-num,--num-conversations,--num-sessions", "N",
     "Conversations to send, going round the trace if need be"},
    {"warmup.requests", "--num-warmup-requests,--warmup-request-count", "N",
     "Warm up with this many requests"},
    {"warmup.duration", "--warmup-duration", "SECONDS", "Warm up for this long"},
    {"warmup.concurrency", "--warmup-concurrency", "N",
     "Concurrent warm-up requests (default: --concurrency, or 1)"},
    {"warmup.grace_period", "--warmup-grace-period", "SECONDS",
     "Give up on warm-up requests that are silent for this long"},
    {"warmup.type", "", "", ""},
    {"random_seed", "--random-seed", "N", "The seed of the prompts' text (default: a new one)",
     Effect::used, InCommand::left_out},
    {"scenario", "--scenario", "NAME",
     "Hold the run to a benchmark's rules: inferencex-agentx-mvp or agentx"},
    {"unsafe_override", "--unsafe-override", "=true",
     "Run although the scenario's rules are broken"},
    {"dataset.dataset", "--public-dataset", "NAME",
     "An AgentX corpus, such as semianalysis_cc_traces_weka_062126"},
    {"dataset.hf_weka_dataset", "--hf-weka-dataset", "REPO",
     "An AgentX corpus, by its name on Hugging Face"},
    {"dataset.max_context_length", "--max-context-length", "N",
     "Drop each Weka trace with a longer prompt plus output"},
    {"dataset.entries", "--num-prompts,--num-dataset-entries", "N",
     "Make N synthetic conversations, or keep the first N Weka traces"},
    {"dataset.use_think_time_only", "--use-think-time-only", "=true",
     "Take a turn's delay from its think_time", Effect::on_trees},
    {"dataset.synthesis.allow_dataset_wrap", "--allow-dataset-wrap", "=true",
     "Allow more lanes than traces without a marker", Effect::on_lanes},
    {"dataset.synthesis.allow_dataset_wrap", "--no-allow-dataset-wrap", "=false", "",
     Effect::on_lanes},
    {"phase.trajectory_start_min_ratio", "--trajectory-start-min-ratio", "X",
     "The earliest start point in a lane's first tree", Effect::on_lanes},
    {"phase.trajectory_start_max_ratio", "--trajectory-start-max-ratio", "X",
     "The latest start point in a lane's first tree", Effect::on_lanes},
    {"phase.agentic_warmup", "--agentic-warmup", "=true",
     "Warm up the lanes, also with --measurement-start", Effect::on_lanes},
    {"phase.warmup_requests_per_lane", "--warmup-requests-per-lane", "N",
     "How many warm-up requests each lane sends, with no delays, once its context is cached",
     Effect::on_lanes},
    {"phase.agentic_cache_warmup_duration", "--agentic-cache-warmup-duration", "SECONDS",
     "Warm up each lane for this long, in place of --warmup-requests-per-lane", Effect::on_lanes},
    {"phase.agentic_warmup_grace_period", "--agentic-warmup-grace-period", "SECONDS",
     "Give up on the lanes' warm-up if it is silent for this long", Effect::on_lanes},
    {"phase.system_idle_gap_cap_seconds", "--system-idle-gap-cap-seconds", "SECONDS",
     "Skip ahead once no lane has had a request in flight for this long", Effect::on_lanes},
    {"phase.burst_phase_starts", "--burst-phase-starts", "=true",
     "Every lane sends at once when a phase begins", Effect::on_lanes},
    {"endpoint.use_dynamo_conv_aware_routing", "--use-dynamo-conv-aware-routing", "=true",
     "Send nvext.session_control with each turn of a Weka trace"},
    {"endpoint.dynamo_session_timeout_seconds", "--dynamo-session-timeout-seconds", "SECONDS",
     "The timeout that nvext.session_control asks for (default 300)"},
    {"slos", "--goodput", "'TAG:LIMIT ...'...",
     "The limits that a request must meet to count towards goodput"},
    {"artifacts.dir", "--artifact-dir,--output-artifact-dir", "DIR",
     "The run folder (default: a new one under artifacts/)", Effect::used, InCommand::left_out},
    {"artifacts.prefix", "--profile-export-file,--profile-export-prefix", "NAME",
     "Also give the exported files this name"},
    {"artifacts.slice_duration", "--slice-duration", "SECONDS",
     "The width of the slices in the timeslices file (default 1)"},
    {"artifacts.window_start_interval", "--window-start-interval", "SECONDS",
     "Also summarize the run from each multiple of this to its end, in windows/"},
    {"server_metrics.urls", "--server-metrics", "[URL]...",
     "Prometheus endpoints (default: /metrics of --url)", Effect::used,
     InCommand::without_credentials},
    {"server_metrics.enabled", "--no-server-metrics", "=false",
     "Do not scrape any server's metrics"},
    {"server_metrics.formats", "--server-metrics-formats", "NAME...",
     "The formats of the server metrics export; with jsonl, each scrape is exported too"},
    {"gpu_telemetry.urls", "--gpu-telemetry", "[URL]...",
     "DCGM exporters to scrape (default: none)", Effect::used, InCommand::without_credentials},
    {"gpu_telemetry.enabled", "--no-gpu-telemetry", "=false",
     "Do not scrape GPU telemetry (the default)"},
    {"multi_run.num_runs", "--num-profile-runs", "N",
     "Make each run this often, and give intervals across them"},
    {"multi_run.cooldown_seconds", "--profile-run-cooldown-seconds", "SECONDS",
     "Wait this long between the runs of --num-profile-runs"},
    {"multi_run.confidence_level", "--confidence-level", "SHARE",
     "The confidence level of the intervals in aggregate/ (default 0.95)"},
    {"multi_run.disable_warmup_after_first", "--profile-run-disable-warmup-after-first", "=true",
     ""},
    {"multi_run.disable_warmup_after_first", "--no-profile-run-disable-warmup-after-first",
     "=false", "Warm up before each run of --num-profile-runs, not only the first"},
    {"multi_run.set_consistent_seed", "--set-consistent-seed", "=true", ""},
    {"multi_run.set_consistent_seed", "--no-set-consistent-seed", "=false", ""},
    {"multi_run.vary_seed_per_trial", "--vary-seed-per-trial", "=true",
     "Give each run of --num-profile-runs other prompts, despite --random-seed"},
    {"multi_run.vary_seed_per_trial", "--no-vary-seed-per-trial", "=false", ""},
    {"sweep.cooldown_seconds", "--parameter-sweep-cooldown-seconds", "SECONDS",
     "Wait between the concurrencies of a list"},
    {"sweep.same_seed", "--parameter-sweep-same-seed", "=true", ""},
    {"sweep.same_seed", "--no-parameter-sweep-same-seed", "=false", ""},
    {"sweep.iteration_order", "--parameter-sweep-mode", "MODE",
     "The order of a sweep's runs: repeated goes round the concurrencies, and independent finishes "
     "each in turn"},
    {"sweep.type", "--sweep-type", "TYPE", ""},
    {"schema_version", "", "", ""},
    {"history", "--history", "append|none",
     "Not AIPerf's: how earlier turns are sent (default append)"},
    {"as_aiperf_0_12", "--as-aiperf-0.12", "=true",
     "Not AIPerf's: time joins and spawns as its release 0.12.0 does, not as AgentX's harness",
     Effect::on_lanes},
    {"corpus", "--corpus", "FILE", "Not AIPerf's: make prompts from this text"},

    // What `replay run` calls some of them, as the remedies in our messages do.
    {"endpoint.use_legacy_max_tokens", "--legacy-max-tokens", "=true", ""},
    {"endpoint.timeout", "--timeout", "TIME", ""},
    {"endpoint.wait_for_model_timeout", "--wait-ready", "TIME", ""},
    {"dataset.block_size", "--block-size", "N", ""},
    {"dataset.synthesis.speedup_ratio", "--speed", "X", ""},
    {"phase.type", "--closed-loop", "=concurrency", ""},
    {"phase.duration", "--duration", "TIME", ""},
    {"phase.grace_period", "--grace-period", "TIME", ""},
    {"phase.rate", "--rate", "X", ""},
    {"phase.requests", "--max-rows", "N", ""},
    {"random_seed", "--seed", "N", "", Effect::used, InCommand::left_out},
    {"artifacts.dir", "--out", "DIR", "", Effect::used, InCommand::left_out},
    {"server_metrics.urls", "--metrics", "URL...", "", Effect::used,
     InCommand::without_credentials},

});

}  // namespace

std::span<const AiperfOption> aiperf_options() {
  static const std::vector<AiperfOption> all = [] {
    std::vector<AiperfOption> options = options_without_counterpart();
    options.insert(options.begin(), option_table.begin(), option_table.end());
    return options;
  }();
  return all;
}

bool changes_nothing(const AiperfOption& option, const AiperfSetting& setting) {
  return !option.idle_value.empty() &&
         std::ranges::all_of(setting.values, [&](const std::string& value) {
           const auto number = to_number(value);
           return number ? number == to_number(option.idle_value)
                         : as_choice(value) == option.idle_value;
         });
}

const AiperfOption* find_option(std::string_view key) {
  static constexpr AiperfOption without_bearing{.effect = Effect::none};
  const auto options = aiperf_options();
  const auto option = std::ranges::find(options, key, &AiperfOption::key);
  if (option != options.end()) return &*option;
  const std::string_view group = key.substr(0, key.find('.'));
  return group == "runtime" || group == "logging" || group == "tokenizer" ? &without_bearing
                                                                          : nullptr;
}

void override_settings(AiperfSettings& settings, const AiperfSettings& flags) {
  for (const auto& [key, flag] : flags) {
    AiperfSetting& setting = settings[key];
    if (key != "endpoint.extra" && key != "endpoint.headers" && key != "slos")
      setting.values.clear();
    std::ranges::copy(flag.values, std::back_inserter(setting.values));
    setting.place = flag.place;
    setting.from_file = false;
  }
  for (const std::string group : {"server_metrics", "gpu_telemetry"}) {
    if (flags.contains(group + ".urls") && !flags.contains(group + ".enabled"))
      settings.erase(group + ".enabled");
  }
  if (flags.contains("dataset.path")) settings.erase("dataset.records");
  if (flags.contains("phase.start_offset") && !flags.contains("phase.auto_offset"))
    settings.erase("phase.auto_offset");
}

std::string json_of_word(std::string_view word) {
  std::string lower = lower_case(word);
  if (lower == "true" || lower == "false" || lower == "null") return lower;
  if (word == "None" || word == "~") return "null";
  JsonParser parser;
  return parser.parse(word).value_or(Json()).number() ? std::string(word) : json_string(word);
}

}  // namespace replay
