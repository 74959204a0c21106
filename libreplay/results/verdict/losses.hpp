#pragma once

#include <cstdint>
#include <string>

#include "schedule/selection.hpp"

namespace replay {

/// Rows that did not succeed, or will not, with the tokens that they asked for.
struct Losses {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;

  void add(uint32_t input_length, uint32_t output_length) {
    ++rows;
    input_tokens += input_length;
    output_tokens += output_length;
  }

  /// The largest of their three shares of `selected`.
  [[nodiscard]] double share_of(const Selection& selected) const;
  /// "8% of the rows, 3% of the prompt tokens and 95% of the output tokens".
  [[nodiscard]] std::string describe(const Selection& selected) const;
};

}  // namespace replay
