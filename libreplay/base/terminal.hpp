#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// Whether the descriptor is a terminal that understands escape codes.
bool is_terminal(int descriptor);
size_t terminal_width(int descriptor);

enum class Colour : uint8_t { bold, dim, red, green, yellow };

struct Palette {
  bool enabled = false;

  /// Colour on a terminal, unless NO_COLOR is set.
  static Palette of(int descriptor);
  [[nodiscard]] std::string paint(std::string_view text, Colour colour) const;
};

using Table = std::vector<std::vector<std::string>>;

/// Indented, aligned lines. The first `text_columns` columns go left, and the rest, numbers, right.
std::string format_table(const Table& rows, size_t text_columns);

/// A paragraph as indented lines of up to 100 columns.
std::string wrapped(std::string_view text);

/// A bar that fills this share of `width` columns.
std::string bar(double share, size_t width);

}  // namespace replay
