#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cache/options.hpp"

namespace replay {

/// What a scraped endpoint is.
BOOST_DEFINE_FIXED_ENUM_CLASS(Role, uint8_t, none, unified, prefill, decode, several, gpu)

struct MetricsSource {
  std::string url;
  Role role = Role::none;
};

struct MetricsInfo {
  std::vector<MetricsSource> sources;
  Nanos interval = 1s;
  std::optional<bool> kv_offload;  // Not declared is not the same as off.
};

/// SGLang's name for the running requests that it really allows each rank.
inline constexpr std::string_view sglang_running_limit = "effective_max_running_requests_per_dp";

/// What an engine shows of itself. Where workers differ, a value lists theirs: "1024 | 4096".
struct EngineInfo {
  std::string name;
  std::string version;
  std::map<std::string, std::string, std::less<>> settings;

  /// "" if it is not known.
  [[nodiscard]] std::string_view setting(std::string_view key) const {
    const auto found = settings.find(key);
    return found != settings.end() ? found->second : std::string_view();
  }
  /// Only SGLang shows that.
  [[nodiscard]] bool ignores_priorities() const {
    return setting("enable_priority_scheduling") == "false";
  }
  void add_setting(std::string_view key, std::string_view value) {
    add_distinct(settings[std::string(key)], value);
  }
};

/// What a run knows of the deployment that it measures.
struct ServerInfo {
  std::vector<std::string> urls;
  // From the preflight.
  std::optional<uint32_t> context_limit;
  std::optional<int64_t> template_tokens;  // What the server adds to a prompt.
  std::optional<bool> reports_usage;
  bool forces_lengths = true;      // False if nothing can make it fill a reply's limit.
  bool claims_fresh_hits = false;  // It said that the probe's prompt, which was new, was cached.
  EngineInfo engine;

  MetricsInfo metrics;
  CacheOptions cache;  // With tiers, what the run predicts hits for.
};

}  // namespace replay
