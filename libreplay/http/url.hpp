#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace replay {

struct Url {
  bool tls = false;
  std::string host;  // An IPv6 address has no brackets here.
  uint16_t port = 0;
  std::string path;   // Percent-encoded.
  std::string query;  // Percent-encoded, without the "?".
  std::string user;
  std::string password;

  /// "host:8000", always with the port.
  [[nodiscard]] std::string authority() const;
  /// "http://host:8000", without a default port.
  [[nodiscard]] std::string origin() const;
  /// The origin and path. Credentials and the query may be secret, and are left out.
  [[nodiscard]] std::string shown() const { return origin() + path; }
  [[nodiscard]] Url with_path(std::string new_path) const;
};

/// An http or https URL; http if it has no scheme. Errors never repeat `text`.
Url parse_url(std::string_view text);

/// Where a Location header leads from `base`.
Url resolve_url(const Url& base, std::string_view location);

/// The path under which the OpenAI routes live, such as "/v1", from a URL that may end before it,
/// at it, or in one of the routes.
std::string api_base(const Url& url);

/// `path` after the URL's own, without doubling a "/v1" at which that ends.
std::string below_base(const Url& url, const std::string& path);

}  // namespace replay
