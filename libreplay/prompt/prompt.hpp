#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace replay {

class Corpus;

/// What a prompt's text is a function of.
struct PromptSpec {
  uint64_t seed = 0;
  uint32_t tokens = 0;
  uint32_t block_size = 0;
  std::span<const uint64_t> ids;
  uint64_t row = 0;  // Makes the tokens past the last id the row's own.
  const Corpus* corpus = nullptr;
};

/// Appends text of `spec.tokens` tokens that needs no escaping: random words or, with a corpus, a
/// few of those and then a run of its text. A block's text depends on the seed and its id alone,
/// and a partial block is the start of the whole one.
void append_prompt(std::string& out, const PromptSpec& spec);

/// The word list, most common first; `rank` wraps around.
std::string_view word(size_t rank);

}  // namespace replay
