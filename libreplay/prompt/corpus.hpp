#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace replay {

/// A user's text, reduced to the words and marks that are one token in every common tokenizer.
class Corpus {
 public:
  /// Throws an Error for a text that is too small, or of which too little is left.
  explicit Corpus(const fs::path& file);

  /// Appends `count` tokens from the place that `key` picks, to text that ends in a word and a
  /// space. It leaves a space at the end.
  void append(std::string& out, uint64_t key, uint32_t count) const;

  [[nodiscard]] const std::string& sha256() const { return sha256_; }
  [[nodiscard]] size_t size() const { return tokens_.size(); }
  /// Of the text's words, numbers and marks.
  [[nodiscard]] double share_kept() const {
    return static_cast<double>(size()) / static_cast<double>(seen_);
  }

 private:
  void take(char c);
  void end_word();

  std::vector<uint16_t> tokens_;  // The first is a word, and no two marks are neighbours.
  std::string sha256_;
  std::string word_;
  size_t seen_ = 0;
};

/// One of ,.;:!? which follow their word with no space, and are a token of their own.
constexpr bool is_mark(char c) {
  // Masks join the pairs that differ in one bit, which spares the stub's loops a branch.
  return (static_cast<int>((c | 2) == '.') + static_cast<int>((c | 1) == ';') +
          static_cast<int>(c == '!') + static_cast<int>(c == '?')) != 0;
}

}  // namespace replay
