#include "cache_flags.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "flags.hpp"

namespace replay {
namespace {

constexpr uint64_t most_tokens = 1'000'000'000'000'000;

uint64_t capacity_tokens(std::string_view flag, std::string_view text,
                         const std::optional<KvBytes>& token) {
  try {
    if (!lower_case(trim(text)).ends_with('b')) return parse_count(text, 1, most_tokens);
    const uint64_t bytes = parse_bytes(text);
    if (!token)
      fail(
          "a capacity in bytes needs --kv-bytes-per-token, or the model's config.json as "
          "--model-config");
    if (bytes < token->per_token) fail("{} does not hold one token", in_quotes(text));
    return bytes / token->per_token;
  } catch (const Error& error) {
    fail("{}: {}", flag, error.what());
  }
}

void add_tier(CacheArguments& arguments, std::string_view text) {
  const auto parts = split(text, '=');
  const std::string name(trim(parts.front()));
  if (parts.size() != 2 || name.empty() || printable(name, 40) != name) {
    fail("{} is not NAME=CAPACITY; write it as gpu=3M", in_quotes(text));
  }
  if (name == pin_tier_name) fail("the name pin is for the tier of --pin; choose another");
  if (std::ranges::any_of(arguments.tiers, [&](const auto& tier) { return tier.first == name; })) {
    fail("{} is given twice; name each tier once", in_quotes(name));
  }
  arguments.tiers.emplace_back(name, parts.back());
}

void add_policies(std::vector<Policy>& policies, std::string_view text) {
  for (const std::string_view name : split(text, ',')) {
    const auto* known = std::ranges::find(policy_names, lower_case(trim(name)));
    if (known == policy_names.end())
      fail("{} is not a policy; use lru, slru or lfu", in_quotes(name));
    const auto policy = static_cast<Policy>(known - policy_names.begin());
    if (std::ranges::count(policies, policy) == 0) policies.push_back(policy);
  }
}

}  // namespace

std::optional<KvBytes> CacheArguments::kv_bytes() const {
  if (kv_bytes_per_token && model_config)
    fail("--kv-bytes-per-token and --model-config both give the bytes of a token; leave one out");
  if (model_config) return read_kv_bytes(*model_config, kv_value_bytes);
  if (kv_value_bytes) fail("--kv-dtype applies to the model of --model-config; give that too");
  return kv_bytes_per_token ? std::optional(KvBytes{*kv_bytes_per_token}) : std::nullopt;
}

CacheOptions CacheArguments::options(const std::optional<KvBytes>& token) const {
  if (inclusive && tiers.empty()) fail("--inclusive is about tiers; give them with --tier");
  CacheOptions result{.inclusive = inclusive,
                      .policy = policies.empty() ? Policy::lru : policies.front()};
  for (const auto& [name, capacity] : tiers) {
    result.tiers.push_back({name, capacity_tokens("--tier", capacity, token)});
  }
  if (pin) result.pin_tokens = capacity_tokens("--pin", *pin, token);
  return result;
}

CacheOptions CacheArguments::options_with_one_policy() const {
  if (policies.size() > 1) fail("--policy: give one here; `replay analyze` compares several");
  return options(kv_bytes());
}

Flags cache_flags(CacheArguments& arguments, std::string tier_help, std::string policy_help) {
  return {
      repeatable({"--tier", "NAME=CAPACITY", std::move(tier_help),
                  [&](std::string_view text) { add_tier(arguments, text); }}),
      toggle("--inclusive",
             "Give every cache tier a copy of each block, as a write-through cache does",
             arguments.inclusive),
      repeatable({"--policy", "NAME", std::move(policy_help),
                  [&](std::string_view text) { add_policies(arguments.policies, text); }}),
      option("--kv-bytes-per-token", "BYTES",
             "The KV cache that one token takes, such as 144KiB, so that sizes can be in GB",
             arguments.kv_bytes_per_token, parse_bytes),
      option("--model-config", "FILE",
             "The model's config.json, from which the KV cache that one token takes is worked out",
             arguments.model_config, as_text),
      option("--kv-dtype", "TYPE",
             "With --model-config: the type of the KV cache, such as fp8 (default: the model's)",
             arguments.kv_value_bytes, bytes_of_dtype),
  };
}

}  // namespace replay
