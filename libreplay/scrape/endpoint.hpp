#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/secrets.hpp"
#include "http/target.hpp"
#include "record/server_info.hpp"
#include "scrape/prometheus.hpp"

namespace replay {

struct MetricsUrl {
  Url url;
  Role role = Role::none;
};

/// "[ROLE=]URL". A URL with no path gets /metrics.
MetricsUrl parse_metrics_url(std::string_view text);

struct MetricsOptions {
  bool enabled = true;
  std::vector<MetricsUrl> urls;  // With none, the servers' own /metrics.
  std::vector<MetricsUrl> gpu_urls;
  std::vector<std::string> required_prefixes;
  std::optional<bool> kv_offload;
  Nanos interval = 1s;
};

/// Fills in what `options` leave open from the variables that InferenceX and AIPerf set.
void add_from_environment(MetricsOptions& options);

/// A Prometheus endpoint.
struct MetricsEndpoint {
  Target target;
  Role role = Role::none;
  bool has_tried_elsewhere = false;

  struct Scrape {
    std::string text;
    Exposition exposition;
  };
  /// Blocks for a few seconds at most, and throws an Error for whatever goes wrong. If /metrics has
  /// none and /prometheus/metrics does, that becomes the target.
  Scrape scrape(const Secrets& secrets);
};

/// The endpoints to scrape, each once. Only those at a server's origin get its key and headers.
/// Without URLs, it asks each server where its metrics are.
std::vector<MetricsEndpoint> find_endpoints(const MetricsOptions& options, const HttpOptions& http,
                                            const std::vector<Target>& servers, Secrets& secrets);

/// An objection for each prefix that no metric of any endpoint has.
std::vector<std::string> check_required(const std::vector<std::string>& prefixes,
                                        std::vector<MetricsEndpoint>& endpoints,
                                        const Secrets& secrets);

}  // namespace replay
