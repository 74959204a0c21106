#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace replay {

/// One character, as JSON, HTML or a URL spells it.
struct Escape {
  char32_t code = 0;
  size_t length = 0;     // Of its spelling.
  bool is_byte = false;  // As in a URL, where it may be a part of a character.
};

/// The escape with which `text` begins, if it begins with one.
std::optional<Escape> leading_escape(std::string_view text);

}  // namespace replay
