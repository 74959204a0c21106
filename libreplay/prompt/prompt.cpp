#include "prompt/prompt.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/hash.hpp"
#include "base/random.hpp"
#include "prompt/corpus.hpp"

namespace replay {
namespace {

struct WeightedWord {
  std::string_view text;
  uint16_t weight;  // The weights add up to 65,536.
};

// NOLINTNEXTLINE(modernize-avoid-c-arrays): sized by its content
constexpr WeightedWord word_list[] = {
#include "prompt/words.inc"
};
constexpr auto word_count = static_cast<uint32_t>(std::size(word_list));

/// A word and the space after it, padded so that one fixed-size copy writes any word.
struct Slot {
  std::array<char, 15> text;
  uint8_t size;
};

struct Vocabulary {
  std::vector<Slot> slots;
  std::vector<uint16_t> by_weight;  // Turns 16 random bits into a slot.

  Vocabulary() {
    for (const auto& [text, weight] : word_list) {
      by_weight.insert(by_weight.end(), weight, static_cast<uint16_t>(slots.size()));
      Slot& slot = slots.emplace_back();
      slot.text.fill(' ');
      slot.size = static_cast<uint8_t>(text.copy(slot.text.data(), slot.text.size() - 1) + 1);
    }
  }
};

/// Appends the first `count` words of the endless text that `key` names.
void append_words(std::string& out, uint64_t key, uint32_t count) {
  static const Vocabulary vocabulary;
  // The opening words are drawn evenly, so that two texts part at once. The rest follow Zipf's law,
  // which gives as many bytes a token as real text has.
  // That is 4.2 bytes. Words drawn evenly throughout would cost the server half as much again to
  // tokenize, and mislead routers that count characters.
  constexpr uint32_t opening_words = 4;
  constexpr uint32_t batch_words = 256;
  std::array<char, batch_words * sizeof(Slot)> batch;  // NOLINT(*-member-init): written before read
  Random random(key);
  uint64_t bits = 0;
  for (uint32_t done = 0; done < count;) {
    char* end = batch.data();
    for (const uint32_t stop = std::min(count, done + batch_words); done < stop; ++done) {
      bits = done % 4 == 0 ? random.next() : bits >> 16U;
      const Slot& slot =
          vocabulary.slots[done < opening_words ? random.below(word_count)
                                                : vocabulary.by_weight[bits & 0xFFFFU]];
      std::memcpy(end, &slot, sizeof(Slot));
      end += slot.size;
    }
    out.append(batch.data(), end);
  }
}

void append_block(std::string& out, uint64_t key, uint32_t count, const Corpus* corpus) {
  const uint32_t random_words = corpus != nullptr ? std::min(count, 3U) : count;
  append_words(out, key, random_words);
  if (corpus != nullptr) corpus->append(out, key, count - random_words);
}

}  // namespace

void append_prompt(std::string& out, const PromptSpec& spec) {
  enum : uint8_t { shared_block, own_tail };
  if (spec.tokens == 0) return;
  uint32_t left = spec.tokens;
  for (const uint64_t id : spec.ids) {
    const uint32_t count = std::min(left, spec.block_size);
    append_block(out, hash_numbers({spec.seed, shared_block, id}), count, spec.corpus);
    left -= count;
  }
  append_block(out, hash_numbers({spec.seed, own_tail, spec.row}), left, spec.corpus);
  out.pop_back();  // A trailing space would be a token of its own.
}

std::string_view word(size_t rank) { return word_list[rank % word_count].text; }

}  // namespace replay
