#include <initializer_list>

#include "base/text.hpp"
#include "compat/settings.hpp"

namespace replay {
namespace {

/// As in AiperfOption. With no key of a scenario file, its last flag is its key.
struct OtherOption {
  const char* flags = "";
  const char* value = "";
  const char* idle_value = "";
  const char* key = "";
};

}  // namespace

std::vector<AiperfOption> options_without_counterpart() {
  std::vector<AiperfOption> options;
  const auto add = [&](Effect effect, std::string_view reason,
                       std::initializer_list<OtherOption> group) {
    for (const auto& [flags, value, idle_value, key] : group) {
      // They change no run, and some hold a tracking server's password.
      options.push_back({*key != 0 ? key : split(flags, ',').back(), flags, value, "", effect,
                         InCommand::left_out, idle_value, reason});
    }
  };
  add(Effect::none, "",
      {{"--model-selection-strategy", "VALUE"},
       {"--plot-required", "=true", "", "artifacts.plot_required"},
       {"--ui-type,--ui", "VALUE", "", "runtime.ui"},
       {"--no-sweep-table", "=true"},
       {"--bo-constraint-mode", "VALUE"},
       {"--log-level", "VALUE", "", "logging.level"},
       {"-v,--verbose", "=true"},
       {"--extra-verbose", "=true"},
       {"--record-processor-service-count,--record-processors", "VALUE", "",
        "runtime.record_processors"},
       {"--api-port", "VALUE"},
       {"--api-host", "VALUE"},
       {"--stats-interval", "VALUE", "", "runtime.stats_interval"},
       {"--max-workers,--workers-max", "VALUE", "", "runtime.workers"},
       {"--zmq-host", "VALUE"},
       {"--zmq-ipc-path", "VALUE"},
       {"--zmq-dual-bind", "=true"}});
  add(Effect::differs,
      "no tokenizer is used, as prompts are words of one token and the counts are the server's",
      {{"--tokenizer", "VALUE", "", "tokenizer.name"},
       {"--tokenizer-revision", "VALUE", "", "tokenizer.revision"},
       {"--tokenizer-trust-remote-code", "=true", "false", "tokenizer.trust_remote_code"}});
  add(Effect::differs,
      "prompts have their length before the chat template, so the server counts a few tokens more",
      {{"--apply-chat-template", "=true", "false", "tokenizer.apply_chat_template"}});
  add(Effect::differs, "prompts are random words, or the text of --corpus",
      {{"--prompt-corpus", "VALUE", "", "dataset.prompts.corpus"}});
  add(Effect::differs,
      "the records and summaries are always written, but no raw requests, replies or HTTP timings",
      {{"--profile-export-level,--export-level", "VALUE", "records", "artifacts.records"},
       {"--export-outputs-json", "=true", "false", "artifacts.export_outputs_json"},
       {"--no-export-outputs-json", "=false", "false", "artifacts.export_outputs_json"},
       {"--export-http-trace", "=true", "false", "artifacts.trace"},
       {"--show-trace-timing", "=true", "false", "artifacts.show_trace_timing"},
       {"", "", "false", "artifacts.raw"},
       {"", "", "", "artifacts.summary"}});
  add(Effect::differs, "the plots are in report.html",
      {{"--auto-plot", "=true", "false", "artifacts.auto_plot"},
       {"--no-auto-plot", "=false", "false", "artifacts.auto_plot"},
       {"", "", "", "plot"}});
  add(Effect::differs,
      "nothing is sent to OpenTelemetry, MLflow or W&B; upload the run folder's files",
      {{"--otel-url", "VALUE", "", "otel"},
       {"--stream", "VALUE..."},
       {"--otel-resource-attributes", "VALUE..."},
       {"--gen-ai-provider", "VALUE"},
       {"--mlflow-tracking-uri", "VALUE", "", "mlflow"},
       {"--mlflow-experiment", "VALUE"},
       {"--mlflow-run-name", "VALUE"},
       {"--mlflow-tag", "VALUE..."},
       {"--mlflow-parent-run-id", "VALUE"},
       {"--mlflow-artifact-glob", "VALUE..."},
       {"--wandb-project", "VALUE", "", "wandb"},
       {"--wandb-entity", "VALUE"},
       {"--wandb-run-name", "VALUE"},
       {"--wandb-tag", "VALUE..."}});
  add(Effect::differs,
      "no time is taken off for the network, so the adjusted metrics are not written",
      {{"--network-latency-automatic", "=true", "false", "network_latency"},
       {"--network-latency-mean", "VALUE", "0"},
       {"--network-latency-ping-interval", "VALUE"}});
  add(Effect::unsupported,
      "connections are HTTP/1.1 and pooled, bodies are JSON, and URLs take turns; remove it",
      {{"--url-strategy", "VALUE", "round_robin", "endpoint.url_strategy"},
       {"--transport-type,--transport", "VALUE", "http", "endpoint.transport"},
       {"--connection-reuse-strategy", "VALUE", "pooled", "endpoint.connection_reuse"},
       {"--request-content-type", "VALUE", "application/json", "endpoint.request_content_type"}});
  add(Effect::unsupported,
      "no control request is sent to a server; call that route with curl, or use a fresh seed for "
      "a cold cache",
      {{"--reset-kv-cache", "=true", "false", "endpoint.reset_kv_cache"},
       {"--reset-kv-cache-timeout-seconds", "VALUE"},
       {"--reset-kv-cache-path", "VALUE"},
       {"--server-profiler", "=true", "false", "endpoint.server_profiler"},
       {"--server-profiler-timeout-seconds", "VALUE"},
       {"--server-profiler-start-path", "VALUE"},
       {"--server-profiler-stop-path", "VALUE"}});
  add(Effect::unsupported,
      "only text is generated; put requests with media into a single_turn or mooncake_trace file",
      {{"--download-video-content", "=true"},
       {"--uuid-and-strip", "=true"},
       {"--batch-size-audio,--audio-batch-size", "VALUE", "0"},
       {"--audio-length-mean", "VALUE", "0", "dataset.audio"},
       {"--audio-length-stddev", "VALUE", "0"},
       {"--audio-format", "VALUE", "wav"},
       {"--audio-depths", "VALUE...", "16"},
       {"--audio-sample-rates", "VALUE...", "16"},
       {"--audio-num-channels", "VALUE", "1"},
       {"--image-width-mean", "VALUE", "0", "dataset.images"},
       {"--image-width-stddev", "VALUE", "0"},
       {"--image-height-mean", "VALUE", "0"},
       {"--image-height-stddev", "VALUE", "0"},
       {"--batch-size-image,--image-batch-size", "VALUE", "0"},
       {"--image-format", "VALUE", "png"},
       {"--image-source", "VALUE", "noise"},
       {"--image-source-sampling", "VALUE"},
       {"--batch-size-video,--video-batch-size", "VALUE", "0"},
       {"--video-duration", "VALUE", "5"},
       {"--video-fps", "VALUE", "4"},
       {"--video-width", "VALUE", "", "dataset.video"},
       {"--video-height", "VALUE"},
       {"--video-synth-type", "VALUE", "moving_shapes"},
       {"--video-format", "VALUE", "webm"},
       {"--video-codec", "VALUE", "libvpx-vp9"},
       {"--video-audio-sample-rate", "VALUE", "44100"},
       {"--video-audio-num-channels", "VALUE", "0"},
       {"--video-audio-codec", "VALUE"},
       {"--video-audio-depth", "VALUE", "16"}});
  add(Effect::unsupported,
      "a request is one chat or completion, so there are no batches or rankings; remove it",
      {{"-b,--batch-size-text,--batch-size,--prompt-batch-size", "VALUE", "1",
        "dataset.prompts.batch_size"},
       {"--rankings-passages-mean", "VALUE", "1", "dataset.rankings"},
       {"--rankings-passages-stddev", "VALUE", "0"},
       {"--rankings-passages-prompt-token-mean", "VALUE", "550"},
       {"--rankings-passages-prompt-token-stddev", "VALUE", "0"},
       {"--rankings-query-prompt-token-mean", "VALUE", "550"},
       {"--rankings-query-prompt-token-stddev", "VALUE", "0"}});
  add(Effect::unsupported,
      "of the public datasets only AgentX's are read; download it, and give it to `replay convert`",
      {{"--hf-subset", "VALUE", "", "dataset.hf_subset"},
       {"--dataset-filter", "VALUE...", "", "dataset.filters"}});
  add(Effect::unsupported,
      "it is for Baseten's traces, which are not read; export the trace as JSON lines, and give it "
      "to `replay convert`",
      {{"--trace-session-sample-ratio", "VALUE", "1", "dataset.trace_session_sample_ratio"},
       {"--replay-speedup", "VALUE", "1", "dataset.replay_speedup"},
       {"--open-loop-replay", "=true", "true"},
       {"--no-open-loop-replay", "=false", "true"},
       {"--open-loop-strict", "=true"},
       {"--omit-kv-hints", "=true"},
       {"--force-min-tokens", "=true", "true"},
       {"--no-force-min-tokens", "=false", "true"}});
  add(Effect::unsupported,
      "requests are capped only while they are in flight as a whole; use --concurrency",
      {{"--prefill-concurrency", "VALUE", "", "phase.prefill_concurrency"},
       {"--prefill-concurrency-ramp-duration", "VALUE", "", "phase.prefill_ramp"},
       {"--warmup-prefill-concurrency", "VALUE"},
       {"--warmup-prefill-concurrency-ramp-duration", "VALUE"}});
  add(Effect::unsupported,
      "arrivals are Poisson or constant, at one rate; put any other pattern into a trace's "
      "timestamps",
      {{"--vllm-burstiness,--arrival-smoothness", "VALUE", "1", "phase.smoothness"},
       {"--request-rate-ramp-duration", "VALUE", "", "phase.rate_ramp"},
       {"--request-rate-series", "VALUE", "", "phase.rate_series"},
       {"--user-centric-rate", "VALUE"},
       {"--num-users", "VALUE", "", "phase.users"}});
  add(Effect::unsupported,
      "the warm-up is a plain closed loop; use --warmup-request-count or --warmup-duration, and "
      "--warmup-concurrency",
      {{"--num-warmup-sessions", "VALUE", "0", "warmup.sessions"},
       {"--warmup-request-rate", "VALUE", "", "warmup.rate"},
       {"--warmup-arrival-pattern", "VALUE"},
       {"--warmup-concurrency-ramp-duration", "VALUE"},
       {"--warmup-request-rate-ramp-duration", "VALUE"}});
  add(Effect::unsupported,
      "no request is cancelled on purpose; remove it, or cut long ones with "
      "--request-timeout-seconds",
      {{"--request-cancellation-rate", "VALUE", "0", "phase.cancellation.rate"},
       {"--request-cancellation-delay", "VALUE", "0", "phase.cancellation.delay"}});
  add(Effect::unsupported,
      "synthetic prompts are generated, with normal lengths; use --shared-system-prompt-length, "
      "--isl-stddev and --osl-stddev, or put the rows into a trace",
      {{"--system-prompt", "VALUE"},
       {"--system-prompt-file", "VALUE"},
       {"--random-range-ratio", "VALUE", "0"},
       {"--random-corpus-style", "VALUE", "vllm"}});
  add(Effect::unsupported,
      "a sub-agent's times are taken as relative where they precede its start; remove it",
      {{"--weka-nested-timestamp-basis", "VALUE", "auto"}});
  add(Effect::unsupported, "requests are not signed; put a signing proxy in front of the endpoint",
      {{"--auth-type", "VALUE"},
       {"--aws-region", "VALUE"},
       {"--aws-profile", "VALUE"},
       {"--aws-service", "VALUE"},
       {"--sagemaker-endpoint-name", "VALUE"},
       {"--sagemaker-target-model", "VALUE"},
       {"--sagemaker-target-variant", "VALUE"},
       {"--sagemaker-inference-component-name", "VALUE"}});
  add(Effect::unsupported, "the number of runs is fixed; give it with --num-profile-runs",
      {{"--convergence-metric", "VALUE", "", "multi_run.convergence"},
       {"--convergence-stat", "VALUE", "avg"},
       {"--convergence-threshold", "VALUE"},
       {"--convergence-mode", "VALUE", "ci_width"}});
  add(Effect::unsupported, "replies are timed, and not graded; remove it",
      {{"--accuracy-benchmark", "VALUE", "", "accuracy"},
       {"--accuracy-tasks", "VALUE..."},
       {"--accuracy-n-shots", "VALUE"},
       {"--accuracy-enable-cot", "=true", "false"},
       {"--accuracy-no-enable-cot", "=false", "false"},
       {"--accuracy-grader", "VALUE"},
       {"--accuracy-system-prompt", "VALUE"},
       {"--accuracy-verbose", "=true"}});
  add(Effect::unsupported,
      "`profile` does not search; use `replay sweep` with --slo and --find-max or --concurrencies, "
      "or a list for --concurrency",
      {{"--search-space", "VALUE..."},
       {"--search-metric", "VALUE"},
       {"--search-stat", "VALUE", "avg"},
       {"--search-direction", "VALUE"},
       {"--search-max-iterations", "VALUE"},
       {"--search-initial-points", "VALUE"},
       {"--search-random-seed", "VALUE"},
       {"--search-planner", "VALUE"},
       {"--optuna-sampler", "VALUE"},
       {"--optuna-acquisition", "VALUE"},
       {"--optuna-terminator", "VALUE"},
       {"--search-percentile-pooling", "VALUE"},
       {"--sweep-variant,--variant", "VALUE..."},
       {"--search-sla", "VALUE..."},
       {"--search-sla-tier", "VALUE..."},
       {"--search-recipe", "VALUE"},
       {"--ttft-sla-ms", "VALUE"},
       {"--isl-osl-pairs", "VALUE"},
       {"--itl-sla-ms", "VALUE"},
       {"--tpot-sla-ms", "VALUE"},
       {"--e2e-sla-ms", "VALUE"},
       {"--error-rate-sla", "VALUE"},
       {"--slo-attainment-fraction", "VALUE"},
       {"--search-style", "VALUE"},
       {"--degradation-threshold", "VALUE"},
       {"--degradation-metric-tag", "VALUE"},
       {"--degradation-stat", "VALUE"},
       {"--isl-min", "VALUE"},
       {"--isl-max", "VALUE"},
       {"--isl-steps", "VALUE"},
       {"--concurrency-min", "VALUE"},
       {"--concurrency-max", "VALUE"},
       {"--concurrency-steps", "VALUE"},
       {"--osl-min", "VALUE"},
       {"--osl-max", "VALUE"},
       {"--osl-steps", "VALUE"},
       {"", "", "", "sweep.runs"},
       {"", "", "", "sweep.search_space"}});
  return options;
}

}  // namespace replay
