#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "stub/modelled.hpp"
#include "stub/options.hpp"

namespace replay {

/// A whole HTTP response.
std::string plain_response(int status, std::string_view body,
                           std::string_view content_type = "application/json");
std::string error_response(int status, std::string_view message);

/// What one completion is to be.
struct Completion {
  enum class Ending : uint8_t { finish, error_event, cut, abort };

  uint64_t number = 0;
  bool chat = true;
  bool stream = false;
  bool include_usage = false;
  bool hits_limit = true;
  uint32_t prompt_tokens = 0;
  uint32_t cached_tokens = 0;
  uint32_t tokens = 0;   // Sent before the ending.
  uint32_t padding = 0;  // Tokens that the usage claims beyond those.
  Ending ending = Ending::finish;
  Clock::time_point first_token;
  // Nothing is sent between these two.
  Clock::time_point stall_from;
  Clock::time_point stall_until;
  std::shared_ptr<ModelledServer::Ticket> ticket;  // No token is sent before the model has made it.

  /// Those of the reply's words, each after a space.
  [[nodiscard]] std::string words(uint32_t from, uint32_t to) const;
};

/// An HTTP response as bytes that fall due over time. It reads no clock and does no I/O.
class Answer {
 public:
  /// One that is due at once.
  explicit Answer(std::string response) : opening_(std::move(response)), done_(true) {}
  Answer(const Completion& completion, const StubOptions& options);

  /// Appends what is due by `now`, but not much more than a socket takes at once.
  void append_due(std::string& out, Clock::time_point now);
  [[nodiscard]] Clock::time_point next_due() const { return next_due_; }

  [[nodiscard]] bool is_done() const { return done_ && opening_.empty(); }
  [[nodiscard]] bool hangs_up() const { return completion_.ending == Completion::Ending::cut; }
  [[nodiscard]] bool has_sent_a_token() const { return sent_ > skipped_; }

 private:
  void schedule(Clock::time_point time);
  /// Whether the next chunk has yet to be made. It is then due when that may have changed.
  bool awaits_model(Clock::time_point now);
  void append_tokens(std::string& out);
  void append_ending(std::string& out) const;
  [[nodiscard]] std::string whole_reply() const;
  [[nodiscard]] std::string words(uint32_t from, uint32_t to) const;
  [[nodiscard]] std::string usage(uint32_t tokens) const;
  [[nodiscard]] std::string_view finish_reason() const;
  [[nodiscard]] uint32_t reasoning_tokens() const;
  [[nodiscard]] uint32_t hidden_tokens() const;
  [[nodiscard]] bool counts_each_event() const;
  /// Where the chunk that begins at this token ends.
  [[nodiscard]] uint32_t chunk_end(uint32_t from) const;
  /// How many tokens have been made by the time that this many have left the buffer.
  [[nodiscard]] uint32_t made_for(uint32_t tokens) const;

  Completion completion_;
  const StubOptions* options_ = nullptr;
  std::string opening_;
  std::string envelope_;  // How each JSON object of the reply begins.
  Clock::time_point next_due_;
  uint32_t skipped_ = 0;  // Tokens that have no event.
  uint32_t sent_ = 0;
  bool done_ = false;
};

}  // namespace replay
