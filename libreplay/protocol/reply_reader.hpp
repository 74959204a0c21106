#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/limits.hpp"
#include "base/units.hpp"
#include "http/message.hpp"
#include "http/sse.hpp"
#include "protocol/body.hpp"
#include "protocol/event_pattern.hpp"
#include "protocol/reply.hpp"

namespace replay {

struct ReplyContent;
struct ToolCallPiece;

/// Reads a response and judges it; the endpoint's Api says what each event means. It takes bytes
/// and the times at which they came, and does no I/O.
class ReplyReader {
 public:
  explicit ReplyReader(Endpoint endpoint = Endpoint::chat);

  void keep_text() { keeps_text_ = true; }
  /// For a request of one choice. A stream that goes far past this many tokens is cut, as a
  /// failure.
  void expect_at_most(uint32_t tokens);

  /// Bytes of the HTTP response. Throws a TransportError if they are not that.
  void feed(std::string_view bytes, Nanos time);
  /// The same for a response that someone else has parsed.
  void feed_whole(const MessageHead& head, std::string_view body);

  /// The response is complete, or nothing more is worth reading.
  [[nodiscard]] bool is_over() const { return http_.is_done() || abandoned_; }
  /// The stream's last event has come; only the end of the HTTP body is still to come.
  [[nodiscard]] bool has_last_event() const { return has_last_event_; }
  [[nodiscard]] bool leaves_connection_reusable() const {
    return http_.keeps_alive() && http_.rest().empty() && !abandoned_;
  }
  [[nodiscard]] bool is_streamed() const { return reply_.streamed; }
  [[nodiscard]] size_t chunk_count() const { return reply_.chunks.size(); }
  [[nodiscard]] Nanos last_chunk() const {
    return reply_.chunks.empty() ? 0ns : reply_.chunks.back();
  }

  /// The server closed the connection.
  void close() { http_.close(); }
  /// Judges what came. `interruption` is why reading stopped at `time` if it was not over, and is
  /// the failure unless the server had already given one or had finished.
  Reply finish(const std::optional<Failure>& interruption, Nanos time);

 private:
  /// What one event adds to the reply.
  struct Delta {
    bool answer = false;
    bool reasoning = false;
    double tokens = 0;  // 0 if the event is no chunk.
  };

  void read_head(const MessageHead& head);
  void read_body(std::string_view piece);
  void read_event(const SseEvent& event);
  void add_chunk(const Delta& delta);
  Delta parse_event(std::string_view data, bool is_error);
  /// Returns the tokens that its tool calls show.
  double take_content(const ReplyContent& content);
  void keep_tool_call(const ToolCallPiece& piece);
  /// Returns whether the event is of another choice than the first.
  bool take_other_choices(const ReplyContent& content);
  void judge_finish_reason(std::string_view reason);
  void read_whole_reply();
  void judge_stream();
  void fail_with(Failure failure);

  const Api& api_;
  MessageParser http_{MessageParser::Kind::response};
  SseParser events_;
  EventPattern usual_event_;
  Delta usual_delta_;
  Reply reply_;
  uint32_t token_limit_ = limits::tokens;
  Nanos now_{};
  int status_ = 0;
  std::string content_type_;
  std::string kept_;  // The body of a reply that is not a stream, or else the start of the stream.
  bool keeps_text_ = false;
  bool may_have_choices_ = true;  // Some gateways number the events of one choice.
  bool form_known_ = false;
  bool had_event_ = false;
  bool finished_ = false;  // A finish_reason has come.
  bool has_last_event_ = false;
  bool abandoned_ = false;
  bool complete_ = false;
};

}  // namespace replay
