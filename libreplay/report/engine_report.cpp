#include "report/engine_report.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace replay {
namespace {

struct MainSetting {
  std::string_view key;
  std::string_view label;
  std::string_view unit;
};

constexpr auto main_settings = std::to_array<MainSetting>({
    {"workers", "workers", ""},
    {"router", "router", ""},
    {"kv_tokens", "KV pool", " tokens"},
    {"cpu_tokens", "host cache", " tokens"},
    {"page_size", "page size", " tokens"},
    {"prefix_caching", "prefix caching", ""},
    {"batch_tokens", "step budget", " tokens"},
    {"max_running", "running limit", " requests"},
});

}  // namespace

std::string describe_engine(const RunInfo& info, const EngineInfo& engine) {
  if (info.simulation) return "simulated " + engine.name;
  if (engine.name.empty()) return engine.version.empty() ? "n/a" : "version " + engine.version;
  return std::string(trim(engine.name + ' ' + engine.version));
}

std::vector<ShownSetting> show_settings(const EngineInfo& engine) {
  std::vector<ShownSetting> shown;
  for (const auto& [key, label, unit] : main_settings) {
    if (const auto found = engine.settings.find(key); found != engine.settings.end())
      shown.push_back({found->first, std::string(label), found->second, true});
  }
  for (const auto& [key, value] : engine.settings) {
    if (std::ranges::count(main_settings, key, &MainSetting::key) == 0)
      shown.push_back({key, key, value});
  }
  return shown;
}

std::string setting_in_words(std::string_view key, const std::string& value) {
  const auto* main = std::ranges::find(main_settings, key, &MainSetting::key);
  if (main == main_settings.end()) return value;
  if (value == "true" || value == "false") return value == "true" ? "on" : "off";
  const auto count = to_number(value);
  if (!count || *count < 0 || *count > 1e18) return value;
  return format_count(static_cast<uint64_t>(*count)).append(main->unit);
}

}  // namespace replay
