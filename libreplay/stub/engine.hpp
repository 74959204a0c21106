#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_reader.hpp"
#include "http/message.hpp"
#include "stub/answer.hpp"
#include "stub/metrics.hpp"
#include "stub/text_cache.hpp"

namespace replay {

/// Decides what the stub answers and when. It takes requests and the times at which they came, and
/// does no I/O.
class StubEngine {
 public:
  explicit StubEngine(const StubOptions& options) : options_(options) {
    if (options.like) modelled_.emplace(*options.like);
  }

  Answer answer(const MessageHead& head, std::string_view body, Clock::time_point arrived);

  /// The text of the last request's prompt; empty if it was not for a completion.
  [[nodiscard]] std::string_view last_prompt() const { return prompt_; }

 private:
  Answer complete(const MessageHead& head, std::string_view body, bool chat,
                  Clock::time_point arrived);
  /// Throws an Error for a bad request.
  Completion read_request(std::string_view body, bool chat);
  void read_prompt(Json request, bool chat);
  [[nodiscard]] std::string models() const;

  const StubOptions& options_;
  TextCache cache_{options_.cache, options_.page_size};
  StubQueue queue_{options_};
  StubMetrics metrics_{options_};
  std::optional<ModelledServer> modelled_;  // In place of the three above.
  JsonParser parser_;
  std::string prompt_;
  uint64_t completions_ = 0;
  std::optional<Clock::time_point> first_arrival_;
};

}  // namespace replay
