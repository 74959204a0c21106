#include "cache_flags.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

constexpr uint64_t most_tokens = 1'000'000'000'000'000;

uint64_t capacity_tokens(std::string_view flag, std::string_view text,
                         std::optional<uint64_t> bytes_per_token) {
  try {
    if (!lower_case(trim(text)).ends_with('b')) return parse_count(text, 1, most_tokens);
    const uint64_t bytes = parse_bytes(text);
    if (!bytes_per_token) fail("a capacity in bytes needs --kv-bytes-per-token");
    if (bytes < *bytes_per_token) fail("{} does not hold one token", in_quotes(text));
    return bytes / *bytes_per_token;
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

CacheOptions CacheArguments::options() const {
  if (inclusive && tiers.empty()) fail("--inclusive is about tiers; give them with --tier");
  CacheOptions result{.inclusive = inclusive,
                      .policy = policies.empty() ? Policy::lru : policies.front()};
  for (const auto& [name, capacity] : tiers) {
    result.tiers.push_back({name, capacity_tokens("--tier", capacity, kv_bytes_per_token)});
  }
  if (pin) result.pin_tokens = capacity_tokens("--pin", *pin, kv_bytes_per_token);
  return result;
}

CacheOptions CacheArguments::options_with_one_policy() const {
  if (policies.size() > 1) fail("--policy: give one here; `replay analyze` compares several");
  return options();
}

Flags cache_flags(CacheArguments& arguments, std::string tier_help, std::string policy_help) {
  return {
      repeatable({"--tier", "NAME=CAPACITY", std::move(tier_help),
                  [&](std::string_view text) { add_tier(arguments, text); }}),
      toggle("--inclusive", "Every tier gets a copy of each block, as under write-through",
             arguments.inclusive),
      repeatable({"--policy", "NAME", std::move(policy_help),
                  [&](std::string_view text) { add_policies(arguments.policies, text); }}),
      option("--kv-bytes-per-token", "BYTES", "Lets capacities be given in GB: --tier gpu=80GB",
             arguments.kv_bytes_per_token, parse_bytes),
  };
}

}  // namespace replay
