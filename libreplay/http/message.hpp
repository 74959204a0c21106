#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace replay {

struct Header {
  std::string name;
  std::string value;
};

/// The start line and fields of a request or a response.
struct MessageHead {
  int status = 0;      // A response's.
  std::string method;  // A request's.
  std::string target;
  bool is_http_1_0 = false;     // A request's.
  std::vector<Header> headers;  // Names are in lower case.

  /// The value of a header, or "".
  [[nodiscard]] std::string_view operator[](std::string_view name) const;
};

/// "Service Unavailable" for 503.
std::string status_text(int status);

/// The cause and the remedy, for a response that is compressed, redirects, or only accepts a job.
std::optional<std::string> why_body_is_useless(const MessageHead& head);

inline bool may_ask_to_wait(int status) { return status == 429 || status == 503 || status == 529; }
/// The wait, up to 5 minutes, that such a response asks for before the next request.
std::optional<Nanos> requested_wait(const MessageHead& head);

/// A whole response, with its head.
std::string plain_response(int status, std::string_view body,
                           std::string_view content_type = "application/json");

/// The answer to "Expect: 100-continue".
inline constexpr std::string_view continue_response = "HTTP/1.1 100 Continue\r\n\r\n";

/// Appends `bytes` as one chunk of a body. An empty one ends the body.
void append_chunk(std::string& out, std::string_view bytes);

/// Reads one HTTP/1 message from bytes cut anywhere, and does no I/O. Interim responses are
/// skipped. Throws a TransportError for what is not HTTP.
class MessageParser {
 public:
  enum class Kind : uint8_t { request, response };
  using BodyVisitor = std::function<void(std::string_view)>;

  explicit MessageParser(Kind kind);
  MessageParser(const MessageParser&) = delete;
  MessageParser& operator=(const MessageParser&) = delete;
  ~MessageParser();

  /// For the response to a HEAD request, which has no body whatever its headers say.
  void expect_no_body();
  void feed(std::string_view bytes, const BodyVisitor& visit_body);
  /// The peer closed the connection, which completes a body that has no length and no chunks.
  void close();

  /// Null until all of the head has come.
  [[nodiscard]] const MessageHead* head() const;
  [[nodiscard]] bool is_done() const { return is_done_; }
  /// Whether the message is done and the connection may carry another.
  [[nodiscard]] bool keeps_alive() const;
  /// Once it is done, the bytes that came after it.
  [[nodiscard]] std::string_view rest() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
  bool is_between_chunks_ = false;
  bool is_done_ = false;
};

}  // namespace replay
