#include "protocol/history.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// The calls that the tool messages at the start of `messages` answer, with no arguments.
std::vector<ToolCall> calls_answered_in(std::string_view messages, JsonParser& parser) {
  std::vector<ToolCall> calls;
  if (messages.empty()) return calls;
  bool is_leading = true;
  parser.parse(fmt::format("[{}]", messages)).value_or(Json()).for_each_item([&](Json message) {
    is_leading &= message["role"].text() == "tool";
    if (is_leading)
      calls.push_back({std::string(message["tool_call_id"].text()),
                       std::string(message["name"].string().value_or("tool")), "{}"});
  });
  return calls;
}

/// Servers parse the arguments of earlier calls, so a call that was cut short is added to `text`.
std::vector<ToolCall> whole_calls(const Reply& reply, std::string& text, JsonParser& parser) {
  std::vector<ToolCall> calls;
  for (const ToolCall& call : reply.tool_calls) {
    const bool takes_nothing = trim(call.arguments).empty() && !reply.reached_limit;
    const std::string arguments = takes_nothing ? "{}" : call.arguments;
    if (!call.name.empty() && parser.parse_strictly(arguments).value_or(Json()).is_object()) {
      calls.push_back({call.id, call.name, arguments});
    } else {
      text += fmt::format("{}{} {}", text.empty() ? "" : " ", call.name, call.arguments);
    }
  }
  return calls;
}

void append_assistant(std::string& history, std::string_view text,
                      const std::vector<ToolCall>& calls) {
  JsonWriter json(history);
  json.object([&] {
    json.field("role", "assistant");
    json.field("content", unless_empty(std::string(text)));
    if (calls.empty()) return;
    json.key("tool_calls").objects(calls, [&](const ToolCall& call) {
      json.field("id", call.id);
      json.field("type", "function");
      json.key("function").object([&] {
        json.field("name", call.name);
        json.field("arguments", call.arguments);
      });
    });
  });
  history += ',';
}

}  // namespace

void append_reply(std::string& history, const Reply& reply, const PromptSpec& stand_in,
                  std::string_view next) {
  thread_local JsonParser parser;
  std::string text;
  std::vector<ToolCall> calls;
  if (!reply.failure) {
    std::string cut;
    calls = whole_calls(reply, cut, parser);
    text = calls.empty() && trim(reply.answer).empty() ? reply.reasoning : reply.answer;
    text += text.empty() || cut.empty() ? cut : ' ' + cut;
  }
  if (calls.empty() && trim(text).empty()) {
    text.clear();
    append_prompt(text, stand_in);
  }

  // A trace's own results keep their ids, so the last calls take those.
  const std::vector<ToolCall> answered = calls_answered_in(next, parser);
  while (calls.size() < answered.size()) calls.push_back(answered[calls.size()]);
  const size_t unanswered = calls.size() - answered.size();
  for (size_t i = 0; i < answered.size(); ++i) calls[unanswered + i].id = answered[i].id;
  std::string results;
  for (size_t i = 0; i < unanswered; ++i) {
    // Mistral's template takes only ids of nine letters and digits.
    if (calls[i].id.empty() || std::ranges::count(calls, calls[i].id, &ToolCall::id) > 1)
      calls[i].id = fmt::format("{:09x}", hash_numbers({stand_in.row, i}) >> 28U);
    results += fmt::format(R"({{"role":"tool","tool_call_id":{},"content":"ok"}},)",
                           json_string(calls[i].id));
  }
  append_assistant(history, text, calls);
  history += results;
  // Strict templates take no user's message right after a tool's.
  if (answered.empty() && !calls.empty()) append_assistant(history, "ok", {});
}

}  // namespace replay
