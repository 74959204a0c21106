// OpenAI's chat and completions APIs. Their replies differ only in where the text stands, and
// servers mix the two forms, so both are read alike.

#include <utility>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "http/sse.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

// Reading a request.

ApiRequest with_options(ApiRequest request, Json body) {
  request.output_limit = body.either("max_completion_tokens", "max_tokens");
  request.stream = body["stream"].boolean() == true;
  request.wants_usage = body["stream_options"]["include_usage"].boolean() == true;
  return request;
}

ApiRequest read_chat_request(Json body) {
  if (!body["messages"].is_array()) fail("the request has no list of messages");
  return with_options(read_chat_parts(body, {}, body["messages"]), body);
}

ApiRequest read_completions_request(Json body) {
  const Json prompt = body["prompt"];
  if (!prompt.is_array() && !prompt.string()) fail("the request has no prompt");
  ApiRequest request = with_options({}, body);
  const auto add = [&](Json value) { request.prompt.push_back({value}); };
  prompt.is_array() ? prompt.for_each_item(add) : add(prompt);
  return request;
}

// Writing a reply.

/// With a comma before it, or "" if there is no usage.
std::string usage_field(const std::optional<TokenCounts>& usage) {
  if (!usage) return "";
  const std::string details =
      usage->reasoning ? fmt::format(R"(,"completion_tokens_details":{{"reasoning_tokens":{}}})",
                                     *usage->reasoning)
                       : "";
  return fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}{}}})",
                     usage->prompt, usage->output, usage->prompt + usage->output, usage->cached,
                     details);
}

std::string finish_value(std::optional<FinishReason> finish) {
  return finish ? json_string(name_of(*finish)) : "null";
}

class ChoiceWriter : public ReplyWriter {
 public:
  ChoiceWriter(bool is_chat, std::string_view object, const ReplyStart& start)
      : is_chat_(is_chat),
        envelope_(
            fmt::format(R"({{"id":"cmpl-{:032x}","object":"{}","created":{},"model":{},"choices":)",
                        start.number, object, unix_now() / 1s, json_string(start.model))) {
    if (!start.tool.empty())
      call_ = fmt::format(R"("id":"call_{}","type":"function","function":{{"name":{},)",
                          start.number, json_string(start.tool));
  }

  void begin_stream(std::string& out) override {
    if (!is_chat_) return;
    append_event(out, {envelope_, R"([{"index":0,"delta":{"role":"assistant","content":""},)"
                                  R"("logprobs":null,"finish_reason":null}]})"});
  }

  void add_piece(std::string& out, const ReplyPiece& piece) override {
    std::string_view before = R"([{"index":0,"text":")";
    if (is_chat_) {
      before = piece.is_reasoning ? R"([{"index":0,"delta":{"reasoning_content":")"
                                  : R"([{"index":0,"delta":{"content":")";
    }
    std::string_view after = is_chat_ ? "\"}" : "\"";
    std::string call;
    if (!call_.empty() && !piece.is_reasoning) {
      before = call =
          fmt::format(R"([{{"index":0,"delta":{{"tool_calls":[{{"index":0,{}"arguments":")",
                      std::exchange(has_named_tool_, true) ? R"("function":{)" : call_);
      after = "\"}}]}";
    }
    append_event(out, {envelope_, before, piece.text, after, R"(,"logprobs":null,"finish_reason":)",
                       finish_value(piece.finish), "}]", usage_field(piece.usage), "}"});
  }

  void end_stream(std::string& out, std::optional<FinishReason> finish,
                  const std::optional<TokenCounts>& usage) override {
    if (finish) {
      append_event(out, {envelope_, R"([{"index":0,"delta":{},"finish_reason":)",
                         finish_value(finish), "}]}"});
    }
    if (usage) append_event(out, {envelope_, "[]", usage_field(usage), "}"});
    append_event(out, {done_event});
  }

  void fail_stream(std::string& out, std::string_view message) override {
    append_event(out, {error_object(500, message)});
    append_event(out, {done_event});
  }

  std::string whole_reply(std::string_view reasoning, const ReplyPiece& answer) override {
    std::string content = fmt::format(R"("{}":"{}")", is_chat_ ? "content" : "text", answer.text);
    if (!call_.empty())
      content = fmt::format(R"("content":null,"tool_calls":[{{{}"arguments":"{}"}}}}])", call_,
                            answer.text);
    if (is_chat_)
      content = fmt::format(R"("message":{{"role":"assistant",{},"reasoning_content":{}}})",
                            content, reasoning.empty() ? "null" : json_string(reasoning));
    return fmt::format(R"({}[{{"index":0,{},"finish_reason":{}}}]{}}})", envelope_, content,
                       finish_value(answer.finish), usage_field(answer.usage));
  }

 private:
  bool is_chat_;
  std::string envelope_;  // How each JSON object of the reply begins.
  std::string call_;      // The fields of its tool call, up to the arguments.
  bool has_named_tool_ = false;
};

std::unique_ptr<ReplyWriter> make_chat_writer(const ReplyStart& start) {
  return std::make_unique<ChoiceWriter>(
      true, start.stream ? "chat.completion.chunk" : "chat.completion", start);
}

std::unique_ptr<ReplyWriter> make_completions_writer(const ReplyStart& start) {
  return std::make_unique<ChoiceWriter>(false, "text_completion", start);
}

// Reading a reply.

void read_tool_calls(Json calls, ReplyContent& content) {
  calls.for_each_item([&](Json call) {
    const Json function = call["function"];
    content.tool_calls.push_back({call["index"].unsigned_integer(), call["id"].text(),
                                  function["name"].text(), function["arguments"]});
  });
}

/// The choice with the lowest index.
Json first_choice(Json body, ReplyContent& content) {
  Json first;
  body["choices"].for_each_item([&](Json choice) {
    const uint64_t index = choice["index"].unsigned_integer().value_or(0);
    if (first) ++content.other_choices;
    if (first && index >= content.choice) return;
    first = choice;
    content.choice = index;
  });
  return first;
}

/// Reads a `delta` or a `message`.
void read_message(Json message, ReplyContent& content) {
  message.for_each_field([&](std::string_view key, Json value) {
    if (key == "content") {
      if (!value.text().empty()) content.answer = value.text();
    } else if (key == "reasoning_content" || key == "reasoning") {
      if (content.reasoning.empty()) content.reasoning = value.text();  // Some servers send both.
    } else if (key == "tool_calls") {
      read_tool_calls(value, content);
    }
  });
}

/// `message_key` is where a chat reply has its text.
ReplyContent read_first_choice(Json body, std::string_view message_key, Usage& usage) {
  if (const Json error = error_in(body)) return {.error = error};
  const Json counts = body["usage"];
  if (counts) read_usage(counts, usage);
  ReplyContent content{.has_usage = static_cast<bool>(counts)};
  const Json choice = first_choice(body, content);
  content.is_output = static_cast<bool>(choice);
  choice.for_each_field([&](std::string_view key, Json value) {
    if (key == message_key) {
      read_message(value, content);
    } else if (key == "text" && content.answer.empty()) {
      content.answer = value.text();
    } else if (key == "finish_reason") {
      content.finish_reason = value.text();
    }
  });
  return content;
}

ReplyContent read_choice_event(Json event, Usage& usage) {
  return read_first_choice(event, "delta", usage);
}

ReplyContent read_whole_choice(Json body, Usage& usage) {
  ReplyContent content = read_first_choice(body, "message", usage);
  if (content.error) return content;
  const Json choice = body["choices"].front();
  content.is_output = choice["message"] || choice["text"];
  choice["message"]["content"].for_each_item(
      [&](Json part) { content.answer_parts.push_back(part["text"].text()); });
  return content;
}

}  // namespace

const Api& chat_api() {
  static constexpr Api api{.route = "/chat/completions",
                           .prompt_field = "messages",
                           .takes_messages = true,
                           .limit_field = "max_completion_tokens",
                           .has_stream_options = true,
                           .read_request = read_chat_request,
                           .make_writer = make_chat_writer,
                           .error_body = error_object,
                           .read_event = read_choice_event,
                           .read_whole_reply = read_whole_choice};
  return api;
}

const Api& completions_api() {
  static constexpr Api api{.route = "/completions",
                           .prompt_field = "prompt",
                           .limit_field = "max_tokens",
                           .has_stream_options = true,
                           .read_request = read_completions_request,
                           .make_writer = make_completions_writer,
                           .error_body = error_object,
                           .read_event = read_choice_event,
                           .read_whole_reply = read_whole_choice};
  return api;
}

}  // namespace replay
