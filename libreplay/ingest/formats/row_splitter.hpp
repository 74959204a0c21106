#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "ingest/formats/decode.hpp"

namespace replay {

/// Finds the rows in JSON text laid out as lines, as one array, or as pretty-printed objects.
/// In lines, a broken row leaves the next one readable; in the other layouts it may not.
class RowSplitter {
 public:
  using Visitor = std::function<void(std::string_view row, uint32_t line)>;

  explicit RowSplitter(Visitor visit) : visit_(std::move(visit)) {}

  /// Visits every row of `text`. Throws Unreadable when it loses its way, at `line()`.
  void split(const Pieces& text);
  /// The same for objects that may take any number of lines.
  void split_objects(const Pieces& text);
  /// Counts lines that were taken out of the text.
  void skip_lines(uint32_t count) { line_ += count; }
  [[nodiscard]] uint32_t line() const { return row_.empty() ? line_ : row_line_; }

 private:
  void split_lines(std::string_view piece);
  void split_at_braces(std::string_view piece);
  void finish();
  void between_objects(char c);
  void extend_row(std::string_view more);
  void end_row();
  /// Counts a line for LF, CRLF and a lone CR alike.
  void count_line_end(char c);

  Visitor visit_;
  std::string row_;
  uint32_t line_ = 1;
  uint32_t row_line_ = 1;
  size_t depth_ = 0;
  bool after_cr_ = false;
  bool in_array_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace replay
