#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cache/model_config.hpp"
#include "cache/options.hpp"
#include "command.hpp"

namespace replay {

/// The cache model as the command line gives it. A capacity in GB can be turned into tokens only
/// once all flags are known.
struct CacheArguments {
  std::vector<std::pair<std::string, std::string>> tiers;  // Names and capacities.
  std::optional<std::string> pin;
  bool inclusive = false;
  std::vector<Policy> policies;
  std::optional<uint64_t> kv_bytes_per_token;
  std::optional<fs::path> model_config;
  std::optional<uint32_t> kv_value_bytes;

  /// As given, or else from the model's config.json, which may be a pipe and so is read only once.
  [[nodiscard]] std::optional<KvBytes> kv_bytes() const;

  /// Throws an Error for what does not go together.
  [[nodiscard]] CacheOptions options(const std::optional<KvBytes>& token) const;
  /// The same where only one policy can be used.
  [[nodiscard]] CacheOptions options_with_one_policy() const;
};

/// All but --pin.
Flags cache_flags(CacheArguments& arguments, std::string tier_help, std::string policy_help);

}  // namespace replay
