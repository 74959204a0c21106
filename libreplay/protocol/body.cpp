#include "protocol/body.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

bool names_limit(std::string_view name) {
  return is_one_of(name, {"max_tokens", "max_completion_tokens", "max_output_tokens"});
}

/// What to do instead, for a field on which the measurement rests.
std::optional<std::string_view> reserved(std::string_view name) {
  if (is_one_of(name, {"messages", "prompt", "input"})) return "prompts come from the trace";
  if (names_limit(name)) {
    return "the limit is each row's output_length (--legacy-max-tokens changes its name)";
  }
  if (name == "stream") return "use --no-stream";
  if (name == "model") return "use --model";
  return std::nullopt;
}

std::string field(std::string_view name, std::string_view json) {
  return fmt::format(",{}:{}", json_string(name), json);
}

void add_secrets(std::string_view name, Json value, Secrets& secrets) {
  // Whoever knows a salt can probe its tenant's cache. A short one is a mere label.
  if (names_a_secret(name) || (name == "cache_salt" && value.text().size() >= 6))
    secrets.add(value.text());
  value.for_each_item([&](Json item) { add_secrets(name, item, secrets); });
  value.for_each_field([&](std::string_view key, Json inner) { add_secrets(key, inner, secrets); });
}

LengthRule rule_of(const ExtraField& field) {
  const auto& [name, json] = field;
  if (names_limit(name)) return LengthRule::none;
  if (json == "null" || json == "[]") return LengthRule::exact;
  if (name == "n" && json != "1") return LengthRule::none;
  // A stop string or a finished grammar ends a reply in spite of ignore_eos.
  const bool may_end_it = name.starts_with("stop") || name.starts_with("guided_") ||
                          name == "response_format" || name == "structured_outputs" ||
                          name == "tools" || (name == "ignore_eos" && json != "true");
  return may_end_it ? LengthRule::at_most : LengthRule::exact;
}

/// Puts a limit, `tools` or `tool_choice` from chat's form into the API's. Any other form stays as
/// it is.
void translate_field(const Api& api, ExtraField& given) {
  if (api.write_tool == nullptr) return;
  if (names_limit(given.name)) given.name = api.limit_field;
  if (given.name != "tools" && given.name != "tool_choice") return;
  JsonParser parser;
  const Json value = parser.parse(given.json).value_or(Json());
  if (given.name == "tool_choice") given.json = api.tool_choice(value);
  if (!value.is_array()) return;
  given.json.clear();
  JsonWriter json(given.json);
  json.array([&] {
    value.for_each_item([&](Json tool) {
      const Json function = tool["function"];
      function ? json.object([&] { api.write_tool(json, function); }) : json.raw(tool.dump());
    });
  });
}

}  // namespace

Endpoint parse_endpoint(std::string_view text) {
  if (const auto endpoint = enum_named<Endpoint>(text)) return *endpoint;
  fail("{} is not an endpoint type; use chat, completions, messages or responses", in_quotes(text));
}

void merge_extra(std::vector<ExtraField>& fields, std::string_view json_object) {
  JsonParser parser;
  const auto object = parser.parse(json_object);
  if (!object || !object->is_object()) {
    fail(R"(the value is {}; write it as '{{"temperature": 0}}')",
         object ? "not a JSON object" : parser.problem());
  }
  object->for_each_field([&](std::string_view name, Json value) {
    if (const auto remedy = reserved(name)) fail("cannot set {}: {}", in_quotes(name), *remedy);
    set_field(fields, {std::string(name), value.dump()});
  });
}

std::string with_member(std::string_view object, std::string_view name, std::string_view json) {
  std::string text = field(name, json);
  if (!object.empty()) {
    JsonParser parser;
    parser.parse(object).value_or(Json()).for_each_field([&](std::string_view other, Json value) {
      if (other != name) text += field(other, value.dump());
    });
  }
  text.front() = '{';
  return text + '}';
}

void add_secrets(const std::vector<ExtraField>& fields, Secrets& secrets) {
  JsonParser parser;
  for (const auto& [name, json] : fields) {
    add_secrets(name, parser.parse(json).value_or(Json()), secrets);
  }
}

LengthRule BodyOptions::output_rule() const {
  const bool is_exact =
      api_of(endpoint).forcing != LengthForcing::never &&
      (ignore_eos || std::ranges::count(extra, ExtraField{"ignore_eos", "true"}) > 0);
  return length_rule(is_exact ? LengthRule::exact : LengthRule::at_most, extra);
}

BodyOptions BodyOptions::with(const std::vector<ExtraField>& fields) const {
  BodyOptions changed = *this;
  for (const ExtraField& field : fields) set_field(changed.extra, field);
  return changed;
}

std::vector<ExtraField> BodyOptions::fields() const {
  std::vector<ExtraField> all = extra;
  if (!model.empty()) set_field(all, {"model", json_string(model)});
  return all;
}

BodyMaker::BodyMaker(BodyOptions options)
    : options_(std::move(options)),
      api_(api_of(options_.endpoint)),
      opening_(fmt::format(R"({{"{}":{})", api_.prompt_field, api_.takes_messages ? "[" : "")) {
  // Two limits that differ in their one digit show where it stands, unless --extra has replaced it.
  const std::string one = tail({}, 1);
  const auto digit = std::ranges::mismatch(one, tail({}, 2)).in1;
  before_limit_.assign(one.begin(), digit);
  if (digit != one.end()) after_limit_.assign(digit + 1, one.end());
}

std::string BodyMaker::tail(const std::vector<ExtraField>& row_fields,
                            std::optional<uint32_t> output_limit) const {
  std::vector<ExtraField> given = options_.extra;
  for (const ExtraField& one : row_fields) set_field(given, one);
  const auto is_given = [&](std::string_view name) {
    return std::ranges::count(given, name, &ExtraField::name) > 0;
  };
  std::string text;
  const auto add = [&](std::string_view name, std::string_view json) {
    if (!is_given(name)) text += field(name, json);
  };
  add("model", json_string(options_.model));
  add("stream", options_.stream ? "true" : "false");
  const bool streams = is_given("stream")
                           ? std::ranges::count(given, ExtraField{"stream", "true"}) > 0
                           : options_.stream;
  const bool asks_for_usage = streams && options_.include_usage && api_.has_stream_options;
  if (asks_for_usage) add("stream_options", R"({"include_usage":true})");
  if (api_.stores_replies) add("store", "false");
  for (ExtraField& one : given) {
    translate_field(api_, one);
    auto& [name, json] = one;
    if (name == "stream_options" && asks_for_usage && json.starts_with('{') &&
        !contains(json, R"("include_usage")")) {
      json.insert(1, json == "{}" ? R"("include_usage":true)" : R"("include_usage":true,)");
    }
    text += field(name, json);
  }
  if (output_limit) {
    add(options_.legacy_max_tokens ? "max_tokens" : api_.limit_field,
        std::to_string(*output_limit));
    if (options_.ignore_eos && api_.forcing != LengthForcing::never) add("ignore_eos", "true");
  }
  return text + '}';
}

void BodyMaker::append_turn(std::string& out, const Content& content,
                            const PromptSpec& prompt) const {
  const bool wraps = api_.takes_messages && content.mode != Content::Mode::messages;
  if (wraps) out += R"({"role":"user","content":)";
  if (content.mode == Content::Mode::generated) {
    out += '"';
    append_prompt(out, prompt);
    out += '"';
  } else {
    out += content.json;
  }
  if (wraps) out += '}';
}

std::string BodyMaker::make(const PromptSpec& prompt, std::optional<uint32_t> output_limit) const {
  constexpr size_t bytes_per_token = 5;
  std::string body;
  body.reserve((prompt.tokens * bytes_per_token) + before_limit_.size() + 256);
  body += opening_;
  append_turn(body, {}, prompt);
  if (api_.takes_messages) body += ']';
  if (!output_limit || after_limit_.empty()) return body += tail({}, output_limit);
  body.append(before_limit_).append(std::to_string(*output_limit)).append(after_limit_);
  return body;
}

std::string BodyMaker::make(std::string_view words, uint32_t output_limit) const {
  std::string turn;
  append_turn(turn, {Content::Mode::text, json_string(words)}, {});
  return make({}, turn, output_limit);
}

std::string BodyMaker::make(const Content& content, std::string_view messages,
                            std::optional<uint32_t> output_limit) const {
  if (content.mode != Content::Mode::payload && api_.write_messages != nullptr) {
    thread_local JsonParser parser;
    std::string body;
    JsonWriter json(body);
    json.object([&] {
      api_.write_messages(json,
                          parser.parse_generated(fmt::format("[{}]", messages)).value_or(Json()));
    });
    body.pop_back();
    return body + tail(content.fields, output_limit);
  }
  if (content.mode != Content::Mode::payload) {
    return fmt::format("{}{}{}{}", opening_, messages, api_.takes_messages ? "]" : "",
                       tail(content.fields, output_limit));
  }
  std::string body;
  for (const auto& [name, json] : content.fields) body += field(name, json);
  body.front() = '{';
  return body + '}';
}

LengthRule length_rule(LengthRule rule, const std::vector<ExtraField>& fields) {
  for (const ExtraField& field : fields) rule = std::max(rule, rule_of(field));
  return rule;
}

void add_version_header(std::vector<Header>& headers, Endpoint endpoint) {
  const Api& api = api_of(endpoint);
  if (!api.version.empty())
    headers.push_back({std::string(api.version_header), std::string(api.version)});
}

std::string completion_head(const Target& target, const BodyOptions& options, size_t body_size,
                            RequestIds ids) {
  std::vector<Header> headers;
  headers.reserve(4 + options.session_headers.size());
  headers.push_back({"X-Request-ID", std::move(ids.request)});
  for (const std::string& name : options.session_headers)
    headers.push_back({name, ids.conversation});
  if (!ids.parent.empty() && has_header(headers, "X-Dynamo-Session-ID"))
    headers.push_back({"X-Dynamo-Parent-Session-ID", std::move(ids.parent)});
  add_version_header(headers, options.endpoint);
  headers.push_back({"Content-Type", "application/json"});
  headers.push_back({"Accept", options.stream ? "text/event-stream" : "application/json"});
  const std::string path = options.path
                               ? below_base(target.url, *options.path)
                               : api_base(target.url).append(api_of(options.endpoint).route);
  return target.request_head("POST", path, headers, body_size);
}

}  // namespace replay
