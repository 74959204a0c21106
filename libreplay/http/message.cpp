#include "http/message.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <variant>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <curl/curl.h>
#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "http/transport_error.hpp"

namespace replay {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

constexpr uint32_t longest_head = 256 * limits::kibibyte;

/// Collects the head, and hands on the body without keeping it.
template <bool IsRequest>
class Parser final : public http::basic_parser<IsRequest> {
 public:
  Parser() {
    this->header_limit(longest_head);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    head.headers.reserve(12);
  }

  MessageHead head;
  const MessageParser::BodyVisitor* visit_body = nullptr;
  bool has_ended_chunk = false;  // And has not begun the next.

 private:
  void on_request_impl(http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    head.method = method;
    head.target = target;
    head.is_http_1_0 = version == 10;
  }
  void on_response_impl(int status, string_view /*reason*/, int /*version*/,
                        error_code& /*error*/) override {
    head.status = status;
  }
  void on_field_impl(http::field /*field*/, string_view name, string_view value,
                     error_code& /*error*/) override {
    head.headers.push_back({lower_case(name), std::string(value)});
  }
  size_t on_body_impl(string_view body, error_code& /*error*/) override {
    (*visit_body)(body);
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t left, string_view body, error_code& error) override {
    has_ended_chunk = body.size() == left;
    return on_body_impl(body, error);
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(http::field /*field*/, string_view /*name*/, string_view /*value*/,
                             error_code& /*error*/) override {}
#endif
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, string_view /*extensions*/,
                            error_code& /*error*/) override {
    has_ended_chunk = false;
  }
  void on_finish_impl(error_code& /*error*/) override {}
};

/// Visits the plain, whole chunks that `bytes` begins with, and returns the rest. They would leave
/// Beast as they found it, and a token is nearly always one, which then needs no copy.
std::string_view take_whole_chunks(std::string_view bytes,
                                   const MessageParser::BodyVisitor& visit_body) {
  while (true) {
    uint32_t size = 0;
    const char* digits_end = std::from_chars(bytes.begin(), bytes.end(), size, 16).ptr;
    const std::string_view rest(digits_end, bytes.end());
    if (size == 0 || rest.size() < size_t{size} + 4 || !rest.starts_with("\r\n") ||
        !rest.substr(size + 2).starts_with("\r\n"))
      return bytes;
    visit_body(rest.substr(2, size));
    bytes = rest.substr(size_t{size} + 4);
  }
}

}  // namespace

struct MessageParser::State {
  std::variant<Parser<false>, Parser<true>> parser;
  std::string pending;  // Beast takes a head or a chunk's size line only whole.
  bool has_no_body = false;

  [[nodiscard]] bool has_ended_chunk() const {
    return std::visit([](const auto& active) { return active.has_ended_chunk; }, parser);
  }

  /// Parses the start of `bytes` and returns how many it took, 0 if it needs more.
  size_t step(std::string_view bytes, const BodyVisitor& visit_body) {
    error_code error;
    const auto put = [&](auto& active) {
      active.visit_body = &visit_body;
      return active.put(boost::asio::buffer(bytes), error);
    };
    const size_t used = std::visit(put, parser);
    if (error == http::error::need_more && bytes.size() > longest_head) {
      error = http::error::header_limit;
    }
    if (error && error != http::error::need_more) {
      throw TransportError(TransportError::Kind::not_http,
                           fmt::format("the peer does not speak HTTP/1.1 ({}): {}", error.message(),
                                       bytes.substr(0, limits::error_bytes)));
    }
    const auto* response = std::get_if<0>(&parser);
    if (response != nullptr && response->is_done() && response->head.status < 200) {
      parser.emplace<0>().skip(has_no_body);
    }
    return used;
  }
};

std::string_view MessageHead::operator[](std::string_view name) const {
  const auto header = std::ranges::find(headers, name, &Header::name);
  return header == headers.end() ? std::string_view() : header->value;
}

std::string status_text(int status) {
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  return known == http::status::unknown ? fmt::format("HTTP {}", status)
                                        : std::string(http::obsolete_reason(known));
}

std::optional<std::string> why_body_is_useless(const MessageHead& head) {
  if (head.status / 100 == 3) {
    const std::string_view location = head["location"];
    if (location.empty()) return "the server redirects, but names no Location; check --url";
    // Its credentials or its query may hold a key.
    std::string shown(location.substr(0, location.find_first_of("?#")));
    if (const size_t slashes = shown.find("//"); slashes != std::string::npos) {
      const size_t host = slashes + 2;
      const size_t at = shown.rfind('@', shown.find('/', host));
      if (at != std::string::npos && at >= host) shown.erase(host, at + 1 - host);
    }
    return fmt::format(
        "the server redirects to {} (its Location header), and a redirect is not followed, as it "
        "would take the key elsewhere and add to the latency; give --url that address",
        printable(shown, 300));
  }
  if (head.status / 100 == 2 && head.status != 200)
    return "the server took the request without answering it, as a queue for batch or asynchronous "
           "jobs does; give --url an endpoint that replies at once, with 200";
  const std::string encoding = lower_case(trim(head["content-encoding"]));
  if (encoding.empty() || encoding == "identity") return std::nullopt;
  return fmt::format(
      "the reply is compressed (Content-Encoding: {}), though we ask for identity; turn off "
      "compression in the server or its proxy, since it also holds tokens back",
      printable(encoding, 40));
}

std::optional<Nanos> requested_wait(const MessageHead& head) {
  constexpr double longest_seconds = 300;
  if (!may_ask_to_wait(head.status)) return std::nullopt;
  const auto date_in = [&](std::string_view name) {
    const time_t time = curl_getdate(std::string(head[name]).c_str(), nullptr);
    return time > 0 ? std::optional(static_cast<double>(time)) : std::nullopt;
  };
  std::optional<double> seconds = to_number(trim(head["retry-after"]));
  if (const auto ms = to_number(trim(head["retry-after-ms"]))) {
    seconds = *ms / 1000;
  } else if (const auto date = seconds ? std::nullopt : date_in("retry-after")) {
    seconds = *date - date_in("date").value_or(to_seconds(unix_now()));
  }
  if (!seconds || *seconds <= 0) return std::nullopt;
  return scaled(1s, std::min(*seconds, longest_seconds));
}

std::string plain_response(int status, std::string_view body, std::string_view content_type) {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}", status,
                     status_text(status), content_type, body.size(), body);
}

void append_chunk(std::string& out, std::string_view bytes) {
  out.append(fmt::format("{:x}\r\n", bytes.size())).append(bytes).append("\r\n");
}

MessageParser::MessageParser(Kind kind) : state_(std::make_unique<State>()) {
  if (kind == Kind::request) state_->parser.emplace<1>();
}

MessageParser::~MessageParser() = default;

void MessageParser::expect_no_body() {
  state_->has_no_body = true;
  std::get<0>(state_->parser).skip(true);
}

void MessageParser::feed(std::string_view bytes, const BodyVisitor& visit_body) {
  if (is_between_chunks_) bytes = take_whole_chunks(bytes, visit_body);
  if (bytes.empty()) return;
  is_between_chunks_ = false;
  std::string& pending = state_->pending;
  const bool joined = !pending.empty();
  if (joined) bytes = pending.append(bytes);
  // Beast 1.81 fails an assertion on an empty chunked body that lacks only its last byte.
  if (joined && bytes == "0\r\n\r") return;
  while (!bytes.empty() && !is_done()) {
    const size_t used = state_->step(bytes, visit_body);
    is_done_ = std::visit([](const auto& parser) { return parser.is_done(); }, state_->parser);
    if (used == 0) break;
    bytes.remove_prefix(used);
    if (!state_->has_ended_chunk() || !bytes.starts_with("\r\n")) continue;
    // What is left again begins with the line end after a chunk.
    bytes.remove_prefix(bytes.size() - 2 - take_whole_chunks(bytes.substr(2), visit_body).size());
  }
  if (joined) {
    pending.erase(0, pending.size() - bytes.size());
  } else {
    pending = bytes;
  }
  // Beast takes the line end after a chunk together with the next one's size.
  is_between_chunks_ = pending == "\r\n" && state_->has_ended_chunk();
}

void MessageParser::close() {
  const auto put_eof = [](auto& parser) {
    error_code incomplete;
    if (parser.is_header_done() && !parser.is_done()) parser.put_eof(incomplete);
    return parser.is_done();
  };
  is_done_ = std::visit(put_eof, state_->parser);
}

const MessageHead* MessageParser::head() const {
  return std::visit([](auto& parser) { return parser.is_header_done() ? &parser.head : nullptr; },
                    state_->parser);
}

bool MessageParser::keeps_alive() const {
  return std::visit([](const auto& parser) { return parser.is_done() && parser.keep_alive(); },
                    state_->parser);
}

std::string_view MessageParser::rest() const { return state_->pending; }

}  // namespace replay
