#include "proxy/heads.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

bool has_length(const MessageHead& head) { return !head["content-length"].empty(); }

/// The path and query of a request's target, which may be a whole URL.
std::optional<std::string> origin_form(std::string_view target) {
  if (target.starts_with('/')) return std::string(target);
  const size_t scheme = target.find("://");
  if (scheme == std::string_view::npos) return std::nullopt;
  target.remove_prefix(std::min(target.find_first_of("/?", scheme + 3), target.size()));
  return fmt::format("{}{}", target.starts_with('/') ? "" : "/", target);
}

/// Appends the headers that are meant for the other end, but for those in `replaced`.
void append_headers(std::string& out, const MessageHead& head, Framing framing,
                    std::initializer_list<std::string_view> replaced) {
  std::vector<std::string> of_connection;
  for (const auto& [name, value] : head.headers) {
    if (name != "connection") continue;
    for (const std::string_view option : split(value, ','))
      of_connection.push_back(lower_case(trim(option)));
  }
  std::erase(of_connection, "content-length");  // Without it the body would be read as a request.
  for (const auto& [name, value] : head.headers) {
    const bool is_for_one_hop =
        is_one_of(name,
                  {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}) ||
        name.starts_with("proxy-") || std::ranges::count(of_connection, name) > 0;
    if (!is_for_one_hop && !is_one_of(name, replaced))
      out.append(name).append(": ").append(value).append("\r\n");
  }
  if (framing == Framing::chunks) out += "transfer-encoding: chunked\r\n";
}

}  // namespace

std::optional<Endpoint> generation_asked_by(const MessageHead& request) {
  std::string_view path = std::string_view(request.target).substr(0, request.target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  return request.method == "POST" ? endpoint_at(path) : std::nullopt;
}

uint64_t session_named_by(const MessageHead& request) {
  for (const char* name : {"x-claude-code-session-id", "session-id", "session_id", "x-session-id",
                           "x-session-affinity", "x-dynamo-session-id", "x-correlation-id"}) {
    if (const std::string_view id = request[name]; !id.empty())
      return hash_numbers({hash_text(id), hash_text(request["x-claude-code-agent-id"])});
  }
  return 0;
}

Framing framing_of_request(const MessageHead& request, bool has_body) {
  return has_body && !has_length(request) ? Framing::chunks : Framing::as_it_came;
}

Framing framing_of_response(const MessageHead& response, const MessageHead& request) {
  if (request.method == "HEAD" || response.status == 204 || response.status == 304 ||
      has_length(response))
    return Framing::as_it_came;
  return request.is_http_1_0 ? Framing::closing : Framing::chunks;
}

std::optional<std::string> head_for_upstream(const MessageHead& request, const Url& upstream,
                                             Framing framing) {
  const auto target = origin_form(request.target);
  if (!target || request.method == "CONNECT") return std::nullopt;
  const std::string origin = upstream.origin();
  std::string head =
      fmt::format("{} {} HTTP/1.1\r\nhost: {}\r\n", request.method, below_base(upstream, *target),
                  origin.substr(origin.find("//") + 2));
  // A compressed reply could not be read, and its tokens would be held back.
  const bool is_read = generation_asked_by(request).has_value();
  append_headers(head, request, framing, {"host", "expect", is_read ? "accept-encoding" : ""});
  if (is_read) head += "accept-encoding: identity\r\n";
  return head + "\r\n";
}

std::string head_for_client(const MessageHead& response, Framing framing, bool closes) {
  std::string head =
      fmt::format("HTTP/1.1 {} {}\r\n", response.status, status_text(response.status));
  append_headers(head, response, framing, {});
  return head + (closes ? "connection: close\r\n\r\n" : "\r\n");
}

std::string proxy_error(int status, std::string_view message) {
  const std::string body =
      fmt::format(R"({{"type":"error","error":{{"type":"proxy_error","message":{}}}}})",
                  json_string(fmt::format("replay record: {}", message)));
  const MessageHead head{.status = status,
                         .headers = {{"content-type", "application/json"},
                                     {"content-length", std::to_string(body.size())}}};
  return head_for_client(head, Framing::as_it_came, true) + body;
}

}  // namespace replay
