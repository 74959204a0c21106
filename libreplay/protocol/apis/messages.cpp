// Anthropic's Messages API.

#include <utility>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "http/sse.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

// Writing a request.

void write_image_block(JsonWriter& json, std::string_view url) {
  constexpr std::string_view scheme = "data:";
  constexpr std::string_view encoding = ";base64,";
  const size_t data = url.starts_with(scheme) ? url.find(encoding) : std::string_view::npos;
  json.field("type", "image");
  json.key("source").object([&] {
    json.field("type", data == std::string_view::npos ? "url" : "base64");
    if (data == std::string_view::npos) return json.field("url", url);
    json.field("media_type", url.substr(scheme.size(), data - scheme.size()));
    json.field("data", url.substr(data + encoding.size()));
  });
}

/// A chat message as blocks of content. The API refuses an empty text.
void write_blocks(JsonWriter& json, Json message) {
  const Json content = message["content"];
  if (message["role"].text() == "tool") {
    return json.object([&] {
      json.field("type", "tool_result");
      json.field("tool_use_id", message["tool_call_id"].text());
      if (content) json.key("content").raw(content.dump());
    });
  }
  if (!content.text().empty()) {
    json.object([&] {
      json.field("type", "text");
      json.field("text", content.text());
    });
  }
  content.for_each_item([&](Json part) {
    const auto url = part["image_url"]["url"].string();
    url ? json.object([&] { write_image_block(json, *url); }) : json.raw(part.dump());
  });
  message["tool_calls"].for_each_item([&](Json call) {
    JsonParser parser;
    const Json given = call["function"]["arguments"];
    const Json input = given.string() ? parser.parse(given.text()).value_or(Json()) : given;
    json.object([&] {
      json.field("type", "tool_use");
      json.field("id", call["id"].text());
      json.field("name", call["function"]["name"].text());
      json.key("input").raw(input.is_object() ? input.dump() : "{}");
    });
  });
}

/// The results of a turn's calls, and what the user adds to them, are one message of the user's.
void write_turns(JsonWriter& body, Json messages) {
  std::vector<Json> system;
  std::vector<std::vector<Json>> turns;
  messages.for_each_item([&](Json message) {
    const std::string_view role = message["role"].text();
    if (turns.empty() && is_one_of(role, {"system", "developer"})) return system.push_back(message);
    if (turns.empty() || turns.back().back()["role"].text() != "tool" || role == "assistant")
      turns.emplace_back();
    turns.back().push_back(message);
  });
  const auto write_content = [&](const std::vector<Json>& parts) {
    const Json first = parts.front();
    if (parts.size() == 1 && first["content"].string() && !first["tool_calls"] &&
        first["role"].text() != "tool")
      return body.value(first["content"].text());
    body.array([&] {
      for (const Json part : parts) write_blocks(body, part);
    });
  };
  if (!system.empty()) {
    body.key("system");
    write_content(system);
  }
  body.key("messages").objects(turns, [&](const std::vector<Json>& turn) {
    body.field("role", turn.front()["role"].text() == "assistant" ? "assistant" : "user");
    body.key("content");
    write_content(turn);
  });
}

void write_tool_with_schema(JsonWriter& json, Json function) {
  json.field("name", function["name"].text());
  json.field_if("description", function["description"].string());
  const Json schema = function["parameters"];
  json.key("input_schema").raw(schema ? schema.dump() : R"({"type":"object"})");
}

std::string typed_tool_choice(Json choice) {
  if (const auto name = choice["function"]["name"].string())
    return fmt::format(R"({{"type":"tool","name":{}}})", json_string(*name));
  if (!choice.string()) return choice.dump();
  return fmt::format(R"({{"type":{}}})", choice.text() == "required" ? R"("any")" : choice.dump());
}

// Reading a request.

ApiRequest read_messages_request(Json body) {
  if (!body["messages"].is_array()) fail("the request has no list of messages");
  if (!body["max_tokens"]) fail("the request has no max_tokens");
  ApiRequest request = read_chat_parts(body, body["system"], body["messages"]);
  request.output_limit = body["max_tokens"];
  return request;
}

// Writing a reply.

std::string typed_error(int status, std::string_view message) {
  const char* type = status < 500 ? "invalid_request_error" : "api_error";
  if (status == 429) type = "rate_limit_error";
  if (status == 529) type = "overloaded_error";
  return fmt::format(R"({{"type":"error","error":{{"type":"{}","message":{}}}}})", type,
                     json_string(message));
}

/// With a comma before it, or "" if there is no usage.
std::string split_usage_field(const std::optional<TokenCounts>& usage) {
  if (!usage) return "";
  return fmt::format(R"(,"usage":{{"input_tokens":{},"cache_read_input_tokens":{},)"
                     R"("cache_creation_input_tokens":0,"output_tokens":{}}})",
                     usage->prompt - std::min(usage->cached, usage->prompt), usage->cached,
                     usage->output);
}

std::string stop_fields(std::optional<FinishReason> finish) {
  constexpr std::array names{"max_tokens", "end_turn", "abort", "tool_use"};  // By FinishReason.
  return fmt::format(R"("stop_reason":{},"stop_sequence":null)",
                     finish ? json_string(names.at(static_cast<size_t>(*finish))) : "null");
}

class BlockWriter : public ReplyWriter {
 public:
  explicit BlockWriter(const ReplyStart& start)
      : prompt_tokens_(start.prompt_tokens),
        envelope_(fmt::format(
            R"({{"id":"msg_{:024x}","type":"message","role":"assistant","model":{},"content":[)",
            start.number, json_string(start.model))) {
    if (!start.tool.empty())
      call_ = fmt::format(R"({{"type":"tool_use","id":"toolu_{}","name":{},"input":)", start.number,
                          json_string(start.tool));
  }

  /// As vLLM does, it counts the whole prompt here, and takes out the cached tokens at the end.
  void begin_stream(std::string& out) override {
    const std::string usage =
        prompt_tokens_
            ? fmt::format(R"(,"usage":{{"input_tokens":{},"output_tokens":0}})", *prompt_tokens_)
            : "";
    append_typed_event(out, "message_start",
                       {R"(,"message":)", envelope_, "],", stop_fields({}), usage, "}"});
  }

  void add_piece(std::string& out, const ReplyPiece& piece) override {
    if (is_reasoning_ != piece.is_reasoning) {
      end_block(out);
      is_reasoning_ = piece.is_reasoning;
      index_ = fmt::format(R"(,"index":{})", blocks_++);
      append_typed_event(out, "content_block_start",
                         {index_, R"(,"content_block":)", block(piece.is_reasoning, "")});
    }
    std::string_view kind =
        call_.empty() ? R"("text_delta","text")" : R"("input_json_delta","partial_json")";
    if (piece.is_reasoning) kind = R"("thinking_delta","thinking")";
    append_typed_event(out, "content_block_delta",
                       {index_, R"(,"delta":{"type":)", kind, ":\"", piece.text, "\"}"});
    finish_ = piece.finish;
  }

  void end_stream(std::string& out, std::optional<FinishReason> finish,
                  const std::optional<TokenCounts>& usage) override {
    end_block(out);
    append_typed_event(
        out, "message_delta",
        {R"(,"delta":{)", stop_fields(finish ? finish : finish_), "}", split_usage_field(usage)});
    append_typed_event(out, "message_stop", {});
  }

  void fail_stream(std::string& out, std::string_view message) override {
    append_typed_event(out, "error",
                       {R"(,"error":{"type":"api_error","message":)", json_string(message), "}"});
  }

  std::string whole_reply(std::string_view reasoning, const ReplyPiece& answer) override {
    return fmt::format(
        "{}{}{}],{}{}}}", envelope_, reasoning.empty() ? "" : block(true, reasoning) + ',',
        block(false, answer.text), stop_fields(answer.finish), split_usage_field(answer.usage));
  }

 private:
  [[nodiscard]] std::string block(bool is_reasoning, std::string_view text) const {
    if (is_reasoning)
      return fmt::format(R"({{"type":"thinking","thinking":"{}","signature":""}})", text);
    if (call_.empty()) return fmt::format(R"({{"type":"text","text":"{}"}})", text);
    std::string input(text.empty() ? "{}" : text);
    std::erase(input, '\\');  // It is an object here, and no string.
    return call_ + input + '}';
  }

  void end_block(std::string& out) const {
    if (blocks_ > 0) append_typed_event(out, "content_block_stop", {index_});
  }

  std::optional<uint32_t> prompt_tokens_;
  std::string envelope_;  // The message, up to its blocks.
  std::string call_;      // The block of its tool call, up to the input.
  uint32_t blocks_ = 0;
  std::string index_;                 // The field that names the open block.
  std::optional<bool> is_reasoning_;  // Of the open block.
  std::optional<FinishReason> finish_;
};

std::unique_ptr<ReplyWriter> make_block_writer(const ReplyStart& start) {
  return std::make_unique<BlockWriter>(start);
}

// Reading a reply.

/// `input_tokens` leaves out what was read from the cache or written to it. For each of the three,
/// the last value wins.
void read_split_usage(Json json, Usage& usage) {
  read_count(usage.uncached, {json["input_tokens"]});
  read_count(usage.cached, {json["cache_read_input_tokens"]});
  read_count(usage.cache_written, {json["cache_creation_input_tokens"]});
  read_count(usage.completion, {json["output_tokens"]});
  if (!usage.uncached) return;
  usage.prompt = *usage.uncached + usage.cached.value_or(0) + usage.cache_written.value_or(0);
  if (usage.completion) usage.total = *usage.prompt + *usage.completion;
}

std::string_view finish_reason_of(Json stop_reason) {
  const std::string_view reason = stop_reason.text();
  return reason == "max_tokens" || reason == "model_context_window_exceeded" ? "length" : reason;
}

ReplyContent read_block_event(Json event, Usage& usage) {
  const std::string_view type = event["type"].text();
  const Json delta = event["delta"];
  const auto index = event["index"].unsigned_integer();
  ReplyContent content{.has_usage = event["usage"].is_object()};
  if (content.has_usage) read_split_usage(event["usage"], usage);
  if (type == "content_block_delta") {
    content.answer = delta["text"].text();
    content.reasoning = delta["thinking"].text();
    content.is_output = delta["text"] || delta["thinking"];
    if (const Json arguments = delta["partial_json"])
      content.tool_calls.push_back({.index = index, .arguments = arguments});
  } else if (type == "content_block_start") {
    const Json block = event["content_block"];
    content.answer = block["text"].text();
    if (block["type"].text() == "tool_use")
      content.tool_calls.push_back({index, block["id"].text(), block["name"].text()});
  } else if (type == "message_start") {
    read_split_usage(event["message"]["usage"], usage);
    usage.completion = usage.total = std::nullopt;  // It is a placeholder, mostly 1.
  } else if (type == "message_delta") {
    content.finish_reason = finish_reason_of(delta["stop_reason"]);
  } else if (type == "message_stop") {
    content.is_last = true;
  } else {
    content.error = error_in(event);
  }
  return content;
}

ReplyContent read_whole_message(Json body, Usage& usage) {
  if (const Json error = error_in(body)) return {.error = error};
  read_split_usage(body["usage"], usage);
  ReplyContent content{.is_output = body["content"].is_array(),
                       .finish_reason = finish_reason_of(body["stop_reason"])};
  body["content"].for_each_item([&](Json block) {
    if (const auto text = block["text"].string()) content.answer_parts.push_back(*text);
    if (const auto thinking = block["thinking"].string()) content.reasoning = *thinking;
    if (block["type"].text() == "tool_use")
      content.tool_calls.push_back(
          {content.tool_calls.size(), block["id"].text(), block["name"].text(), block["input"]});
  });
  return content;
}

}  // namespace

const Api& messages_api() {
  static constexpr Api api{.route = "/messages",
                           .prompt_field = "messages",
                           .takes_messages = true,
                           .system_field = "system",
                           .limit_field = "max_tokens",
                           .needs_limit = true,
                           .forcing = LengthForcing::never,
                           .version_header = "anthropic-version",
                           .version = "2023-06-01",
                           .write_messages = write_turns,
                           .write_tool = write_tool_with_schema,
                           .tool_choice = typed_tool_choice,
                           .read_request = read_messages_request,
                           .make_writer = make_block_writer,
                           .error_body = typed_error,
                           .read_event = read_block_event,
                           .read_whole_reply = read_whole_message};
  return api;
}

}  // namespace replay
