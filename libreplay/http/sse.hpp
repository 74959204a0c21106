#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace replay {

/// One server-sent event. The views last until the visitor returns.
struct SseEvent {
  std::string_view data;  // For an error with no data, its comment, where Dynamo puts the message.
  bool is_error = false;  // It has `event: error`, or llama.cpp's `error:` field in place of data.
};

/// Splits a stream into events, however its bytes are cut. Lines end in LF, CRLF or CR.
class SseParser {
 public:
  using Visitor = std::function<void(const SseEvent&)>;

  /// Visits each event that `bytes` completes. Returns false once an event is over the size limit.
  [[nodiscard]] bool feed(std::string_view bytes, const Visitor& visit);
  /// At the end of the stream, visits a last event that lacks its blank line.
  void finish(const Visitor& visit);

 private:
  void read_line(std::string_view line, const Visitor& visit);

  std::string line_;  // The start of a line whose end has not come.
  std::string data_;
  std::string comment_;
  bool has_data_ = false;
  bool is_error_ = false;
  bool after_cr_ = false;
  bool first_line_ = true;
};

// A server's side: the head, any number of events, and the end.
inline constexpr std::string_view event_stream_head =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n"
    "Transfer-Encoding: chunked\r\n\r\n";
/// Appends one event, whose data is `parts` joined, as one HTTP chunk.
void append_event(std::string& out, std::initializer_list<std::string_view> parts);
/// The same for an event with a name, which its data repeats as "type". Each of the further
/// `fields` follows a comma.
void append_typed_event(std::string& out, std::string_view type,
                        std::initializer_list<std::string_view> fields);
inline constexpr std::string_view event_stream_end = "0\r\n\r\n";

}  // namespace replay
