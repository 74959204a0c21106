#include "ingest/logs/prompt_index.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"

namespace replay {

uint32_t whole_tokens(double count) {
  return static_cast<uint32_t>(std::clamp<double>(std::round(count), 1, limits::tokens));
}

void PromptIndex::add_unit(Entry& entry, uint64_t key, bool is_whole,
                           const auto& count_centitokens) {
  const PrefixTree::Path before = entry.units;
  entry.units = index_.extend(before, before.length == 0 ? key ^ scope_ : key);
  entry.hash = (entry.hash * 31) + key;
  if (is_whole) entry.whole_units = entry.units;
  if (entry.units.last < centitokens_.size()) return;
  const uint64_t sum = (before.length > 0 ? centitokens_[before.last] : 0) + count_centitokens();
  centitokens_.push_back(static_cast<uint32_t>(std::min<uint64_t>(sum, UINT32_MAX)));
}

PromptIndex::Entry PromptIndex::add_text(std::span<const TextPiece> pieces) {
  // What a chat template puts in front of the first message, and between two.
  constexpr uint64_t opening = 300;
  constexpr uint64_t between_messages = 500;
  constexpr size_t unit_bytes = 32;
  Entry entry;
  for (const TextPiece& piece : pieces) {
    const std::string_view text = piece.text;
    if (piece.opens_message) {
      add_unit(entry, ~hash_text(text), true,
               [&] { return &piece == pieces.data() ? opening : between_messages; });
      continue;
    }
    // Cuts count as equal if they are equally long, and the text on both sides is equal.
    if (piece.cut_before > 0)
      add_unit(entry, hash_numbers({hash_text(text), piece.cut_before}), true,
               [&] { return estimate_cut_centitokens(piece); });
    for (size_t from = 0; from < text.size(); from += unit_bytes) {
      const std::string_view unit = text.substr(from, unit_bytes);
      add_unit(entry, hash_text(unit), unit.size() == unit_bytes,
               [&] { return estimate_centitokens(text, from, from + unit.size()); });
    }
  }
  return entry;
}

PromptIndex::Entry PromptIndex::add_keys(std::span<const uint64_t> keys) {
  Entry entry;
  for (const uint64_t key : keys)
    add_unit(entry, hash_numbers({key}), true, [] { return uint64_t{100}; });
  return entry;
}

BlockPlacer::Known BlockPlacer::known_start(PrefixTree::Path units) const {
  const auto branches = index_->units().branches_of(units);
  for (size_t i = branches.size(); i-- > 0;) {
    const PrefixTree::Node first = branches[i].first;
    const uint32_t before = i > 0 ? branches[i - 1].second : 0;
    const PrefixTree::Node last = first + (branches[i].second - before - 1);
    const auto past = runs_.upper_bound(last);
    if (past == runs_.begin() || std::prev(past)->first < first) continue;
    const Run& run = std::prev(past)->second;
    const PrefixTree::Node end = std::min(run.last, last);
    const PrefixTree::Path known{end, before + (end - first) + 1};
    return {known, run.blocks, std::round(run.offset + (run.scale * index_->estimate(known))),
            run.owner, end == run.prompt_end};
  }
  return {};
}

void BlockPlacer::remember(PrefixTree::Path units, const Known& known, const PlacedPrompt& prompt,
                           double scale, uint32_t owner) {
  const double offset = known.tokens - (scale * index_->estimate(known.units));
  uint32_t before = 0;
  for (const auto& [first, length] : index_->units().branches_of(units)) {
    const uint32_t from = std::max(before, known.units.length);
    if (from < length)
      runs_[first + (from - before)] = {
          first + (length - before - 1), units.last, prompt.blocks, offset, scale, owner};
    before = length;
  }
}

void BlockPlacer::remember_text(PrefixTree::Path units, const Known& known,
                                const PlacedPrompt& prompt, uint32_t owner) {
  const double estimate = index_->estimate(units) - index_->estimate(known.units);
  const double left = std::max(prompt.tokens - known.tokens, 0.0);
  remember(units, known, prompt, estimate > 0 ? left / estimate : 1, owner);
}

PlacedPrompt BlockPlacer::place_text(PrefixTree::Path units, const Known& known,
                                     std::optional<uint32_t> tokens, uint32_t owner) {
  const double estimate = index_->estimate(units) - index_->estimate(known.units);
  PlacedPrompt prompt = place_after(known.blocks, whole_tokens(known.tokens),
                                    tokens.value_or(whole_tokens(known.tokens + estimate)));
  prompt.source = known.owner;
  remember_text(units, known, prompt, owner);
  return prompt;
}

PlacedPrompt BlockPlacer::place_keys(PrefixTree::Path units, uint32_t unit_tokens,
                                     uint32_t tokens) {
  const Known known = known_start(units);
  const PlacedPrompt prompt = place_after(known.blocks, whole_tokens(known.tokens), tokens);
  remember(units, known, prompt, unit_tokens, Row::none);
  return prompt;
}

PlacedPrompt BlockPlacer::place_after(PrefixTree::Path earlier, uint32_t shared, uint32_t tokens) {
  PlacedPrompt prompt{blocks_->start_of(earlier, std::min(shared, tokens) / block_size_), tokens};
  prompt.shared = prompt.blocks.length * block_size_;
  while (prompt.blocks.length < tokens / block_size_)
    prompt.blocks = blocks_->add_below(prompt.blocks);
  return prompt;
}

}  // namespace replay
