#include "stub/text_cache.hpp"

#include <algorithm>
#include <limits>

#include "base/hash.hpp"
#include "prompt/corpus.hpp"

namespace replay {
namespace {

/// 1 if a word, or a mark such as a comma, ends just before `at`, which is from 1 to the text's
/// size - 1. It has no branch, so loops over it vectorize.
uint32_t ends_word(std::string_view text, size_t at) {
  const auto is_space = [&](size_t i) { return static_cast<unsigned char>(text[i]) <= ' '; };
  return static_cast<uint32_t>(!is_space(at - 1)) &
         (static_cast<uint32_t>(is_space(at)) | static_cast<uint32_t>(is_mark(text[at])));
}

bool ends_in_word(std::string_view text) {
  return !text.empty() && static_cast<unsigned char>(text.back()) > ' ';
}

/// The length of the first `words` words, or 0 if there are fewer.
size_t length_of_words(std::string_view text, uint32_t words) {
  for (size_t at = 1; at < text.size(); ++at) {
    words -= ends_word(text, at);
    if (words == 0) return at;
  }
  return words == 1 && ends_in_word(text) ? text.size() : 0;
}

}  // namespace

uint32_t count_words(std::string_view text) {
  uint32_t count = ends_in_word(text) ? 1 : 0;
  for (size_t at = 1; at < text.size(); ++at) count += ends_word(text, at);
  return count;
}

std::vector<uint64_t> chain_pages(std::string_view text, uint32_t page_size, size_t most_pages) {
  std::vector<uint64_t> chains;
  while (const size_t length = length_of_words(text, page_size)) {
    if (chains.size() == most_pages) break;
    chains.push_back(
        hash_numbers({chains.empty() ? 0 : chains.back(), hash_text(text.substr(0, length))}));
    text.remove_prefix(length);
  }
  return chains;
}

uint32_t TextCache::serve(std::string_view prompt, uint32_t tokens) {
  const std::vector<uint64_t> chains = chain_pages(prompt, page_size_, tokens / page_size_);
  std::vector<Block> blocks(chains.size());
  std::ranges::transform(chains, blocks.begin(), [&](uint64_t chain) { return block_for(chain); });
  const uint32_t hit = cache_.serve(blocks, std::numeric_limits<uint32_t>::max());
  for (const Block block : cache_.dropped()) {
    numbers_.erase(chains_[block]);
    free_numbers_.push_back(block);
  }
  return hit;
}

Block TextCache::block_for(uint64_t chain) {
  const auto [entry, is_new] = numbers_.try_emplace(chain, static_cast<Block>(chains_.size()));
  if (!is_new) return entry->second;
  if (free_numbers_.empty()) {
    chains_.push_back(chain);
  } else {
    entry->second = free_numbers_.back();
    free_numbers_.pop_back();
    chains_[entry->second] = chain;
  }
  return entry->second;
}

}  // namespace replay
