#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>

#include "ingest/logs/prompt_text.hpp"
#include "trace/prefix_index.hpp"
#include "trace/trace.hpp"

// Finds what the prompts of a log share, with no tokenizer and without keeping their text. A log is
// read into a PromptIndex in any order. A BlockPlacer then takes its prompts in order of time.

namespace replay {

/// Keeps prompts as paths in a tree of units: some bytes of text, a block of token ids, or a block
/// that the log has hashed. Memory grows by 8 bytes for each new unit.
class PromptIndex {
 public:
  struct Entry {
    PrefixTree::Path units;
    PrefixTree::Path
        whole_units;    // Without a last, partial unit, which a longer prompt would fill.
    uint64_t hash = 0;  // Of all its units.
  };

  /// Prompts that are added from now on share nothing with those of any other scope.
  void set_scope(uint64_t scope) { scope_ = scope; }

  Entry add_text(std::span<const TextPiece> pieces);
  /// Each key counts as one token in `estimate`.
  Entry add_keys(std::span<const uint64_t> keys);

  /// The tokens from the start of a prompt to the end of `units`.
  [[nodiscard]] double estimate(PrefixTree::Path units) const {
    return units.length > 0 ? centitokens_[units.last] / 100.0 : 0;
  }
  [[nodiscard]] const PrefixTree& units() const { return units_; }

 private:
  void add_unit(Entry& entry, uint64_t key, bool is_whole, const auto& count_centitokens);

  uint64_t scope_ = 0;
  PrefixTree units_;
  // Deques, since a growing vector briefly takes three times its size.
  BasicPrefixIndex<std::deque<uint32_t>> index_{units_};
  std::deque<uint32_t> centitokens_;  // By unit: the estimate up to its end.
};

struct PlacedPrompt {
  PrefixTree::Path blocks;  // Its whole blocks.
  uint32_t tokens = 0;
  uint32_t shared = 0;          // The tokens in blocks that an earlier prompt had.
  uint32_t source = Row::none;  // The first prompt that had their text.
};

/// Gives prompts their blocks, which are numbered in order of first use. A unit gets its place in
/// tokens from the first prompt that has it, and keeps it. So prompts that begin alike have the
/// same blocks, though their lengths come from the log's usage.
class BlockPlacer {
 public:
  /// The start of a prompt that earlier prompts had.
  struct Known {
    PrefixTree::Path units, blocks;
    double tokens = 0;
    uint32_t owner = Row::none;    // The first prompt that had all of it.
    bool is_whole_prompt = false;  // So `tokens` is that prompt's length, and no estimate.
  };

  BlockPlacer(const PromptIndex& index, PrefixTree& blocks, uint32_t block_size)
      : index_(&index), blocks_(&blocks), block_size_(block_size) {}

  [[nodiscard]] Known known_start(PrefixTree::Path units) const;
  /// The new units take up the `tokens` that the known ones leave, or else their estimate. `owner`
  /// is the caller's number for the prompt.
  PlacedPrompt place_text(PrefixTree::Path units, const Known& known,
                          std::optional<uint32_t> tokens, uint32_t owner);
  PlacedPrompt place_keys(PrefixTree::Path units, uint32_t unit_tokens, uint32_t tokens);
  /// A prompt that is known only to begin with `shared` tokens of an `earlier` one.
  PlacedPrompt place_after(PrefixTree::Path earlier, uint32_t shared, uint32_t tokens);
  /// For a prompt that has its blocks already, from another placer.
  void remember_text(PrefixTree::Path units, const Known& known, const PlacedPrompt& prompt,
                     uint32_t owner);

 private:
  /// Units with consecutive numbers that one prompt was the first to have.
  struct Run {
    PrefixTree::Node last = 0;
    PrefixTree::Node prompt_end = 0;
    PrefixTree::Path blocks;  // Of that prompt.
    double offset = 0;        // A unit ends at token `offset + scale * estimate`.
    double scale = 1;
    uint32_t owner = 0;
  };

  void remember(PrefixTree::Path units, const Known& known, const PlacedPrompt& prompt,
                double scale, uint32_t owner);

  const PromptIndex* index_;
  PrefixTree* blocks_;
  uint32_t block_size_;
  std::map<PrefixTree::Node, Run> runs_;  // By their first unit.
};

/// A count of tokens, from 1 up to the limit.
uint32_t whole_tokens(double count);

}  // namespace replay
