#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/json_reader.hpp"

namespace replay {

/// Gathers a file that has a row for each message, as MLPerf's agentic datasets do, into requests.
class MessageRows {
 public:
  /// Throws a BadRow.
  void add(Json row, uint32_t line);
  /// Gives `visit` a row for each message of a user or a tool, with its line. That row has all the
  /// `messages` up to it, the `system` prompt and `tools`, the `response`, and its `delay` in ms.
  void take_requests(const std::function<void(std::string_view, uint32_t)>& visit);

 private:
  struct Message {
    std::string json;  // As chat has it. The results of several calls are several messages.
    bool is_reply = false;
    double delay_ms = 0;
    uint32_t line = 0;
  };
  struct Conversation {
    std::string system = "null";
    std::string tools = "null";
    std::map<double, Message> by_turn;
  };

  std::map<std::string, Conversation> conversations_;  // By the JSON of their id.
  std::vector<std::string> order_;
};

}  // namespace replay
