#include "compat/translate.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "compat/agentx.hpp"
#include "compat/setting_reader.hpp"
#include "compat/synthetic.hpp"
#include "ingest/formats/builder.hpp"

namespace replay {
namespace {

double as_offset(std::string_view text) {
  const auto ms = to_number(text);
  if (!ms || *ms < 0) fail("{} is not a timestamp; give milliseconds", in_quotes(text));
  return *ms;
}

/// "name:value", "a:1,b:2" or a JSON object.
void add_extra_inputs(std::vector<ExtraField>& fields, std::string_view text) {
  JsonParser parser;
  const auto add = [&](std::string_view name, std::string json) {
    if (name == "messages" || name == "prompt")
      fail("cannot set {}: prompts come from the trace", in_quotes(name));
    set_field(fields, {std::string(trim(name)), std::move(json)});
  };
  if (trim(text).starts_with('{')) {
    const auto object = parser.parse(text);
    if (!object)
      fail("the value is {}; write it as name:value, or as a JSON object", parser.problem());
    object->for_each_field([&](std::string_view name, Json value) { add(name, value.dump()); });
    return;
  }
  const size_t colon = text.find(':');
  if (const Json nested = parser.parse(text.substr(colon + 1)).value_or(Json());
      colon != std::string_view::npos && (nested.is_object() || nested.is_array())) {
    add(text.substr(0, colon), nested.dump());
    return;
  }
  for (const std::string_view item : split(text, ',')) {
    const size_t at = item.find(':');
    if (at == std::string_view::npos) fail("a value has no colon; write each as name:value");
    add(item.substr(0, at), json_of_word(trim(item.substr(at + 1))));
  }
}

void add_headers(std::vector<Header>& headers, std::string_view text) {
  JsonParser parser;
  const Json object = parser.parse(text).value_or(Json());
  if (!object.is_object()) set_header(headers, parse_header(text));
  object.for_each_field([&](std::string_view name, Json value) {
    set_header(headers,
               parse_header(fmt::format(
                   "{}: {}", name, value.string() ? std::string(value.text()) : value.dump())));
  });
}

void add_goodput_limits(std::vector<Slo>& slos, std::string_view text) {
  for (const std::string_view item : split(text, ' ')) {
    if (item.empty()) continue;
    const auto parts = split(item, ':');
    if (parts.size() != 2)
      fail("{} is not TAG:LIMIT; write it as time_to_first_token:200", in_quotes(item));
    const Slo slo = goodput_slo(parts[0], parse_positive(parts[1]));
    std::erase_if(slos, [&](const Slo& old) { return old.metric == slo.metric; });
    slos.push_back(slo);
  }
}

void refuse_unsupported(const AiperfSettings& settings) {
  for (const auto& [key, setting] : settings) {
    const AiperfOption& option = *find_option(key);
    if (option.effect == AiperfOption::Effect::unsupported && !changes_nothing(option, setting))
      fail("{}: not supported: {}", setting.place, option.reason);
  }
}

void note_unused(const AiperfSettings& settings, const RunSpec& spec) {
  const bool has_lanes = spec.lanes.count > 0;
  const bool may_have_trees = has_lanes || may_be_weka(spec.trace);
  std::map<std::string_view, std::vector<std::string>> by_reason;
  for (const auto& [key, setting] : settings) {
    const AiperfOption& option = *find_option(key);
    const bool is_unused = option.effect == Effect::none || option.effect == Effect::differs ||
                           (option.effect == Effect::on_lanes && !has_lanes) ||
                           (option.effect == Effect::on_trees && !may_have_trees);
    if (is_unused && !changes_nothing(option, setting))
      by_reason[option.reason].push_back(setting.from_file ? key : setting.place);
  }
  for (const auto& [reason, places] : by_reason) {
    const std::string names = printable(join(places, ", "));
    log::notice(reason.empty() ? "these have no bearing on this replay: " + names
                               : fmt::format("{}: {}", names, reason));
  }
}

void apply_wait(const SettingReader& read, RunSpec& spec) {
  read("endpoint.wait_for_model_timeout", spec.wait_ready, as_seconds);
  read.allow("endpoint.wait_for_model_mode", {"models", "inference", "both"});
  if (spec.wait_ready == 0ns) return;
  spec.require_ready = true;
  spec.probe = true;
  read.each("endpoint.wait_for_model_mode", [&](std::string_view mode) {
    spec.probe = as_choice(mode) != "models" || !spec.aiperf.in_force;
  });
  read("endpoint.wait_for_model_interval", spec.wait_interval, parse_positive_duration);
}

void apply_synthesis(const SettingReader& read, Shaping& shaping) {
  read("dataset.synthesis.max_isl", shaping.max_input, as_tokens);
  read("dataset.synthesis.max_osl", shaping.max_output, as_tokens);
  read("dataset.synthesis.prefix_len_multiplier", shaping.multipliers.prefix, parse_positive);
  read("dataset.synthesis.prompt_len_multiplier", shaping.multipliers.rest, parse_positive);
  read("dataset.synthesis.prefix_root_multiplier", shaping.multipliers.roots, as_number_of);
  read("dataset.synthesis.output_len_multiplier", shaping.output_scale, as_amount);
  read("dataset.inter_turn_delay_cap_seconds", shaping.max_turn_delay, as_seconds);
  read("dataset.max_idle_gap_cap_seconds", shaping.max_gap, as_seconds);
}

void apply_per_chunk_usage(const SettingReader& read, BodyOptions& body) {
  bool is_wanted = false;
  read("endpoint.per_chunk_usage", is_wanted, as_switch);
  if (!is_wanted) return;
  if (!body.stream)
    fail("{}: needs a stream; add --streaming", read.place_of("endpoint.per_chunk_usage"));
  std::vector<ExtraField> options{{"continuous_usage_stats", "true"}};
  if (const auto given = std::ranges::find(body.extra, "stream_options", &ExtraField::name);
      given != body.extra.end()) {
    JsonParser parser;
    add_fields(parser.parse(given->json).value_or(Json()), options);
  }
  std::string text;
  JsonWriter json(text);
  json.object([&] {
    for (const ExtraField& option : options) json.key(option.name).raw(option.json);
  });
  set_field(body.extra, {"stream_options", text});
}

void apply_endpoint(const SettingReader& read, RunSpec& spec) {
  BodyOptions& body = spec.body;
  read("model", body.model, parse_text);
  read.each_item("endpoint.url",
                 [&](std::string_view url) { spec.urls.push_back(parse_url(url)); });
  read("endpoint.type", body.endpoint, parse_endpoint);
  read("endpoint.path", body.path, [](std::string_view path) {
    if (!std::ranges::all_of(path, [](char c) { return c > ' ' && c < 0x7F; }))
      fail("a path has no spaces or control codes; percent-encode them");
    if (contains(path, "?"))
      fail("a query may hold a secret, so put it in --url, where it is kept out of all files");
    return (path.starts_with('/') ? "" : "/") + std::string(path);
  });
  read("endpoint.streaming", body.stream, as_switch);
  read("endpoint.use_legacy_max_tokens", body.legacy_max_tokens, as_switch);
  read.each("endpoint.extra", [&](std::string_view text) { add_extra_inputs(body.extra, text); });
  read.each("endpoint.headers",
            [&](std::string_view text) { add_headers(spec.http.headers, text); });
  read.each("endpoint.session_header", [&](std::string_view name) {
    body.session_headers.clear();
    add_session_header(body, name);
  });
  read("endpoint.api_key", spec.http.api_key, parse_api_key);
  read("endpoint.timeout", spec.pacing.timeout, [](std::string_view text) {
    return as_seconds(text) > 0ns ? as_seconds(text) : longest_time;
  });
  apply_wait(read, spec);
}

void apply_dataset(const SettingReader& read, RunSpec& spec) {
  TraceOptions& trace = spec.trace;
  read.allow("dataset.type", {"file", "public", "synthetic"});
  read.allow("dataset.format", {"mooncake_trace", "bailian_trace", "burst_gpt_trace", "weka_trace",
                                "single_turn", "multi_turn"});
  read("dataset.format", trace.format, as_choice);
  read("dataset.path", trace.trace, parse_text);
  read("dataset.block_size", trace.block_size, as_tokens);
  read("dataset.osl", trace.shaping.default_output, as_tokens);
  if (trace.shaping.default_output)
    read("dataset.osl.stddev", trace.shaping.output_deviation, as_amount);
  trace.shaping.rounding = Rounding::up;
  apply_synthesis(read, trace.shaping);
  read.each("dataset.records", [&](std::string_view rows) {
    if (read.has("dataset.path")) fail("the dataset has a path too; keep one of the two");
    trace.inline_rows = rows;
    trace.trace = read.settings.find("dataset.records")->second.file;
  });
  read("dataset.synthesis.speedup_ratio", spec.pacing.speed, parse_positive);
  read("dataset.random_seed", spec.seed, parse_seed);
  if (const auto seed = read.settings.find("random_seed");
      seed != read.settings.end() && !(spec.seed && seed->second.from_file)) {
    read("random_seed", spec.seed, parse_seed);
  }
  read.allow("history", {"append", "none"});
  read("history", trace.append_history,
       [](std::string_view text) { return lower_case(text) == "append"; });
  read("corpus", spec.corpus, parse_text);
}

void apply_timing(const SettingReader& read, RunSpec& spec) {
  Pacing& pacing = spec.pacing;
  read.allow("phase.type",
             {"fixed_schedule", "concurrency", "poisson", "constant", "agentic_replay"});
  read.allow("phase.arrival_pattern", {"poisson", "constant"});
  std::string type;
  read("phase.type", type, as_choice);
  std::string pattern = type;
  read("phase.arrival_pattern", pattern, as_choice);
  read("phase.rate", pacing.rate, parse_positive);

  if (pacing.rate && type == "fixed_schedule")
    fail("{}: a fixed schedule has its own times; keep one of the two",
         read.place_of("phase.rate"));
  if (!pacing.rate && (type == "poisson" || type == "constant"))
    fail("{}: needs a rate; give the phase one, or pass --request-rate",
         read.place_of("phase.type"));
  if (!pacing.rate && read.has("phase.arrival_pattern"))
    log::notice("the arrival pattern has no bearing without --request-rate");
  if (!type.empty()) {
    pacing.timing = type == "fixed_schedule" ? Timing::timestamps : Timing::closed_loop;
    spec.trace.timestamps = Timestamps::required;
  }
  if (pacing.rate) {
    pacing.timing = Timing::rate;
    if (pattern == "constant") pacing.arrivals = Arrivals::constant;
  }

  read.allow("phase.concurrency_ramp.strategy", {"linear"});
  read("phase.concurrency_ramp", pacing.ramp, parse_positive_duration);
}

/// Whether these have a bearing is known only once the trace has shown its timing.
void apply_sampling(const SettingReader& read, RunSpec& spec) {
  Pacing& pacing = spec.pacing;

  read.allow("dataset.sampling", {"sequential", "shuffle", "random"});
  read("dataset.sampling", pacing.order, [](std::string_view text) {
    if (as_choice(text) == "sequential") return Order::trace;
    return as_choice(text) == "shuffle" ? Order::shuffled : Order::random;
  });
  read.allow("dataset.cache_bust.target",
             {"none", "first_turn_prefix", "system_prefix", "first_turn_suffix", "system_suffix"});
  read.each("dataset.cache_bust.target", [&](std::string_view text) {
    if (as_choice(text).ends_with("prefix")) pacing.prefixes = Prefixes::per_conversation;
    spec.body.shares_system_prompt = as_choice(text) == "first_turn_prefix";
    if (as_choice(text).ends_with("suffix"))
      log::notice(
          "a cache-busting suffix would leave the prefix before it cached, so none is added");
  });
  read("dataset.trace_idle_gap_cap_seconds", spec.trace.shaping.max_delay, as_seconds);
}

void apply_phases(const SettingReader& read, RunSpec& spec) {
  Pacing& pacing = spec.pacing;
  TraceOptions& trace = spec.trace;
  Shaping& shaping = trace.shaping;
  apply_timing(read, spec);
  apply_sampling(read, spec);
  read("phase.start_offset", shaping.from_ms, as_offset);
  read("phase.end_offset", shaping.to_ms, as_offset);
  shaping.raw_offsets = shaping.from_ms || shaping.to_ms;
  shaping.keep_lead = shaping.from_ms.has_value();
  read("phase.auto_offset", shaping.keep_lead, [&](std::string_view text) {
    if (as_switch(text) && shaping.from_ms) fail("contradicts the start offset; keep one");
    return !as_switch(text);
  });
  if (shaping.from_ms && shaping.to_ms && shaping.from_ms > shaping.to_ms)
    fail("the start offset is after the end offset; swap them");
  read("phase.duration", pacing.duration, parse_positive_duration);
  read("phase.grace_period", pacing.grace_period, as_seconds);
  read("phase.concurrency", pacing.concurrency, as_number_of);
  read("phase.failed_request_threshold", spec.rules.max_error_rate, parse_fraction);
  read("phase.requests", pacing.max_rows, as_number_of);
  read("phase.sessions", pacing.max_conversations, as_number_of);

  read.allow("warmup.type", {"concurrency"});
  read("warmup.requests", spec.warmup.requests, [](std::string_view text) {
    return text == "0" ? std::nullopt : std::optional<uint64_t>(as_number_of(text));
  });
  read("warmup.duration", spec.warmup.duration, parse_positive_duration);
  read("warmup.grace_period", spec.warmup.grace_period, as_seconds);
  read("warmup.concurrency", spec.warmup.concurrency, as_number_of);
}

void apply_results(const SettingReader& read, RunSpec& spec) {
  read.each("slos", [&](std::string_view text) { add_goodput_limits(spec.rules.slos, text); });
  read("artifacts.dir", spec.output.folder, parse_text);
  read("artifacts.slice_duration", spec.slice_duration, parse_positive_duration);
  read("artifacts.prefix", spec.output.prefix, [](std::string_view text) {
    const fs::path name = fs::path(parse_text(text)).filename();
    std::string prefix =
        (name.extension() == ".json" || name.extension() == ".jsonl" || name.extension() == ".csv"
             ? name.stem()
             : name)
            .string();
    if (prefix.empty() || prefix == "run" || prefix == "end" || prefix == "data" ||
        prefix == "server_metrics") {
      fail("{} would replace a file of the run folder; choose another", in_quotes(text));
    }
    return prefix;
  });

  MetricsOptions& metrics = spec.metrics;
  read("server_metrics.enabled", metrics.enabled, as_switch);
  read.each_item("server_metrics.urls", [&](std::string_view url) {
    if (metrics.enabled) metrics.urls.push_back(parse_metrics_url(url));
  });
  read.each_item("server_metrics.formats", [&](std::string_view format) {
    const std::string name = as_choice(format);
    if (name == "jsonl") {
      spec.output.exports_each_scrape = true;
    } else if (name == "parquet") {
      log::notice("no Parquet file of the server's metrics is written; jsonl has the same values");
    } else if (name != "json" && name != "csv") {
      fail("{} is not a format; use json, csv or jsonl", in_quotes(format));
    }
  });
  bool telemetry = true;
  read("gpu_telemetry.enabled", telemetry, as_switch);
  read.each_item("gpu_telemetry.urls", [&](std::string_view url) {
    if (url == "dashboard" || url == "pynvml" || url == "amdsmi" || url.ends_with(".csv")) {
      log::notice(fmt::format(
          "GPU telemetry comes only from DCGM exporters' URLs, so none is taken from {}",
          in_quotes(url)));
    } else if (telemetry) {
      metrics.gpu_urls.push_back(parse_metrics_url(url));
    }
  });
}

}  // namespace

void apply_settings(AiperfSettings settings, RunSpec& spec) {
  add_scenario_defaults(settings);
  const SettingReader read{settings};
  read.allow("schema_version", {"2.0", "2"});
  refuse_unsupported(settings);
  read.each("multi_run.num_runs", [](std::string_view runs) {
    if (as_number_of(runs) > 1)
      fail("only `replay profile` reads it; remove it, and pass --repeats");
  });
  apply_dataset(read, spec);
  apply_phases(read, spec);
  apply_synthetic(read, spec);
  apply_endpoint(read, spec);
  apply_results(read, spec);
  apply_agentx(read, spec);
  note_unused(settings, spec);
  apply_scenario(read, spec);
  apply_per_chunk_usage(read, spec.body);
  apply_measurement_start(read, spec);
}

void apply_scenario_file(const fs::path& file, RunSpec& spec) {
  apply_settings(read_scenario(file), spec);
  spec.aiperf.is_overridden = true;  // Only `profile` holds every flag to a scenario's rules.
  if (spec.lanes.count > 0) spec.body.shares_system_prompt = true;  // As --lanes has it.
}

}  // namespace replay
