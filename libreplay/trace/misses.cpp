#include "trace/misses.hpp"

#include <algorithm>
#include <functional>

namespace replay {

void MissTally::Sums::add(const Miss& miss) {
  ++requests;
  tokens += miss.tokens;
  if (miss.place) ++places[*miss.place];
}

void MissTally::add(uint32_t prompt_tokens, uint32_t hit_tokens, std::optional<Miss> miss,
                    uint32_t conversation, bool is_first_turn) {
  hit_tokens = std::min(hit_tokens, prompt_tokens);
  ++requests_;
  prompt_tokens_ += prompt_tokens;
  hit_tokens_ += hit_tokens;
  const auto first = of_first_turns_.extract(conversation);
  if (!miss) return;
  if (first && first.mapped().reason == miss->reason) by_reason_[miss->reason].add(first.mapped());
  miss->tokens = std::min(miss->tokens, prompt_tokens - hit_tokens);
  if (is_first_turn &&
      (miss->reason == MissReason::system_changed || miss->reason == MissReason::tools_reordered)) {
    of_first_turns_[conversation] = *miss;
  } else {
    by_reason_[miss->reason].add(*miss);
  }
}

std::optional<Misses> MissTally::ranked() const {
  if (prompt_tokens_ == 0) return std::nullopt;
  const auto rate_with = [&](uint64_t more) {
    return static_cast<double>(hit_tokens_ + more) / static_cast<double>(prompt_tokens_);
  };
  Misses misses{.requests = requests_, .hit_rate = rate_with(0)};
  std::map<MissReason, Sums> by_reason = by_reason_;
  for (const auto& [conversation, miss] : of_first_turns_) by_reason[miss.reason].add(miss);
  for (const auto& [reason, sums] : by_reason) {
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
