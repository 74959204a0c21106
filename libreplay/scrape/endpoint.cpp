#include "scrape/endpoint.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "http/fetch.hpp"
#include "http/transport_error.hpp"

namespace replay {
namespace {

constexpr Nanos scrape_timeout = 5s;

/// The endpoint answered, and what it has is not metrics. Asking again will not change that.
class NotMetrics : public Error {
 public:
  using Error::Error;
};

/// From a list with commas or spaces between. Returns whether the variable is set.
bool add_urls(std::vector<MetricsUrl>& urls, const char* variable, Role role) {
  std::string list = environment(variable).value_or("");
  std::ranges::replace(list, ',', ' ');
  for (const std::string_view text : split(list, ' ')) {
    if (trim(text).empty()) continue;
    try {
      urls.push_back(parse_metrics_url(text));
    } catch (const Error& error) {
      fail("{}: {}", variable, error.what());
    }
    if (role != Role::none) urls.back().role = role;
  }
  return !trim(list).empty();
}

/// Follows redirects within the origin: Python servers send /metrics on to /metrics/.
Response get(Target& target) {
  std::string path = target.url.path;
  for (int hops = 0;; ++hops) {
    // Not OpenMetrics, in which prometheus_client spells a sample's name unlike its family's.
    const std::vector<Header> accept{{"Accept", "text/plain; version=0.0.4"}};
    Response response =
        fetch(target, target.request_head("GET", path, accept, std::nullopt), scrape_timeout);
    const std::string location(response.head["location"]);
    if (response.head.status / 100 != 3 || location.empty() || hops == 3) return response;
    const Url next = resolve_url(target.url.with_path(path), location);
    if (next.origin() != target.url.origin()) return response;
    path = next.path;
  }
}

/// A secret could be echoed in a label or a comment. Names and values are left alone, and so are
/// keys of a character or two: hiding every "1" would ruin the figures.
std::string without_secrets(std::string_view text, const Secrets& secrets) {
  std::string clean;
  for (const std::string_view line : split(text, '\n')) {
    const size_t from =
        line.starts_with("# TYPE") ? line.size() : std::min(line.find_first_of("{#"), line.size());
    const size_t to = line.starts_with('#') ? line.size() : std::max(from, line.rfind('}') + 1);
    clean.append(line.substr(0, from))
        .append(secrets.redact(std::string(line.substr(from, to - from)), 4));
    clean.append(line.substr(to)).append("\n");
  }
  clean.pop_back();
  return clean;
}

MetricsEndpoint::Scrape scrape_once(Target& target, const Secrets& secrets) {
  const auto clean = [&](std::string text) {
    return printable(secrets.redact(std::move(text)), 300);
  };
  Response response;
  try {
    response = get(target);
  } catch (const TransportError& error) {
    throw Error(clean(error.what()));
  }
  const int status = response.head.status;
  if (const auto why = status == 200 ? why_body_is_useless(response.head) : std::nullopt)
    throw NotMetrics(clean(*why));
  if (status != 200) {
    const std::string message =
        clean(fmt::format("{} {}: {}", status, status_text(status), response.body));
    if ((status < 500 && status != 408 && status != 429) || status == 501)
      throw NotMetrics(message);
    throw Error(message);
  }
  MetricsEndpoint::Scrape result{.text = without_secrets(response.body, secrets)};
  try {
    result.exposition = parse_exposition(result.text);
  } catch (const Error& error) {
    throw NotMetrics(clean(error.what()));
  }
  return result;
}

void add_once(std::vector<MetricsEndpoint>& endpoints, MetricsEndpoint endpoint) {
  const auto place = [](const MetricsEndpoint& other) {
    const Url& url = other.target.url;
    return url.origin() + url.path.substr(0, url.path.find_last_not_of('/') + 1) + '?' + url.query;
  };
  const auto twin = std::ranges::find(endpoints, place(endpoint), place);
  if (twin == endpoints.end()) {
    endpoints.push_back(std::move(endpoint));
  } else if (twin->role == Role::none) {
    twin->role = endpoint.role;
  } else if (endpoint.role != Role::none && endpoint.role != Role::gpu &&
             endpoint.role != twin->role) {
    twin->role = Role::several;
    log::warning(twin->target.url.shown() + " is given two roles, so no hit rate will be taken");
  }
}

/// Points `endpoint` at a server's own metrics, and returns whether there are any.
bool discover(MetricsEndpoint& endpoint, const Secrets& secrets) {
  const std::string base = api_base(endpoint.target.url);
  endpoint.target.url.path = base.substr(0, base.rfind("/v")) + "/metrics";
  try {
    endpoint.scrape(secrets);
  } catch (const NotMetrics& error) {
    log::notice(fmt::format(
        "no metrics at {} ({}); start the server with them, or name them with --metrics",
        endpoint.target.url.shown(), printable(error.what(), 100)));
    return false;
  } catch (const Error&) {
    return true;  // It may do better during the run, and its gaps are reported.
  }
  return true;
}

/// A server that takes whole requests is a unified one. If only some have metrics the others stay
/// in, as endpoints that fail, so that a part is not taken for the whole.
std::vector<MetricsEndpoint> own_endpoints(const std::vector<Target>& servers,
                                           const Secrets& secrets) {
  std::vector<MetricsEndpoint> endpoints;
  bool any = false;
  for (const Target& server : servers) {
    MetricsEndpoint endpoint{server, Role::unified};
    any |= discover(endpoint, secrets);
    add_once(endpoints, std::move(endpoint));
  }
  if (!any) endpoints.clear();
  return endpoints;
}

Target target_for(const Url& url, const HttpOptions& http, const std::vector<Target>& servers) {
  const auto origin_of = [](const Target& server) { return server.url.origin(); };
  const auto server = std::ranges::find(servers, url.origin(), origin_of);
  const bool has_own_credentials = !url.user.empty();
  if (server != servers.end() && !has_own_credentials) {
    Target target = *server;
    target.url = url;
    return target;
  }
  HttpOptions anonymous{.proxy = http.proxy, .tls = http.tls};
  if (!has_own_credentials) anonymous.api_key = "";  // Not the one in the environment either.
  return make_targets({url}, anonymous).front();
}

}  // namespace

MetricsUrl parse_metrics_url(std::string_view text) {
  MetricsUrl parsed;
  const size_t equals = text.find('=');
  if (equals < text.find_first_of(":/?")) {
    const std::span declarable = std::span(enum_names<Role>).subspan(1, 3);
    const auto role = std::ranges::find(declarable, trim(text.substr(0, equals)));
    if (role == declarable.end()) {
      fail("{} is not a role; use unified, prefill or decode", in_quotes(text.substr(0, equals)));
    }
    parsed.role = static_cast<Role>(1 + (role - declarable.begin()));
    text.remove_prefix(equals + 1);
  }
  parsed.url = parse_url(text);
  if (parsed.url.path.size() <= 1) parsed.url.path = "/metrics";
  return parsed;
}

void add_from_environment(MetricsOptions& options) {
  std::vector<MetricsUrl> named;
  if (!add_urls(named, "SRT_AGG_ENDPOINTS", Role::unified)) {
    add_urls(named, "SRT_PREFILL_ENDPOINTS", Role::prefill);
    add_urls(named, "SRT_DECODE_ENDPOINTS", Role::decode);
  }
  if (options.urls.empty()) {
    options.urls = named;
    add_urls(options.urls, "AIPERF_SERVER_METRICS_URLS", Role::none);
  }
  // AIPerf's --server-metrics has no roles.
  for (MetricsUrl& given : options.urls) {
    const auto same = std::ranges::find(named, given.url.shown(),
                                        [](const MetricsUrl& one) { return one.url.shown(); });
    if (given.role == Role::none && same != named.end()) given.role = same->role;
  }
  const auto prefix = environment("AIPERF_REQUIRED_SERVER_METRIC_PREFIX");
  if (prefix && options.required_prefixes.empty()) options.required_prefixes = {*prefix};
  if (const auto offloading = environment("KV_OFFLOADING"); offloading && !options.kv_offload) {
    options.kv_offload =
        *offloading != "none" || environment("KV_OFFLOAD_BACKEND").value_or("none") != "none";
  }
}

MetricsEndpoint::Scrape MetricsEndpoint::scrape(const Secrets& secrets) {
  try {
    return scrape_once(target, secrets);
  } catch (const NotMetrics& first) {
    // TensorRT-LLM has JSON at /metrics.
    const std::string& path = target.url.path;
    if (std::exchange(has_tried_elsewhere, true) || !path.ends_with("/metrics")) throw;
    Target other = target;
    other.url.path.insert(path.rfind('/'), "/prometheus");
    try {
      Scrape found = scrape_once(other, secrets);
      target = std::move(other);
      return found;
    } catch (const Error&) {
      throw NotMetrics(first.what());
    }
  }
}

std::vector<MetricsEndpoint> find_endpoints(const MetricsOptions& options, const HttpOptions& http,
                                            const std::vector<Target>& servers, Secrets& secrets) {
  std::vector<MetricsEndpoint> endpoints;
  const auto add = [&](const Url& url, Role role) {
    Target target = target_for(url, http, servers);
    add_secrets(target, secrets);
    add_once(endpoints, {std::move(target), role});
  };
  for (const auto& [url, role] : options.urls) add(url, role);
  if (options.enabled && options.urls.empty()) endpoints = own_endpoints(servers, secrets);
  for (const MetricsUrl& exporter : options.gpu_urls) add(exporter.url, Role::gpu);
  return endpoints;
}

std::vector<std::string> check_required(const std::vector<std::string>& prefixes,
                                        std::vector<MetricsEndpoint>& endpoints,
                                        const Secrets& secrets) {
  const auto one_spelling = [](std::string name) {
    std::ranges::replace(name, ':', '_');
    return name;
  };
  std::vector<std::string> missing = prefixes;
  std::vector<std::string> findings;
  for (MetricsEndpoint& endpoint : endpoints) {
    if (missing.empty()) break;
    std::string finding;
    try {
      const std::vector<Sample> samples = endpoint.scrape(secrets).exposition.samples;
      for (const Sample& sample : samples) {
        std::erase_if(missing, [&](const std::string& prefix) {
          return one_spelling(sample.name).starts_with(one_spelling(prefix));
        });
      }
      finding = fmt::format("{} other series", samples.size());
    } catch (const Error& error) {
      finding = error.what();
    }
    findings.push_back(fmt::format("{}: {}", endpoint.target.url.shown(), finding));
  }
  for (std::string& prefix : missing) {
    prefix = fmt::format(
        "no metric begins with the required {} ({}); check the server's build and "
        "flags, and that --metrics names its workers and not only a router",
        in_quotes(prefix), findings.empty() ? "there is no endpoint" : join(findings, "; "));
  }
  return missing;
}

}  // namespace replay
