#include "proxy/passage.hpp"

#include "base/text.hpp"
#include "proxy/heads.hpp"

namespace replay {
namespace {

/// One direction of a passage: parses a message, and frames its body anew.
struct Flow {
  explicit Flow(MessageParser::Kind kind) : parser(kind) {}

  /// Makes `body` what `bytes` have of it.
  void read(std::string_view bytes) {
    body.clear();
    parser.feed(bytes, [this](std::string_view piece) { body += piece; });
  }

  /// Appends that to `out`.
  void frame() {
    if (framing != Framing::chunks) {
      out += body;
      return;
    }
    if (!body.empty()) append_chunk(out, body);
    if (parser.is_done()) append_chunk(out, "");
  }

  MessageParser parser;
  Framing framing = Framing::as_it_came;
  std::string body;
  std::string out;  // What is to be written next.
};

/// The request and the response flow at once, since a server may answer before it has the body.
class Passage {
 public:
  Passage(ProxyClient& client, Upstream& upstream, Tap& tap, uint64_t call)
      : client_(client),
        upstream_(upstream),
        tap_(tap),
        call_(call),
        responded_(upstream.executor(), Clock::time_point::max()) {}

  Task<bool> run() {
    const bool is_sound = co_await read_head();
    if (!is_sound || client_.has_left) co_return false;
    const MessageHead& head = *request_.parser.head();
    if (const auto endpoint = generation_asked_by(head))
      is_watched_ =
          tap_.note({Seen::request_head, call_, first_byte_, *endpoint, session_named_by(head)});
    if (head.method == "HEAD") response_.parser.expect_no_body();

    refusal_ = co_await upstream_.connect(client_.upstream, client_.has_left);
    co_await send_request();
    if (!has_responded_) co_await responded_.async_wait(awaited);
    note({.kind = Seen::end, .time = Clock::now(), .interruption = interruption_});

    const bool can_be_reused = !interruption_ && !client_.has_left && sent_all_ &&
                               response_.parser.keeps_alive() && response_.parser.rest().empty();
    auto connection = std::exchange(client_.upstream, nullptr);
    if (can_be_reused)
      upstream_.give_back(std::move(connection), response_.framing != Framing::as_it_came);
    client_.unread = request_.parser.rest();
    co_return !interruption_ && !client_.has_left && !closes() && request_.parser.keeps_alive();
  }

 private:
  using Seen = Sighting::Kind;

  void note(Sighting sighting, std::string_view bytes = {}) {
    sighting.call = call_;
    if (is_watched_) is_watched_ = tap_.note(sighting, bytes);
  }

  [[nodiscard]] bool closes() const {
    const MessageHead& head = *request_.parser.head();
    return head.is_http_1_0 || contains(lower_case(head["connection"]), "close");
  }

  /// Returns whether a request came that can be forwarded.
  Task<bool> read_head() {
    client_.is_idle = true;
    client_.awaits_head_since = Clock::now();
    const std::string unread = std::exchange(client_.unread, {});
    std::optional<std::string> head;
    try {
      for (Received received{unread, Clock::now()}; true;) {
        if (!received.bytes.empty() && std::exchange(client_.is_idle, false))
          first_byte_ = received.arrived;
        request_.read(received.bytes);
        if (request_.parser.head() != nullptr) break;
        received = co_await client_.connection.receive();
        if (received.bytes.empty()) co_return false;
      }
      request_.framing = framing_of_request(*request_.parser.head(),
                                            !request_.parser.is_done() || !request_.body.empty());
      head = head_for_upstream(*request_.parser.head(), upstream_.target().url, request_.framing);
    } catch (const TransportError& error) {
      if (error.kind() != TransportError::Kind::not_http) throw;
    }
    client_.awaits_head_since.reset();
    if (!head) {
      const std::string refusal = proxy_error(
          400, "it takes plain HTTP/1.1 requests for a path; use it as a base URL, with http://");
      co_await client_.connection.write(refusal);
      co_return false;
    }
    request_.out = std::move(*head);
    if (!request_.parser.is_done() && !(*request_.parser.head())["expect"].empty())
      co_await client_.connection.write(continue_response);
    co_return true;
  }

  /// Reads the body to its end even if the upstream takes no more. Closing with some unread would
  /// reset the connection, and the client could lose the response.
  Task<> send_request() {
    for (bool is_first = true; true; is_first = false) {
      request_.frame();
      try {
        if (sent_all_) co_await client_.upstream->write(request_.out);
      } catch (const TransportError&) {
        sent_all_ = false;  // The response, or its absence, tells what became of the upstream.
      }
      request_.out.clear();
      note({.kind = Seen::request_body}, request_.body);
      if (is_first) spawn(upstream_.executor(), send_response());
      if (request_.parser.is_done()) break;
      bool has_more = false;
      try {
        const Received received = co_await client_.connection.receive();
        request_.read(received.bytes);
        has_more = !received.bytes.empty();
      } catch (const TransportError&) {
        has_more = false;
      }
      if (!has_more) {
        client_.leave();
        co_return;
      }
    }
    note({.kind = Seen::request_end});
  }

  /// Puts what a read brought into `response_.out`. Returns false if the response was cut.
  bool take_response(const Received& received) {
    note({.kind = Seen::response, .time = received.arrived}, received.bytes);
    response_.read(received.bytes);
    if (received.bytes.empty()) response_.parser.close();
    if (received.bytes.empty() && !response_.parser.is_done()) return false;
    const MessageHead* head = response_.parser.head();
    if (head == nullptr) return true;
    if (!std::exchange(has_sent_head_, true)) {
      response_.framing = framing_of_response(*head, *request_.parser.head());
      response_.out = head_for_client(*head, response_.framing, closes());
    }
    response_.frame();
    return true;
  }

  Task<> relay_response() {
    while (!response_.parser.is_done()) {
      const Received received = co_await client_.upstream->receive();
      if (client_.has_left || !take_response(received)) co_return;
      co_await client_.connection.write(response_.out);
      response_.out.clear();
    }
  }

  Task<> send_response() {
    Cause cause = refusal_.empty() ? Cause::cut_stream : Cause::connect;
    try {
      if (refusal_.empty()) co_await relay_response();
    } catch (const TransportError& error) {
      if (error.kind() == TransportError::Kind::not_http) cause = Cause::bad_reply;
      if (!response_.out.empty()) client_.leave();  // It was the write that failed.
    }
    if (!response_.parser.is_done() || !response_.out.empty()) {
      interruption_ = client_.has_left ? Cause::cancelled : cause;
      co_await pass_on_break();
    }
    if (interruption_ || !request_.parser.is_done()) {
      sent_all_ = false;
      client_.upstream->close();
    }
    has_responded_ = true;
    responded_.cancel();
  }

  /// A response that was cut must not look whole, so it gets no last chunk.
  Task<> pass_on_break() {
    const std::string error = proxy_error(
        502, refusal_.empty() ? "the upstream hung up without an HTTP response" : refusal_);
    try {
      if (!has_sent_head_) co_await client_.connection.write(error);
    } catch (const TransportError&) {
      client_.leave();
    }
    if (has_sent_head_) client_.leave();
  }

  ProxyClient& client_;
  Upstream& upstream_;
  Tap& tap_;
  uint64_t call_;
  Flow request_{MessageParser::Kind::request};
  Flow response_{MessageParser::Kind::response};
  Clock::time_point first_byte_;
  std::string refusal_;  // Why no connection could be made.
  std::optional<Cause> interruption_;
  Timer responded_;  // It never expires, and is cancelled when the response has ended.
  bool is_watched_ = false;
  bool sent_all_ = true;  // So far.
  bool has_sent_head_ = false;
  bool has_responded_ = false;
};

}  // namespace

ProxyClient::ProxyClient(Socket socket) : connection(std::move(socket)) {
  // During a prefill nothing is written, so no write would show that the client has left.
  connection.watch_end([this] {
    has_left = true;
    if (upstream) upstream->close();
  });
}

void ProxyClient::leave() {
  has_left = true;
  connection.close();
  if (upstream) upstream->close();
}

Task<bool> pass_one_request(ProxyClient& client, Upstream& upstream, Tap& tap, uint64_t call) {
  Passage passage(client, upstream, tap, call);
  co_return co_await passage.run();
}

}  // namespace replay
