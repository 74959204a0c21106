#include "model_flags.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "flags.hpp"

namespace replay {

Flag like_flag(std::string help) { return {"--like", "RUN|FILE", std::move(help), as_text}; }

Flags deployment_flags() {
  serving::Deployment unused;
  Flags flags;
  for (const serving::Setting& setting : settings_of(unused)) {
    if (setting.key != "cpu_tokens")
      flags.push_back({setting.flag(), setting.value, std::string(setting.help), as_text});
  }
  return flags;
}

Flags deployment_flags_beside_stub() {
  Flags flags = deployment_flags();
  std::erase_if(flags, [](const Flag& flag) {
    return flag.name == "--max-running" || flag.name == "--page-size";
  });
  return flags;
}

Flags host_tier_flags(CacheArguments& cache) {
  Flags flags = cache_flags(cache, "A worker's cache in host memory, in tokens: cpu=2M", "");
  std::erase_if(flags, [](const Flag& flag) {
    return flag.name == "--inclusive" || flag.name == "--policy";
  });
  return flags;
}

ModelOptions model_options(const std::vector<Given>& given, const CacheArguments& cache) {
  ModelOptions options;
  serving::Deployment unused;
  const serving::Settings settings = settings_of(unused);
  for (const auto& [name, value, repeat] : given) {
    if (name == "--like") options.like = value;
    const auto setting = std::ranges::find(settings, name, &serving::Setting::flag);
    if (setting != settings.end())
      options.overrides[std::string(setting->key)] = value.value_or("");
  }
  CacheArguments tiers = cache;
  if (std::erase(tiers.tiers, std::pair<std::string, std::string>("cpu", "0")) > 0)
    options.overrides["cpu_tokens"] = "0";
  const CacheOptions wanted = tiers.options_with_one_policy();
  if (wanted.policy != Policy::lru)
    fail("--policy: a simulated engine evicts by its own rule; leave it out");
  for (const auto& [name, capacity] : wanted.tiers) {
    if (name != "gpu" && name != "cpu") {
      fail("--tier: {} is not simulated; a worker has its pool, gpu, and a host tier, cpu",
           in_quotes(name));
    }
    const char* key = name == "gpu" ? "kv_tokens" : "cpu_tokens";
    if (!options.overrides.emplace(key, std::to_string(capacity)).second)
      fail("--tier gpu= and --kv-tokens both give the pool; leave one out");
  }
  return options;
}

const Given* find_model_flag(const std::vector<Given>& given) {
  const Flags flags = deployment_flags_beside_stub() + Flags{like_flag("")};
  const auto found = std::ranges::find_first_of(given, flags, {}, &Given::name, &Flag::name);
  return found != given.end() ? &*found : nullptr;
}

}  // namespace replay
