#include "ingest/logs/message_rows.hpp"

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ingest/logs/mapped_row.hpp"
#include "ingest/logs/prompt_text.hpp"
#include "ingest/rows/values.hpp"

namespace replay {

void MessageRows::add(Json row, uint32_t line) {
  const std::string_view role = role_of(row);
  const auto turn = number_in(row["turn"]);
  const auto [delay, problem] =
      turn_delay(row["delay_seconds"] ? number_in(row["delay_seconds"]) : 0.0, 1s);
  if (!row["conversation_id"])
    throw BadRow{"conversation_id", "missing; name the message's conversation"};
  if (!turn) throw BadRow{"turn", "is not a number; number the messages of each conversation"};
  if (!is_one_of(role, {"user", "assistant", "tool"}))
    throw BadRow{"role", "is not user, assistant or tool"};
  if (!problem.empty())
    throw BadRow{"delay_seconds", "is not a wait; give seconds, from 0 to a year"};

  const auto [entry, is_new] = conversations_.try_emplace(row["conversation_id"].dump());
  if (is_new) order_.push_back(entry->first);
  Conversation& conversation = entry->second;
  if (conversation.by_turn.size() == 2 * limits::logged_turns)
    throw BadRow{"turn", fmt::format("is past the limit of {} turns; split the conversation",
                                     format_count(limits::logged_turns))};
  if (row["system"]) conversation.system = row["system"].dump();
  if (row["tools"]) conversation.tools = row["tools"].dump();
  std::vector<std::string> results;
  row["tool_results"].for_each_item([&](Json result) {
    results.push_back(fmt::format(R"({{"role":"tool","content":{}}})", result["content"].dump()));
  });
  Message message{results.empty() ? row.dump() : join(results, ","), role == "assistant",
                  to_ms(delay), line};
  if (!conversation.by_turn.try_emplace(*turn, std::move(message)).second)
    throw BadRow{"turn", "is there twice in its conversation; remove one of the rows"};
}

void MessageRows::take_requests(const std::function<void(std::string_view, uint32_t)>& visit) {
  for (const std::string& id : std::exchange(order_, {})) {
    const auto [system, tools, by_turn] = std::move(conversations_.extract(id).mapped());
    std::string messages;
    for (auto turn = by_turn.begin(); turn != by_turn.end(); ++turn) {
      const Message& message = turn->second;
      const bool is_first = messages.empty();
      messages.append(is_first ? "" : ",").append(message.json);
      if (message.is_reply) continue;
      const auto next = std::next(turn);
      const bool is_answered = next != by_turn.end() && next->second.is_reply;
      visit(
          fmt::format(
              R"({{"conversation_id":{},"system":{},"tools":{},"messages":[{}],"response":{},"delay":{}}})",
              id, system, tools, messages, is_answered ? next->second.json : "null",
              is_first ? 0 : message.delay_ms),
          message.line);
    }
  }
}

}  // namespace replay
