#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "cache/prefix_cache.hpp"

namespace replay {

/// The stub's tokenizer: a token is a run of characters between spaces.
uint32_t count_words(std::string_view text);

/// For each whole page of words, a hash of the text up to its end.
std::vector<uint64_t> chain_pages(std::string_view text, uint32_t page_size,
                                  size_t most_pages = SIZE_MAX);

/// The cache model, fed with the text that a server really receives, in whole pages of words.
class TextCache {
 public:
  TextCache(const CacheOptions& options, uint32_t page_size)
      : cache_(options, page_size), page_size_(page_size) {}

  /// Returns how many of the prompt's first `tokens` were cached, and caches the rest of them.
  uint32_t serve(std::string_view prompt, uint32_t tokens = UINT32_MAX);

  [[nodiscard]] const PrefixCache& model() const { return cache_; }

 private:
  Block block_for(uint64_t chain);

  PrefixCache cache_;
  uint32_t page_size_;
  // Only resident pages have a number, so memory follows the capacity and not the traffic.
  boost::unordered_flat_map<uint64_t, Block> numbers_;
  std::vector<uint64_t> chains_;  // By block.
  std::vector<Block> free_numbers_;
};

}  // namespace replay
