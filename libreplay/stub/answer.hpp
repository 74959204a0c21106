#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/units.hpp"
#include "protocol/api.hpp"
#include "stub/live_cluster.hpp"
#include "stub/options.hpp"

namespace replay {

/// A whole HTTP response.
std::string error_response(int status, std::string_view message, const Api& api = chat_api());

/// What the stub has decided to send for one request.
struct Completion {
  enum class Ending : uint8_t { finish, error_event, cut, abort };

  const Api* api = nullptr;
  uint64_t number = 0;
  std::string tool;  // If set, the answer is the arguments of a call of it.
  bool stream = false;
  bool include_usage = false;
  bool hits_limit = true;
  uint32_t prompt_tokens = 0;
  uint32_t claimed_cached_tokens = 0;  // The usage has at least these, whatever the cache had.
  uint32_t tokens = 0;                 // Sent before the ending.
  uint32_t padding = 0;                // Tokens that the usage claims beyond those.
  Ending ending = Ending::finish;
  // Nothing is sent between these two.
  Clock::time_point stall_from;
  Clock::time_point stall_until;

  /// The reply's words from `from` up to `to`, each after a space.
  [[nodiscard]] std::string words(uint32_t from, uint32_t to) const;
};

/// An HTTP response as bytes that fall due over time. It reads no clock and does no I/O. Destroying
/// it cancels its request in the cluster.
class Answer {
 public:
  /// A response that is due at once.
  explicit Answer(std::string response) : opening_(std::move(response)), done_(true) {}
  /// Each token is due when the ticket's cluster has made it. With no ticket, none ever is.
  Answer(const Completion& completion, std::unique_ptr<LiveCluster::Ticket> ticket,
         const StubOptions& options);

  /// Appends what is due by `now`, but not much more than a socket takes at once.
  void append_due(std::string& out, Clock::time_point now);
  /// When to call `append_due` again.
  [[nodiscard]] Clock::time_point next_due() const { return next_due_; }

  [[nodiscard]] bool is_done() const { return done_ && opening_.empty(); }
  [[nodiscard]] bool hangs_up() const { return completion_.ending == Completion::Ending::cut; }
  [[nodiscard]] bool has_sent_a_token() const { return sent_ > skipped_; }

 private:
  /// Sets `next_due_`, and returns whether the next chunk is due by `now`.
  bool is_chunk_due(Clock::time_point now);
  void append_tokens(std::string& out);
  void append_ending(std::string& out) const;
  [[nodiscard]] std::string whole_reply() const;
  [[nodiscard]] std::string words(uint32_t from, uint32_t to) const;
  [[nodiscard]] std::optional<TokenCounts> usage(uint32_t tokens) const;
  [[nodiscard]] FinishReason finish_reason() const;
  [[nodiscard]] uint32_t reasoning_tokens() const;
  [[nodiscard]] uint32_t hidden_tokens() const;
  [[nodiscard]] bool counts_each_event() const;
  /// Where the chunk that begins at this token ends.
  [[nodiscard]] uint32_t chunk_end(uint32_t from) const;
  /// How many tokens have been made by the time that this many have left the buffer.
  [[nodiscard]] uint32_t made_for(uint32_t tokens) const;

  Completion completion_;
  std::unique_ptr<LiveCluster::Ticket> ticket_;
  const StubOptions* options_ = nullptr;
  std::unique_ptr<ReplyWriter> writer_;
  std::string opening_;
  Clock::time_point next_due_;
  Nanos stalled_for_{};   // After a stall the reply goes on at its own pace, and so stays late.
  uint32_t skipped_ = 0;  // Tokens that have no event.
  uint32_t sent_ = 0;
  bool done_ = false;
};

}  // namespace replay
