#pragma once

#include <string>
#include <vector>

#include <fmt/ranges.h>

#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "protocol/prompter.hpp"
#include "support.hpp"

namespace replay::test {

inline std::string weka_request(double t, double api_time, int in, int out,
                                const std::vector<int>& ids, std::string_view model = "m") {
  return fmt::format(
      R"({{"type": "n", "t": {}, "api_time": {}, "model": "{}", "in": {}, "out": {}, "hash_ids": [{}]}})",
      t, api_time, model, in, out, fmt::join(ids, ", "));
}

inline std::string weka_subagent(std::string_view id, double t, double seconds,
                                 const std::vector<std::string>& requests) {
  return fmt::format(
      R"({{"type": "subagent", "agent_id": "{}", "t": {}, "duration_ms": {}, "requests": [{}]}})",
      id, t, seconds * 1000, join(requests, ", "));
}

/// One line, with blocks of 4 tokens. `more` is further fields, each followed by a comma.
inline std::string weka_trace(std::string_view id, const std::vector<std::string>& entries,
                              std::string_view more = "") {
  return fmt::format(R"({{"id": "{}", "block_size": 4, {} "requests": [{}]}})"
                     "\n",
                     id, more, join(entries, ", "));
}

/// One stream that grows by a block a turn, each of which took a second.
inline std::string weka_stream(std::string_view id, const std::vector<double>& times) {
  std::vector<std::string> requests;
  std::vector<int> ids;
  for (const double t : times) {
    ids.push_back(static_cast<int>(ids.size()));
    requests.push_back(weka_request(t, 1, 4 * static_cast<int>(ids.size()), 2, ids));
  }
  return weka_trace(id, requests);
}

/// A context that is compacted.
inline std::string example_a() {
  return weka_trace(
      "A",
      {weka_request(0, 2, 14, 5, {1, 2, 3}), weka_request(5, 1, 28, 0, {1, 2, 3, 4, 5, 6, 7}),
       weka_request(30, 1, 17, 3, {1, 2, 8, 9})},
      R"("tool_tokens": 3, "system_tokens": 2,)");
}

/// A sub-agent that joins, and one in the background.
inline std::string example_b() {
  return weka_trace(
      "B",
      {weka_request(0, 2, 8, 4, {1, 2}),
       weka_subagent("a", 3, 4,
                     {weka_request(3, 1, 8, 4, {1, 5}), weka_request(5, 2, 16, 2, {1, 5, 6, 7})}),
       weka_subagent("b", 4, 20, {weka_request(4, 20, 4, 9, {9})}),
       weka_request(8, 1, 16, 4, {1, 2, 3, 4})});
}

/// Two agents in one flat list.
inline std::string example_c() {
  return weka_trace(
      "C", {weka_request(0, 4, 8, 4, {1, 2}), weka_request(1, 1, 8, 2, {1, 7}),
            weka_request(6, 1, 16, 4, {1, 2, 3, 4}), weka_request(8, 1, 12, 2, {1, 7, 8})});
}

inline std::string stream_name(const Trace& trace, const Row& row) {
  return trace.sessions[row.session].name + trace.stream_of(row).suffix;
}

inline std::string whole_body(const TreeBody& body, size_t piece_bytes = SIZE_MAX) {
  std::string text;
  for (size_t step = 0; step < body.steps();) {
    std::string piece;
    step = body.append(piece, step, piece_bytes);
    text += piece;
  }
  return text;
}

/// "S8 U6" for a system message of 8 words and a user message of 6.
inline std::string messages_in(const std::string& body) {
  JsonParser parser;
  std::vector<std::string> messages;
  parser.parse_strictly(body).value_or(Json())["messages"].for_each_item([&](Json message) {
    messages.push_back(fmt::format("{:c}{}", std::toupper(message["role"].text().front()),
                                   split(message["content"].text(), ' ').size()));
  });
  return join(messages, " ");
}

}  // namespace replay::test
