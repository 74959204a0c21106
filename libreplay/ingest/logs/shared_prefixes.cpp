#include "ingest/logs/shared_prefixes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/limits.hpp"

namespace replay {

void SharedPrefixes::begin_prompt() {
  path_ = whole_ = known_ = {};
  new_tokens_.clear();
}

void SharedPrefixes::add_unit(uint64_t key, bool is_whole, const auto& count_tokens) {
  path_ = index_.extend(path_, key);
  if (is_whole) whole_ = path_;
  if (path_.last < unit_ends_.size()) {
    known_ = path_;
  } else {
    new_tokens_.push_back(count_tokens());
  }
}

SharedPrefixes::Prompt SharedPrefixes::end_prompt(std::optional<uint32_t> tokens, bool stretches) {
  const auto whole_tokens = [](double count) {
    return static_cast<uint32_t>(std::min(count + 0.5, limits::tokens + 1.0));
  };
  const uint32_t known = known_.length > 0 ? unit_ends_[known_.last] : 0;
  const double estimate = std::accumulate(new_tokens_.begin(), new_tokens_.end(), 0.0);
  const uint32_t length = tokens.value_or(std::max(whole_tokens(known + estimate), 1U));
  const double scale =
      stretches && estimate > 0 ? (length - std::min(known, length)) / estimate : 1;
  const auto first_new = static_cast<PrefixTree::Node>(unit_ends_.size());
  double end = known;
  for (const double count : new_tokens_) {
    end += count * scale;
    unit_ends_.push_back(whole_tokens(end));
  }

  PrefixTree::Path earlier;
  if (known_.length > 0)
    earlier =
        std::prev(std::ranges::upper_bound(owners_, known_.last, {}, &Owner::first_unit))->blocks;
  Prompt prompt =
      length > limits::tokens ? Prompt{.tokens = length} : add_after(earlier, known, length);
  prompt.units = whole_;
  if (!new_tokens_.empty()) owners_.push_back({first_new, prompt.blocks});
  return prompt;
}

SharedPrefixes::Prompt SharedPrefixes::add_text(std::span<const TextPiece> pieces,
                                                std::optional<uint32_t> tokens) {
  constexpr size_t unit_bytes = 32;
  begin_prompt();
  for (const TextPiece& piece : pieces) {
    const std::string_view text = piece.text;
    if (piece.opens_message) {
      add_unit(~hash_text(text), true, [&] {
        return &piece == pieces.data() ? tokens_between_messages - 2 : tokens_between_messages;
      });
      continue;
    }
    for (size_t from = 0; from < text.size(); from += unit_bytes) {
      const std::string_view unit = text.substr(from, unit_bytes);
      add_unit(hash_text(unit), unit.size() == unit_bytes,
               [&] { return estimate_tokens(text, from, from + unit.size()); });
    }
  }
  return end_prompt(tokens, true);
}

SharedPrefixes::Prompt SharedPrefixes::add_keys(std::span<const uint64_t> keys,
                                                uint32_t unit_tokens, uint32_t tokens) {
  begin_prompt();
  uint32_t left = tokens;
  for (const uint64_t key : keys) {
    const uint32_t size = std::min(left, unit_tokens);
    add_unit(hash_numbers({key, size}), size == unit_tokens, [&] { return size; });
    left -= size;
  }
  return end_prompt(tokens, false);
}

SharedPrefixes::Prompt SharedPrefixes::add_after(PrefixTree::Path earlier, uint32_t shared,
                                                 uint32_t tokens) {
  Prompt prompt{.blocks = blocks_.start_of(earlier, std::min(shared, tokens) / block_size_),
                .tokens = tokens};
  while (prompt.blocks.length < tokens / block_size_)
    prompt.blocks = blocks_.add_below(prompt.blocks);
  return prompt;
}

}  // namespace replay
