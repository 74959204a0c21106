#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "http/message.hpp"
#include "http/tls.hpp"
#include "http/url.hpp"

namespace replay {

/// "Name: value". Throws for anything that could alter the request around it.
Header parse_header(std::string_view text);
/// A later header replaces an earlier one of its name.
void set_header(std::vector<Header>& headers, Header header);
void remove_header(std::vector<Header>& headers, std::string_view name);
bool has_header(const std::vector<Header>& headers, std::string_view name);
/// The same check for a key that will be sent in a header.
std::string parse_api_key(std::string_view text);

/// How to reach servers, and what to tell them.
struct HttpOptions {
  std::optional<std::string> api_key;
  bool key_from_environment = true;
  std::vector<Header> headers;
  std::optional<Url> proxy;
  TlsOptions tls;
};

/// One server, with all that is needed to connect to it and to write a request.
struct Target {
  Url url;
  std::vector<Header> headers;  // The user's, and those for credentials.
  std::optional<Url> proxy;
  TlsContext tls;
  std::string
      address;  // The IP address of the first hop, once found: no request waits for a name lookup.

  [[nodiscard]] const Url& first_hop() const { return proxy ? *proxy : url; }

  /// A request up to and including its blank line. The user's headers replace those of `ours`.
  [[nodiscard]] std::string request_head(std::string_view method, std::string_view path,
                                         const std::vector<Header>& ours,
                                         std::optional<size_t> body_size) const;
  /// The request that asks the proxy for a tunnel to the server.
  [[nodiscard]] std::string tunnel_request() const;
};

std::vector<Target> make_targets(const std::vector<Url>& urls, const HttpOptions& options);

/// Adds all that `target` sends and that may be a credential.
void add_secrets(const Target& target, Secrets& secrets);

}  // namespace replay
