#include "trace/misses.hpp"

#include <algorithm>
#include <functional>

namespace replay {

void MissTally::add(uint32_t prompt_tokens, uint32_t hit_tokens, const std::optional<Miss>& miss) {
  hit_tokens = std::min(hit_tokens, prompt_tokens);
  ++requests_;
  prompt_tokens_ += prompt_tokens;
  hit_tokens_ += hit_tokens;
  if (!miss) return;
  Sums& sums = by_reason_[miss->reason];
  ++sums.requests;
  sums.tokens += std::min(miss->tokens, prompt_tokens - hit_tokens);
  if (miss->place) ++sums.places[*miss->place];
}

std::optional<Misses> MissTally::ranked() const {
  if (prompt_tokens_ == 0) return std::nullopt;
  const auto rate_with = [&](uint64_t more) {
    return static_cast<double>(hit_tokens_ + more) / static_cast<double>(prompt_tokens_);
  };
  Misses misses{.requests = requests_, .hit_rate = rate_with(0)};
  for (const auto& [reason, sums] : by_reason_) {
    const auto usual =
        std::ranges::max_element(sums.places, {}, [](const auto& entry) { return entry.second; });
    misses.groups.push_back(
        {reason, sums.requests, sums.tokens,
         usual != sums.places.end() ? std::optional(usual->first) : std::nullopt,
         rate_with(sums.tokens)});
  }
  std::ranges::stable_sort(misses.groups, std::greater(), &MissGroup::tokens);
  return misses;
}

}  // namespace replay
