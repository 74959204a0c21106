// OpenAI's Responses API.

#include <utility>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "http/sse.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

// Writing a request.

void write_typed_content(JsonWriter& json, Json content, bool is_output) {
  if (!content.is_array()) return json.value(content.text());
  json.array([&] {
    content.for_each_item([&](Json part) {
      const auto url = part["image_url"]["url"].string();
      if (!url && part["type"].text() != "text") return json.raw(part.dump());
      json.object([&] {
        const char* text_type = is_output ? "output_text" : "input_text";
        json.field("type", url ? "input_image" : text_type);
        json.field(url ? "image_url" : "text", url.value_or(part["text"].text()));
      });
    });
  });
}

/// A chat message as items of the input: its text, its calls, or a call's result.
void write_items(JsonWriter& json, Json message) {
  const std::string_view role = message["role"].text();
  const Json content = message["content"];
  if (role == "tool") {
    return json.object([&] {
      json.field("type", "function_call_output");
      json.field("call_id", message["tool_call_id"].text());
      write_typed_content(json.key("output"), content, false);
    });
  }
  if (!message["tool_calls"].front() || content.front() || !content.text().empty()) {
    json.object([&] {
      json.field("type", "message");
      json.field("role", role);
      write_typed_content(json.key("content"), content, role == "assistant");
    });
  }
  message["tool_calls"].for_each_item([&](Json call) {
    const Json arguments = call["function"]["arguments"];
    json.object([&] {
      json.field("type", "function_call");
      json.field("call_id", call["id"].text());
      json.field("name", call["function"]["name"].text());
      json.field("arguments",
                 arguments.is_object() ? arguments.dump() : std::string(arguments.text()));
    });
  });
}

void write_input(JsonWriter& body, Json messages) {
  body.key("input").array(
      [&] { messages.for_each_item([&](Json message) { write_items(body, message); }); });
}

void write_flat_tool(JsonWriter& json, Json function) {
  json.field("type", "function");
  function.for_each_field(
      [&](std::string_view name, Json value) { json.key(name).raw(value.dump()); });
}

std::string flat_tool_choice(Json choice) {
  const auto name = choice["function"]["name"].string();
  return name ? fmt::format(R"({{"type":"function","name":{}}})", json_string(*name))
              : choice.dump();
}

// Reading a request.

ApiRequest read_responses_request(Json body) {
  const Json input = body["input"];
  if (!input.is_array() && !input.string()) fail("the request has no input");
  if (body["previous_response_id"])
    fail("no response is stored here, so send the history in the input");
  ApiRequest request = read_chat_parts(body, body["instructions"], input);
  request.output_limit = body["max_output_tokens"];
  return request;
}

// Writing a reply.

std::string response_usage(const std::optional<TokenCounts>& usage) {
  if (!usage) return "null";
  return fmt::format(
      R"({{"input_tokens":{},"input_tokens_details":{{"cached_tokens":{}}},"output_tokens":{},)"
      R"("output_tokens_details":{{"reasoning_tokens":{}}},"total_tokens":{}}})",
      usage->prompt, usage->cached, usage->output, usage->reasoning.value_or(0),
      usage->prompt + usage->output);
}

std::string_view status_after(std::optional<FinishReason> finish) {
  if (!finish) return "in_progress";
  if (finish == FinishReason::abort) return "failed";
  return finish == FinishReason::length ? "incomplete" : "completed";
}

class ItemWriter : public ReplyWriter {
 public:
  explicit ItemWriter(const ReplyStart& start)
      : number_(start.number),
        tool_(start.tool),
        envelope_(
            fmt::format(R"({{"id":"resp_{:024x}","object":"response","created_at":{},"model":{},)"
                        R"("parallel_tool_calls":true,"tool_choice":"auto","tools":[])",
                        start.number, unix_now() / 1s, json_string(start.model))) {}

  void begin_stream(std::string& out) override {
    for (const char* type : {"response.created", "response.in_progress"})
      add_event(out, type, R"(,"response":)" + response({}, {}));
  }

  void add_piece(std::string& out, const ReplyPiece& piece) override {
    if (const Kind kind = kind_of(piece.is_reasoning);
        items_.empty() || items_.back().kind != kind) {
      end_item(out);
      begin_item(out, kind);
    }
    items_.back().text += piece.text;
    add_event(out, fmt::format("response.{}.delta", name_of_text()),
              fmt::format(R"({},"delta":"{}")", place_, piece.text));
    finish_ = piece.finish;
  }

  void end_stream(std::string& out, std::optional<FinishReason> finish,
                  const std::optional<TokenCounts>& usage) override {
    end_item(out);
    if (finish) finish_ = finish;
    add_event(out, fmt::format("response.{}", status_after(finish_)),
              R"(,"response":)" + response(finish_, usage));
  }

  void fail_stream(std::string& out, std::string_view message) override {
    add_event(out, "error",
              R"(,"code":"server_error","param":null,"message":)" + json_string(message));
  }

  std::string whole_reply(std::string_view reasoning, const ReplyPiece& answer) override {
    if (!reasoning.empty()) items_.push_back({Kind::reasoning, std::string(reasoning)});
    items_.push_back({kind_of(false), std::string(answer.text)});
    return response(answer.finish, answer.usage);
  }

 private:
  enum class Kind : uint8_t { reasoning, message, call };
  struct Item {
    Kind kind = Kind::message;
    std::string text;
  };

  [[nodiscard]] Kind kind_of(bool is_reasoning) const {
    if (is_reasoning) return Kind::reasoning;
    return tool_.empty() ? Kind::message : Kind::call;
  }

  /// How events call the text of the open item.
  [[nodiscard]] std::string_view name_of_text() const {
    constexpr std::array names{"reasoning_text", "output_text", "function_call_arguments"};
    return names.at(static_cast<size_t>(items_.back().kind));
  }

  [[nodiscard]] std::string id_of(const Item& item) const {
    constexpr std::array prefixes{"rs", "msg", "fc"};
    return fmt::format("{}_{}", prefixes.at(static_cast<size_t>(item.kind)), number_);
  }

  static std::string part_of(const Item& item) {
    return item.kind == Kind::reasoning
               ? fmt::format(R"({{"type":"reasoning_text","text":"{}"}})", item.text)
               : fmt::format(R"({{"type":"output_text","annotations":[],"text":"{}"}})", item.text);
  }

  [[nodiscard]] std::string json_of(const Item& item, bool is_done) const {
    std::string fields =
        fmt::format(R"({},"content":[{}])",
                    item.kind == Kind::reasoning ? R"("reasoning","summary":[])"
                                                 : R"("message","role":"assistant")",
                    is_done ? part_of(item) : "");
    if (item.kind == Kind::call)
      fields = fmt::format(R"("function_call","call_id":"call_{}","name":{},"arguments":"{}")",
                           number_, json_string(tool_), item.text);
    return fmt::format(R"({{"id":"{}","status":"{}","type":{}}})", id_of(item),
                       is_done ? "completed" : "in_progress", fields);
  }

  [[nodiscard]] std::string response(std::optional<FinishReason> finish,
                                     const std::optional<TokenCounts>& usage) const {
    std::vector<std::string> output;
    output.reserve(items_.size());
    for (const Item& item : items_) output.push_back(json_of(item, true));
    return fmt::format(
        R"({},"status":"{}","error":{},"incomplete_details":{},"output":[{}],"usage":{}}})",
        envelope_, status_after(finish),
        finish == FinishReason::abort ? R"({"code":"server_error","message":"aborted"})" : "null",
        finish == FinishReason::length ? R"({"reason":"max_output_tokens"})" : "null",
        join(output, ","), response_usage(usage));
  }

  void add_event(std::string& out, std::string_view type, std::string_view fields) {
    append_typed_event(out, type, {R"(,"sequence_number":)", fmt::to_string(events_++), fields});
  }

  void add_item_event(std::string& out, bool is_done) {
    add_event(out, is_done ? "response.output_item.done" : "response.output_item.added",
              fmt::format(R"(,"output_index":{},"item":{})", items_.size() - 1,
                          json_of(items_.back(), is_done)));
  }

  void begin_item(std::string& out, Kind kind) {
    const Item& item = items_.emplace_back(Item{kind});
    place_ = fmt::format(R"(,"item_id":"{}","output_index":{})", id_of(item), items_.size() - 1);
    add_item_event(out, false);
    if (kind == Kind::call) return;
    place_ += R"(,"content_index":0)";
    add_event(out, "response.content_part.added", place_ + R"(,"part":)" + part_of(item));
    if (kind == Kind::message) place_ += R"(,"logprobs":[])";
  }

  void end_item(std::string& out) {
    if (items_.empty()) return;
    const Item& item = items_.back();
    add_event(out, fmt::format("response.{}.done", name_of_text()),
              fmt::format(R"({},"{}":"{}")", place_, item.kind == Kind::call ? "arguments" : "text",
                          item.text));
    if (item.kind != Kind::call)
      add_event(out, "response.content_part.done", place_ + R"(,"part":)" + part_of(item));
    add_item_event(out, true);
  }

  uint64_t number_;
  std::string tool_;
  std::string envelope_;  // The fields of the response that never change.
  std::vector<Item> items_;
  std::string place_;  // The fields by which an event names the open item.
  uint64_t events_ = 0;
  std::optional<FinishReason> finish_;
};

std::unique_ptr<ReplyWriter> make_item_writer(const ReplyStart& start) {
  return std::make_unique<ItemWriter>(start);
}

// Reading a reply.

bool is_call(Json item) {
  return is_one_of(item["type"].text(), {"function_call", "custom_tool_call"});
}

/// How a response ended. One that is incomplete for its limit is a success.
ReplyContent read_outcome(Json response, std::string_view status, Usage& usage) {
  if (const Json error = error_in(response)) return {.error = error};
  read_usage(response["usage"], usage);
  const bool reached_limit = response["incomplete_details"]["reason"].text() == "max_output_tokens";
  return {.finish_reason = reached_limit ? "length" : response["status"].string().value_or(status),
          .has_usage = true,
          .response_id = response["id"].text()};
}

/// The events that end an item or the response repeat its text, which is not read again.
ReplyContent read_item_event(Json event, Usage& usage) {
  constexpr std::string_view prefix = "response.";
  std::string_view type = event["type"].text();
  if (!type.starts_with(prefix)) return {.error = error_in(event)};
  type.remove_prefix(prefix.size());
  const Json delta = event["delta"];
  const auto index = event["output_index"].unsigned_integer();
  ReplyContent content;
  if (type == "output_text.delta" || type == "refusal.delta") {
    content = {.is_output = true, .answer = delta.text()};
  } else if (type == "reasoning_text.delta" || type == "reasoning_summary_text.delta") {
    content = {.is_output = true, .reasoning = delta.text()};
  } else if (type == "function_call_arguments.delta" || type == "custom_tool_call_input.delta") {
    content.tool_calls.push_back({.index = index, .arguments = delta});
  } else if (const Json item = event["item"]; type == "output_item.added" && is_call(item)) {
    content.tool_calls.push_back({index, item["call_id"].text(), item["name"].text(), {}, false});
  } else if (is_one_of(type, {"completed", "incomplete", "failed"})) {
    content = read_outcome(event["response"], type, usage);
    content.is_last = true;
  }
  return content;
}

ReplyContent read_whole_response(Json body, Usage& usage) {
  ReplyContent content = read_outcome(body, "", usage);
  content.is_output = body["output"].is_array();
  body["output"].for_each_item([&](Json item) {
    if (is_call(item)) {
      content.tool_calls.push_back({content.tool_calls.size(), item["call_id"].text(),
                                    item["name"].text(), item.either("arguments", "input")});
    } else if (item["type"].text() == "reasoning") {
      content.reasoning =
          item["content"].front()["text"].string().value_or(item["summary"].front()["text"].text());
    } else {
      item["content"].for_each_item([&](Json part) {
        content.answer_parts.push_back(part.either("text", "refusal").text());
      });
    }
  });
  return content;
}

}  // namespace

const Api& responses_api() {
  static constexpr Api api{.route = "/responses",
                           .prompt_field = "input",
                           .takes_messages = true,
                           .message_start = R"({"type":"message",)",
                           .limit_field = "max_output_tokens",
                           .least_limit = 16,
                           .forcing = LengthForcing::by_engine,
                           .stores_replies = true,
                           .write_messages = write_input,
                           .write_tool = write_flat_tool,
                           .tool_choice = flat_tool_choice,
                           .read_request = read_responses_request,
                           .make_writer = make_item_writer,
                           .error_body = error_object,
                           .read_event = read_item_event,
                           .read_whole_reply = read_whole_response};
  return api;
}

}  // namespace replay
