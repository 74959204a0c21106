#include "protocol/api.hpp"

#include <utility>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// Gives `add` all that a model reads in a string, a block of content, or a list of them.
void for_each_text(Json content, const auto& add) {
  if (content.string()) add(content);
  content.for_each_item([&](Json block) { for_each_text(block, add); });
  if (!content.is_object()) return;
  for (const char* name :
       {"text", "thinking", "content", "tool_calls", "function", "arguments", "output"})
    for_each_text(content[name], add);
  if (const Json input = content["input"]) add(input);
}

Json function_of(Json tool) { return tool["function"] ? tool["function"] : tool; }

std::string_view forced_tool_in(Json body) {
  const Json choice = body["tool_choice"];
  if (choice.text() == "required" || choice["type"].text() == "any")
    return function_of(body["tools"].front())["name"].text();
  return function_of(choice)["name"].text();
}

}  // namespace

const Api& api_of(Endpoint endpoint) {
  switch (endpoint) {
    case Endpoint::chat: break;
    case Endpoint::completions: return completions_api();
    case Endpoint::messages: return messages_api();
    case Endpoint::responses: return responses_api();
  }
  return chat_api();
}

std::optional<Endpoint> endpoint_at(std::string_view path) {
  for (size_t i = 0; i < enum_names<Endpoint>.size(); ++i) {
    if (path.ends_with(api_of(static_cast<Endpoint>(i)).route)) return static_cast<Endpoint>(i);
  }
  return std::nullopt;
}

ApiRequest read_chat_parts(Json body, Json system, Json messages) {
  ApiRequest request{.stream = body["stream"].boolean() == true,
                     .wants_usage = true,
                     .forced_tool = forced_tool_in(body)};
  std::optional<std::string_view> role;
  const auto add = [&](Json text) {
    request.prompt.push_back({text, std::exchange(role, std::nullopt)});
  };
  Json tools = body["tools"];
  const auto add_message = [&](std::string_view speaker, Json content) {
    if (!is_one_of(speaker, {"system", "developer"})) {
      std::exchange(tools, {}).for_each_item([&](Json tool) {
        const Json function = function_of(tool);
        role = "system";
        add(function["name"]);
        add(function["description"]);
        add(function.either("parameters", "input_schema"));
      });
    }
    role = speaker;
    for_each_text(content, add);
    if (role) add({});
  };
  if (system) add_message("system", system);
  if (messages.string()) add_message("user", messages);
  messages.for_each_item([&](Json message) { add_message(message["role"].text(), message); });
  return request;
}

void read_count(std::optional<double>& count, std::initializer_list<Json> spellings) {
  for (const Json spelling : spellings) {
    const auto number = spelling.number();
    if (!number || *number < 0 || *number > 1e12) continue;
    count = number;
    return;
  }
}

void read_usage(Json json, Usage& usage) {
  read_count(usage.prompt, {json["prompt_tokens"], json["input_tokens"]});
  read_count(usage.completion, {json["completion_tokens"], json["output_tokens"]});
  read_count(usage.total, {json["total_tokens"]});
  read_count(usage.reasoning,
             {json.either("completion_tokens_details", "output_tokens_details")["reasoning_tokens"],
              json["reasoning_tokens"]});
  read_count(
      usage.cached,
      {json.either("prompt_tokens_details", "input_tokens_details")["cached_tokens"],
       json["cache_read_input_tokens"], json["prompt_cache_hit_tokens"], json["cached_tokens"]});
}

Json error_in(Json body) {
  const Json nested = body["error"];
  if (nested.is_object() || !nested.text().empty()) return nested;
  return body.either("object", "type").text() == "error" ? body : Json();
}

std::string error_object(int status, std::string_view message) {
  return fmt::format(R"({{"error":{{"message":{},"type":"stub_error","param":null,"code":{}}}}})",
                     json_string(message), status);
}

}  // namespace replay
