#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_reader.hpp"
#include "http/message.hpp"
#include "stub/answer.hpp"

namespace replay {

/// Decides what the stub answers, and gives each request to its cluster, which decides when. It
/// takes requests and the times at which they came, and does no I/O.
class StubHandler {
 public:
  explicit StubHandler(const StubOptions& options);

  /// The answer must not outlive the handler.
  Answer answer(const MessageHead& head, std::string_view body, Clock::time_point arrived);

  /// The text of the last request's prompt; empty if it was not for a completion.
  [[nodiscard]] std::string_view last_prompt() const { return prompt_; }

 private:
  Answer complete(const Api& api, const MessageHead& head, std::string_view body,
                  Clock::time_point arrived);
  /// Throws an Error for a bad request.
  Completion read_request(const Api& api, std::string_view body);
  [[nodiscard]] std::string models() const;

  const StubOptions& options_;
  LiveCluster cluster_;
  LiveCluster probe_cluster_;  // With no queue and no cache, and not in /metrics.
  JsonParser parser_;
  std::string prompt_;  // This and `tenant_` are of the last request.
  Tenant tenant_;
  uint64_t completions_ = 0;
  std::optional<Clock::time_point> first_arrival_;
};

}  // namespace replay
