#include "ingest/logs/layouts.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

using LogRows = LogLayout::Rows;

// The bodies of OpenAI's chat, completions and Responses APIs, and of Anthropic's Messages. The
// cached tokens are found beside `input_length`.
constexpr std::string_view request_body_fields =
    "max_tokens=max_completion_tokens|max_tokens|max_output_tokens prompt=messages|prompt|input "
    "system=system|instructions tools=tools|functions choices=n model=model "
    "previous_response_id=previous_response_id";
constexpr std::string_view response_body_fields =
    "input_length=usage.prompt_tokens|usage.input_tokens "
    "output_length=usage.completion_tokens|usage.output_tokens "
    "response=choices.0.message|choices.0.text|output|content choices=choices model=model "
    "response_id=id previous_response_id=previous_response_id error=error";

// The attributes of a span, by OpenTelemetry's conventions for GenAI and by OpenInference's.
constexpr std::string_view span_fields =
    "input_length=gen_ai.usage.input_tokens|gen_ai.usage.prompt_tokens|llm.token_count.prompt "
    "output_length=gen_ai.usage.output_tokens|gen_ai.usage.completion_tokens|llm.token_count."
    "completion "
    "cached_tokens=llm.token_count.prompt_details.cache_read "
    "cache_write_tokens=llm.token_count.prompt_details.cache_write "
    "choices=gen_ai.request.choice.count|gen_ai.request.n "
    "max_tokens=gen_ai.request.max_tokens|llm.invocation_parameters.max_tokens "
    "prompt=gen_ai.input.messages|gen_ai.prompt "
    "system=gen_ai.system_instructions tools=gen_ai.tool.definitions "
    "response=gen_ai.output.messages|gen_ai.completion|gen_ai.completion.0.content|llm.output_"
    "messages.0.message.content "
    "session_id=gen_ai.conversation.id|session.id response_id=gen_ai.response.id|gen_ai.request.id "
    "model=gen_ai.request.model|gen_ai.response.model|llm.model_name "
    "provider=gen_ai.provider.name|gen_ai.system|llm.system server=server.address error=error.type "
    "operation=gen_ai.operation.name|llm.request.type|openinference.span.kind";

constexpr LogLayout own_layout{
    "a log", "",
    "timestamp=timestamp input_length=input_length output_length=output_length "
    "max_tokens=payload.max_completion_tokens|payload.max_tokens choices=extra.n|payload.n "
    "prompt=messages|text_input|payload.messages|payload.prompt|payload.input "
    "system=payload.system|payload.instructions tools=tools|payload.tools "
    "hash_ids=hash_ids session_id=session_id"};

constexpr LogLayout openai_layout{
    .name = "a file of OpenAI requests",
    .marks = "model&messages|model&prompt|model&input",
    .fields =
        "timestamp=timestamp|created|created_at|time|response.created|response.created_at "
        "input_length=input_length output_length=output_length prompt=text_input "
        "choices=extra.n hash_ids=hash_ids session_id=session_id",
    .requests = ".",
    .responses = "response. ."};

constexpr LogLayout chat_trace(std::string_view marks) {
  return {
      "a file of chat messages", marks, openai_layout.fields, LogRows::trace, 1ms, "", ". payload.",
      openai_layout.responses};
}

// A row has the first layout whose marks it has.
constexpr auto log_layouts = std::to_array<LogLayout>({
    {.name = "a log of LiteLLM",
     .marks = "startTime&call_type|startTime&request_id&spend",
     .fields =
         "timestamp=startTime end_time=endTime input_length=prompt_tokens "
         "output_length=completion_tokens prompt=messages "
         "cached_tokens=metadata.usage_object.prompt_tokens_details.cached_tokens|"
         "metadata.usage_object.cache_read_input_tokens|"
         "metadata.additional_usage_values.prompt_tokens_details.cached_tokens|"
         "response.usage.prompt_tokens_details.cached_tokens "
         "cache_write_tokens=metadata.usage_object.cache_creation_input_tokens|"
         "metadata.additional_usage_values.cache_creation_input_tokens "
         "response=response.choices.0.message response_id=request_id|id "
         "session_id=session_id|trace_id model=model_group|model status=status error=error_str "
         "operation=call_type cache_hit=cache_hit provider=custom_llm_provider server=api_base",
     .requests = "proxy_server_request. model_parameters. metadata.proxy_server_request."},
    {.name = "a file of OpenTelemetry spans",
     .marks =
         "resourceSpans|resource_spans|resourceMetrics|resourceLogs|attributes&context.span_id|"
         "attributes&spanId|attributes&span_id|batches.0.resource|batches.0.scopeSpans|batches.0."
         "instrumentationLibrarySpans|trace.resourceSpans",
     .fields = "timestamp=startTimeUnixNano|start_time_unix_nano|start_time|startTime "
               "end_time=endTimeUnixNano|end_time_unix_nano|end_time|endTime "
               "trace_id=traceId|trace_id|context.trace_id span_id=spanId|span_id|context.span_id "
               "parent_span_id=parentSpanId|parent_span_id|parent_id "
               "status=status.code|status.status_code",
     .rows = LogRows::spans,
     .nests = "trace resourceSpans resource_spans batches scopeSpans scope_spans "
              "instrumentationLibrarySpans spans"},
    {.name = "an export of Jaeger",
     .marks = "spans.0.spanID|spanID&operationName",
     .fields =
         "timestamp=startTime duration=duration trace_id=traceID span_id=spanID "
         "parent_span_id=references.0.spanID|parentSpanID status=otel.status_code error=error",
     .rows = LogRows::spans,
     .time_unit = 1us,
     .nests = "spans"},
    {.name = "an export of Langfuse",
     .marks = "observations.0.traceId|trace.observations|traceId&startTime&type|trace_id&start_"
              "time&type",
     .fields =
         "timestamp=start_time end_time=end_time "
         "input_length=input_usage|prompt_tokens|usage_details.input+usage_details.input_cached_"
         "tokens+"
         "usage_details.input_cache_read+usage_details.input_cache_creation+"
         "usage_details.cache_read_input_tokens+usage_details.cache_creation_input_tokens "
         "output_length=output_usage|completion_tokens|usage_details.output+usage_details.output_"
         "reasoning_tokens+usage_details.output_reasoning "
         "cached_tokens=usage_details.input_cached_tokens|usage_details.input_cache_read|"
         "usage_details.cache_read_input_tokens|usage_details.prompt_details.cache_read "
         "cache_write_tokens=usage_details.input_cache_creation|usage_details.cache_creation_input_"
         "tokens "
         "prompt=input.input|input system=input.system|input.instructions tools=input.tools "
         "response=output "
         "session_id=session_id|outer.sessionId|outer.trace.sessionId trace_id=trace_id span_id=id "
         "parent_span_id=parent_observation_id model=model|provided_model_name status=level "
         "operation=type",
     .nests = "observations trace",
     .respells = true},
    {.name = "a session of Claude Code",
     .marks = "sessionId&message|sessionId&uuid|sessionId&operation|leafUuid|messageId&snapshot",
     .fields = "timestamp=timestamp input_length=message.usage.input_tokens "
               "output_length=message.usage.output_tokens response_id=message.id "
               "session_id=agentId|sessionId model=message.model speaker=message.role",
     .rows = LogRows::transcript},
    {.name = "a session of Codex",
     .marks = "type&payload.cwd|type&payload.type&timestamp",
     .fields = "timestamp=timestamp input_length=payload.info.last_token_usage.input_tokens "
               "output_length=payload.info.last_token_usage.output_tokens "
               "cached_tokens=payload.info.last_token_usage.cached_input_tokens "
               "response_id=payload.info.total_token_usage.total_tokens model=payload.model "
               "speaker=payload.role|payload.type",
     .rows = LogRows::transcript},
    {"an agentic dataset of MLPerf", "conversation_id&turn&role",
     "prompt=messages system=system tools=tools response=response session_id=conversation_id",
     LogRows::messages},
    {"the detailed results of vllm bench serve", "input_lens&output_lens",
     "timestamp=start_times input_length=input_lens output_length=output_lens error=errors",
     LogRows::columns, 1s},
    {"a request trace of Dynamo", "event.schema&event.event_type|schema&event_type",
     "timestamp=event.request.request_received_ms|request.request_received_ms "
     "end_time=event.event_time_unix_ms|event_time_unix_ms "
     "input_length=event.request.replay.input_length|event.request.input_tokens|"
     "request.replay.input_length|request.input_tokens "
     "output_length=event.request.output_tokens|request.output_tokens "
     "hash_ids=event.request.replay.input_sequence_hashes|request.replay.input_sequence_hashes "
     "block_size=event.request.replay.trace_block_size|request.replay.trace_block_size "
     "session_id=event.agent_context.session_id|agent_context.session_id "
     "model=event.request.model|request.model operation=event.event_type|event_type"},
    {.name = "an OpenAI batch file",
     .marks = "custom_id&body",
     .fields = "operation=url",
     .requests = "body."},
    {.name = "the output of an OpenAI batch",
     .marks = "custom_id&response|custom_id&error",
     .fields = "status=response.status_code error=error "
               "operation=response.body.data.0.object|response.body.object",
     .responses = "response.body."},
    {.name = "a file of OpenAI requests and responses",
     .marks = "request.messages|request.prompt|request.input",
     .fields = "timestamp=timestamp|time|created_at|response.created|response.created_at "
               "session_id=session_id server=server status=status_code|status operation=url|path",
     .requests = "request.",
     .responses = "response. ."},
    {"a ShareGPT file", "conversations|conversation.0.role",
     "prompt=conversations|conversation system=system tools=tools", LogRows::conversations},
    {"a file of token ids", "prompt_token_ids|input_tok_ids|input_token_ids|input_ids|token_ids",
     "timestamp=timestamp|arrival_time_ns|arrival_time_ms|arrival_time|arrived_at "
     "prompt=prompt_token_ids|input_tok_ids|input_token_ids|input_ids|token_ids "
     "output_length=output_length|output_toks|output_len|output_tokens|completion_tokens "
     "response=output_token_ids|output_tok_ids|output_ids max_tokens=max_tokens "
     "session_id=session_id"},
    {"a workload of LLMServingSim", "input_toks&arrival_time_ns",
     "timestamp=arrival_time_ns input_length=input_toks output_length=output_toks"},
    {"a trace of Vidur", "num_prefill_tokens&num_decode_tokens",
     "timestamp=arrived_at input_length=num_prefill_tokens output_length=num_decode_tokens",
     LogRows::requests, 1s},
    {"a trace of TraceLab", "input_tokens_total&round_index",
     "input_length=input_tokens_total output_length=output_tokens prefix_length=prefix_tokens "
     "session_id=session_id model=model",
     LogRows::rounds, std::nullopt,
     "TraceLab says how much of each prompt was cached, so a round shares that much with the round "
     "before it, and nothing with other sessions"},
    {"a trace of RAGPulse", "hash_ids.sys_prompt|hash_ids.passages_ids",
     "timestamp=timestamp input_length=input_length output_length=output_length "
     "session_id=session_id",
     LogRows::requests, 1s,
     "RAGPulse's ids name passages whose lengths are in other files, so the rows share nothing"},
    {"a table of BurstGPT", "Request_tokens&Response_tokens",
     "timestamp=timestamp input_length=Request_tokens output_length=Response_tokens model=model",
     LogRows::trace, 1s},
    {"a table of Azure", "ContextTokens&GeneratedTokens",
     "timestamp=timestamp input_length=ContextTokens output_length=GeneratedTokens",
     LogRows::trace},
    {"a Mooncake trace", "text_input|payload.messages|payload.prompt", own_layout.fields,
     LogRows::trace, 1ms},
    chat_trace("messages&output_length|messages&delay"),
    openai_layout,
    chat_trace("messages"),
    {"a Mooncake trace", "input_length|payload", own_layout.fields, LogRows::trace, 1ms},
});

/// The columns that `map` names, and then those of every known log.
std::vector<std::string> log_column_names(const FieldMap& map) {
  std::vector<std::string> names = map.columns();
  for (const LogLayout& layout : log_layouts) {
    std::ranges::move(layout.map().columns(), std::back_inserter(names));
  }
  return names;
}

std::string advise_to_convert(const LogLayout& layout, LogRow& row, std::string_view file) {
  const FieldMap map = layout.map();
  const auto is_column = [&](const std::string& path) {
    return std::ranges::count(row.fields(), path, &LogRow::Field::first) > 0;
  };
  const bool is_timed = !map[LogField::timestamp].empty() || layout.rows == LogRows::rounds;
  const bool may_lack_times = layout.name == openai_layout.name &&
                              std::ranges::none_of(map[LogField::timestamp], is_column);
  return fmt::format("this is {}, not a trace; make one with `replay convert {} {}-o trace.jsonl`",
                     layout.name, file, is_timed && !may_lack_times ? "" : "--rate R ");
}

}  // namespace

void FieldMap::set(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos)
    fail("{} is not FIELD=PATH; write it as input_length=usage.prompt_tokens",
         in_quotes(assignment));
  std::string name = canonical_name(assignment.substr(0, equals));
  if (name == "messages" || name == "text_input" || name == "token_ids") name = "prompt";
  const auto field = enum_named<LogField>(name);
  if (!field)
    fail("{} is not a field; use one of {}", in_quotes(assignment.substr(0, equals)),
         fmt::join(enum_names<LogField>, ", "));
  std::vector<std::string>& list = paths.at(static_cast<size_t>(*field));
  list.clear();
  for (const std::string_view given : split(assignment.substr(equals + 1), '|')) {
    // As jq and JSONPath write it: .choices[0].text
    std::string path(trim(given));
    replace_all(path, "[", ".");
    std::erase(path, ']');
    path.erase(0, path.starts_with("$.") ? 2 : path.find_first_not_of('.'));
    if (path.empty()) fail("{} has no path; name the log's own field after the =", name);
    list.push_back(path);
  }
}

void FieldMap::override_with(const FieldMap& other) {
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!other.paths.at(i).empty()) paths.at(i) = other.paths.at(i);
  }
}

bool FieldMap::is_empty() const {
  return std::ranges::all_of(paths, &std::vector<std::string>::empty);
}

std::vector<std::string> FieldMap::columns() const {
  std::vector<std::string> names;
  for (const std::vector<std::string>& list : paths) {
    for (const std::string& path : list) {
      for (const std::string_view term : split(path, '+')) {
        names.emplace_back(term);
        names.emplace_back(term.substr(0, term.find('.')));
      }
    }
  }
  return names;
}

FieldMap LogLayout::map() const {
  FieldMap map;
  const auto add = [&](std::string_view assignments, std::string_view prefix) {
    if (prefix.empty()) return;
    FieldMap more;
    for (const std::string_view assignment : split(assignments, ' ')) more.set(assignment);
    for (size_t i = 0; i < map.paths.size(); ++i) {
      for (const std::string& path : more.paths.at(i))
        map.paths.at(i).push_back(prefix == "." ? path : std::string(prefix) + path);
    }
  };
  add(fields, ".");
  if (rows == Rows::spans) add(span_fields, ".");
  for (const std::string_view prefix : split(requests, ' ')) add(request_body_fields, prefix);
  for (const std::string_view prefix : split(responses, ' ')) add(response_body_fields, prefix);
  return map;
}

const LogLayout* recognise_log(LogRow& row) {
  const auto has = [&](std::string_view path) {
    return std::ranges::count(row.fields(), path, &LogRow::Field::first) > 0 ||
           !row.at(path).is_empty();
  };
  for (const LogLayout& layout : log_layouts) {
    for (const std::string_view paths : split(layout.marks, '|')) {
      if (std::ranges::all_of(split(paths, '&'), has)) return &layout;
    }
  }
  return nullptr;
}

const LogLayout& body_layout() {
  static constexpr LogLayout layout{.fields = "provider=provider", .requests = "request."};
  return layout;
}

const LogLayout& mapped_layout() { return own_layout; }

std::vector<std::string> columns_of_logs(const FieldMap& map) {
  std::vector<std::string> keys = log_column_names(map);
  std::ranges::transform(keys, keys.begin(), column_key);
  return keys;
}

Heading respelled(Heading heading, const FieldMap& map) {
  std::map<std::string, std::string> usual_by_key;
  for (const std::string& name : log_column_names(map))
    usual_by_key.try_emplace(column_key(name), name);
  usual_by_key.erase("");
  const auto is_mapped = [mapped = map.columns()](const std::string& name) {
    return std::ranges::count(mapped, name) > 0;
  };
  for (std::string& name : heading.names) {
    const auto usual = usual_by_key.find(column_key(name));
    if (usual != usual_by_key.end() && !is_mapped(name)) name = usual->second;
  }
  return heading;
}

std::string advise_to_map(const LogRow& row, std::string_view file) {
  return fmt::format(
      "the format is not known, and it has {}; say which is which, as in `replay convert {} --map "
      "timestamp=NAME --map input_length=NAME --map output_length=NAME -o trace.jsonl`",
      row.describe_fields(), file);
}

std::optional<std::string> advise_on_row(Json first_row, std::string_view file, bool is_sound) {
  LogRow row;
  const bool is_page = !is_sound && first_row["data"].front().is_object();
  row.read_object(is_page ? first_row["data"].front() : first_row);
  const LogLayout* layout = recognise_log(row);
  if (layout != nullptr && layout->rows != LogRows::trace) {
    // Rows of a trace may have these fields beside their own.
    if ((is_sound || layout->name == openai_layout.name) &&
        (first_row["timestamp"] || first_row["input_length"] || first_row["output_length"]))
      return std::nullopt;
    return advise_to_convert(*layout, row, file);
  }
  const auto is_ours = [](const LogRow::Field& field) {
    constexpr auto names = std::to_array<std::string_view>(
        {"timestamp", "input_length", "output_length", "hash_ids", "text_input", "messages",
         "payload", "chat_id", "text", "texts", "image", "images", "audio", "turns"});
    return std::ranges::count(names, canonical_name(field.first)) > 0;
  };
  if (is_sound || row.fields().empty() || std::ranges::any_of(row.fields(), is_ours))
    return std::nullopt;
  return advise_to_map(row, file);
}

std::string advise_on_table(const Heading& heading, std::string_view file) {
  const Heading usual = respelled(heading, {});
  const Cells blanks(heading.names.size());
  LogRow row;
  row.read_cells(usual, blanks);
  const LogLayout* layout = recognise_log(row);
  if (layout != nullptr && layout->rows != LogRows::trace)
    return advise_to_convert(*layout, row, file);
  row.read_cells(heading, blanks);
  return advise_to_map(row, file);
}

}  // namespace replay
