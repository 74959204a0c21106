#include "http/url.hpp"

#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>
#include <boost/url/url_view.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

uint16_t default_port(bool tls) { return tls ? 443 : 80; }

/// "v1", "v2", "v1beta".
bool is_version(std::string_view segment) {
  return segment.size() > 1 && segment[0] == 'v' && segment[1] >= '0' && segment[1] <= '9';
}

}  // namespace

std::string Url::authority() const {
  return contains(host, ":") ? fmt::format("[{}]:{}", host, port)
                             : fmt::format("{}:{}", host, port);
}

std::string Url::origin() const {
  std::string text = (tls ? "https://" : "http://") + authority();
  if (port == default_port(tls)) text.erase(text.rfind(':'));
  return text;
}

Url Url::with_path(std::string new_path) const {
  Url url = *this;
  url.path = std::move(new_path);
  return url;
}

Url parse_url(std::string_view text) {
  const std::string whole = (contains(text, "://") ? "" : "http://") + std::string(trim(text));
  const auto parsed = boost::urls::parse_uri(whole);
  if (!parsed || parsed->encoded_host().empty()) {
    fail(
        "the value is not a URL; write it as http://HOST:PORT, with an IPv6 address in brackets "
        "and any special character percent-encoded");
  }
  // Boost.URL 1.81 takes whatever follows a port or an IP address for the start of the path.
  if (!parsed->encoded_path().empty() && !parsed->is_path_absolute()) {
    fail(
        "the URL has stray text after its port or IP address; write it as http://HOST:PORT or "
        "http://HOST:PORT/PATH");
  }
  const std::string scheme = lower_case(parsed->scheme());
  if (scheme != "http" && scheme != "https") {
    fail("the scheme {} is not supported; use http or https", in_quotes(scheme));
  }
  Url url{.tls = scheme == "https",
          .host = lower_case(parsed->host_address()),
          .path = std::string(parsed->encoded_path()),
          .query = std::string(parsed->encoded_query()),
          .user = parsed->user(),
          .password = parsed->password()};
  const double port =
      parsed->port().empty() ? default_port(url.tls) : to_number(parsed->port()).value_or(0);
  if (port < 1 || port > 65'535) fail("the URL's port is not from 1 to 65535");
  url.port = static_cast<uint16_t>(port);
  if (printable(url.host) != url.host || contains(url.host, " ")) {
    fail("the URL's host has a space or a control code; remove it");
  }
  return url;
}

Url resolve_url(const Url& base, std::string_view location) {
  const std::string from = base.shown();
  const auto absolute = boost::urls::parse_uri(from);
  const auto reference = boost::urls::parse_uri_reference(location);
  boost::urls::url resolved;
  if (!absolute || !reference || !boost::urls::resolve(*absolute, *reference, resolved))
    fail("the server redirects to what is not a URL");
  return parse_url(std::string(resolved.buffer()));
}

std::string api_base(const Url& url) {
  std::string path = url.path;
  while (path.ends_with('/')) path.pop_back();
  for (const std::string_view route :
       {"/chat/completions", "/completions", "/messages", "/responses", "/v1/models"}) {
    if (!path.ends_with(route)) continue;
    path.resize(path.size() - route.size());
    if (route != "/v1/models") return path;
  }
  return is_version(split(path, '/').back()) ? path : path + "/v1";
}

std::string below_base(const Url& url, const std::string& path) {
  std::string base = url.path;
  while (base.ends_with('/')) base.pop_back();
  if (base.ends_with(path)) return base;
  if (base.ends_with("/v1") && path.starts_with("/v1/")) base.resize(base.size() - 3);
  return base + path;
}

}  // namespace replay
