#pragma once

#include <functional>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"

namespace replay {

/// The content is at fault, and nothing after this point can be read.
class Unreadable : public Error {
 public:
  using Error::Error;
};

/// The UTF-8 text in a file's bytes, whatever its name: undoes gzip or zstd, then UTF-16 that has a
/// byte-order mark, and drops the mark. It holds one piece at a time, however far the content
/// expands. Formats are told from the first piece. Throws Unreadable for damage, for other wide
/// encodings and for binary formats.
Pieces decoded_text(Pieces bytes);

}  // namespace replay
