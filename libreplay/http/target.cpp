#include "http/target.hpp"

#include <algorithm>

#include <openssl/evp.h>

#include "base/error.hpp"
#include "base/system.hpp"

namespace replay {
namespace {

std::string basic_credentials(const Url& url) {
  const std::string pair = url.user + ':' + url.password;
  const std::vector<unsigned char> plain(pair.begin(), pair.end());
  std::vector<unsigned char> encoded((plain.size() / 3 * 4) + 5);
  const int size = EVP_EncodeBlock(encoded.data(), plain.data(), static_cast<int>(plain.size()));
  return "Basic " + std::string(encoded.begin(), encoded.begin() + size);
}

bool has_credentials(const Url& url) { return !url.user.empty() || !url.password.empty(); }

bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && lower_case(a) == lower_case(b);
}

bool has_control_code(std::string_view text) {
  return std::ranges::any_of(text, [](char c) {
    return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7F';
  });
}

std::string proxy_authorization(const Url& proxy) {
  return has_credentials(proxy) ? "Proxy-Authorization: " + basic_credentials(proxy) + "\r\n" : "";
}

/// Any header or query value may be a credential. Short ones under innocent names, such as
/// "X-Priority: 1", are spared, since hiding every "1" would ruin the messages.
void add_if_secret(Secrets& secrets, std::string_view name, std::string_view value) {
  if (same_name(name, "host") || (value.size() < 8 && !names_a_secret(name))) return;
  secrets.add(value);
  // A server may echo the token without its scheme, or one cookie without its name.
  for (const std::string_view part : split(value, ';')) {
    const size_t cut = trim(part).find_first_of(" =");
    if (cut == std::string_view::npos) continue;
    const std::string_view tail = trim(trim(part).substr(cut + 1));
    if (tail.size() >= 4) secrets.add(tail);
  }
}

void add_url(Secrets& secrets, const Url& url) {
  if (has_credentials(url)) {
    secrets.add(url.password.empty() ? url.user : url.password);
    add_if_secret(secrets, "authorization", basic_credentials(url));
  }
  for (const std::string_view pair : split(url.query, '&')) {
    add_if_secret(secrets, pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1));
  }
}

}  // namespace

Header parse_header(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string name(trim(text.substr(0, colon)));
  const std::string lower = lower_case(name);
  if (colon == std::string_view::npos || name.empty() ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") !=
          std::string::npos) {
    fail("the value is not a header; write it as 'Name: value'");
  }
  const std::string_view value = trim(text.substr(colon + 1));
  if (has_control_code(value)) fail("{} has a line break or a control code; remove it", name);
  for (const auto* own : {"content-length", "transfer-encoding", "accept-encoding", "upgrade"}) {
    if (lower == own) fail("{} would change how messages are framed; leave it out", name);
  }
  return {name, std::string(value)};
}

std::string parse_api_key(std::string_view text) {
  if (has_control_code(trim(text))) fail("the key has a line break or a control code; remove it");
  return std::string(trim(text));
}

std::string Target::request_head(std::string_view method, std::string_view path,
                                 const std::vector<Header>& ours,
                                 std::optional<size_t> body_size) const {
  const bool forwarded = proxy && !url.tls;  // The proxy reads this request and makes its own.
  const std::string origin = url.origin();
  std::string head = fmt::format("{} {}{}{}{} HTTP/1.1\r\n", method, forwarded ? origin : "", path,
                                 url.query.empty() ? "" : "?", url.query);
  head.reserve(512);
  const auto add = [&](std::string_view name, std::string_view value) {
    head.append(name).append(": ").append(value).append("\r\n");
  };
  const auto add_default = [&](std::string_view name, std::string_view value) {
    if (!has_header(headers, name)) add(name, value);
  };
  add_default("Host", std::string_view(origin).substr(origin.find("//") + 2));
  add_default("User-Agent", "replay/" + std::string(version()));
  add("Accept-Encoding", "identity");
  for (const auto& [name, value] : ours) add_default(name, value);
  for (const auto& [name, value] : headers) add(name, value);
  if (body_size) add("Content-Length", std::to_string(*body_size));
  if (forwarded) head += proxy_authorization(first_hop());
  return head + "\r\n";
}

std::string Target::tunnel_request() const {
  return fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", url.authority(),
                     proxy_authorization(first_hop()));
}

std::vector<Target> make_targets(const std::vector<Url>& urls, const HttpOptions& options) {
  if (options.proxy && options.proxy->tls) {
    fail("--proxy: only http:// proxies are supported; they also carry https traffic");
  }
  const TlsContext tls =
      std::ranges::any_of(urls, &Url::tls) ? make_tls_context(options.tls) : nullptr;
  std::vector<Target> targets;
  for (const Url& url : urls) {
    Target target{.url = url, .headers = options.headers, .proxy = options.proxy, .tls = tls};
    const auto authorize = [&](std::string value) {
      set_header(target.headers, {"Authorization", std::move(value)});
    };
    // What was given for this run comes before a key that happens to be in the environment.
    if (options.api_key) {
      if (!options.api_key->empty()) authorize("Bearer " + *options.api_key);
    } else if (!has_header(target.headers, "authorization")) {
      const auto key = options.key_from_environment ? environment("OPENAI_API_KEY") : std::nullopt;
      if (has_credentials(url)) {
        authorize(basic_credentials(url));
      } else if (key && has_control_code(trim(*key))) {
        fail("OPENAI_API_KEY has a line break or a control code; remove it");
      } else if (key) {
        authorize("Bearer " + std::string(trim(*key)));
      }
    }
    targets.push_back(std::move(target));
  }
  return targets;
}

void add_secrets(const Target& target, Secrets& secrets) {
  add_url(secrets, target.url);
  if (target.proxy) add_url(secrets, *target.proxy);
  for (const auto& [name, value] : target.headers) add_if_secret(secrets, name, value);
}

bool has_header(const std::vector<Header>& headers, std::string_view name) {
  return std::ranges::any_of(headers, [&](const Header& h) { return same_name(h.name, name); });
}

void remove_header(std::vector<Header>& headers, std::string_view name) {
  std::erase_if(headers, [&](const Header& old) { return same_name(old.name, name); });
}

void set_header(std::vector<Header>& headers, Header header) {
  remove_header(headers, header.name);
  headers.push_back(std::move(header));
}

}  // namespace replay
