#pragma once

#include <map>
#include <string>

#include "ingest/logs/live_log.hpp"
#include "protocol/reply_reader.hpp"
#include "proxy/tap.hpp"
#include "record/record.hpp"

namespace replay {

/// Makes records and trace rows of what the proxy saw. It does no I/O, and nothing that it gives
/// out holds any text of a request or a response.
class Observer {
 public:
  /// Is given each call that has ended, and its row of the trace, or "" if it has none.
  using Deliver = std::function<void(Record, std::string_view row)>;

  /// The calls that have no record.
  struct LeftOut {
    uint64_t unreadable = 0;
    uint64_t too_large = 0;
    uint64_t lost = 0;  // For lack of memory.
  };

  Observer(bool goes_to_anthropic, Deliver deliver)
      : log_(goes_to_anthropic), deliver_(std::move(deliver)) {}

  /// Throws nothing: a fault costs the record of one call.
  void read(const Sighting& sighting, std::string_view bytes);
  [[nodiscard]] const LeftOut& left_out() const { return left_out_; }

  /// The share of the prompt tokens that the server hit, and that the trace does not share.
  [[nodiscard]] double unexplained_hits() const {
    return ratio(unexplained_tokens_, prompt_tokens_).value_or(0);
  }

 private:
  struct Call {
    explicit Call(const Sighting& head)
        : start(head.time), session(head.session), reader(head.endpoint) {}

    Clock::time_point start;
    uint64_t session;
    std::string body;
    std::optional<uint64_t> number;  // From when its body was read.
    uint32_t estimated_length = 0;
    ReplyReader reader;
    Nanos latest{};   // When its last bytes came.
    size_t held = 0;  // Its part of `held_bytes_`.
    bool is_http = true;
  };

  /// Returns false once there is no more to know of the call.
  bool see(Call& call, const Sighting& sighting, std::string_view bytes);
  bool hold(Call& call, size_t bytes);
  bool read_request(Call& call);
  void read_response(Call& call, std::string_view bytes, Clock::time_point time);
  void finish(Call& call, uint64_t number, const Sighting& end);
  [[nodiscard]] Nanos in_trace(Clock::time_point time) const;

  LiveLog log_;
  Deliver deliver_;
  JsonParser parser_;
  std::map<uint64_t, Call> calls_;
  size_t held_bytes_ =
      0;  // Of requests that are not whole yet, and of replies that are no streams.
  uint64_t requests_ = 0;
  std::optional<Clock::time_point> origin_;  // The start of the first request.
  Nanos clock_offset_ = unix_now() - Clock::now().time_since_epoch();
  LeftOut left_out_;
  double prompt_tokens_ = 0;
  double unexplained_tokens_ = 0;
};

}  // namespace replay
