#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "ingest/rows/decode.hpp"
#include "ingest/rows/table.hpp"
#include "trace/findings.hpp"

namespace replay {

/// Cuts the text of a trace or a log into rows, whatever they mean: JSON objects, or the rows of a
/// table. It throws Unreadable where it cannot go on, and so may the functions that visit the rows.
class RowReader {
 public:
  using VisitJson = std::function<void(std::string_view row)>;

  /// Decodes `bytes` and lets `read` take their rows. Returns the fault that ended the reading
  /// early, with its line: text that is unreadable, or more than memory holds.
  static std::optional<Fault> open(Pieces bytes, const std::function<void(RowReader&)>& read);

  // What the start of the text shows.

  [[nodiscard]] bool holds_weka_traces() const;
  /// Nothing if the text is no table. `known` has the column keys that the caller looks for.
  [[nodiscard]] std::optional<Heading> heading(const std::vector<std::string>& known) const {
    return find_heading(start_, known);
  }

  // One of these reads the whole text.

  /// JSON laid out as lines, as one array, or as pretty-printed objects. In lines, a broken row
  /// leaves the next one readable; in the other layouts it may not.
  void for_each_json_row(const VisitJson& visit);
  /// JSON objects that may take any number of lines, in the text that `filter` makes of ours.
  void for_each_json_object(const std::function<Pieces(Pieces)>& filter, const VisitJson& visit);
  /// The rows below `heading`. The lines above it get a notice.
  void for_each_table_row(const Heading& heading, Findings& findings,
                          const std::function<void(const Cells&)>& visit);

  /// Where the current row begins, from 1.
  [[nodiscard]] uint32_t line() const { return line_; }
  /// Counts the lines that a filter has taken out of the current row.
  void skip_lines(uint32_t count) { lines_in_row_ += count; }

 private:
  RowReader() = default;

  void split_json(const Pieces& text, bool may_be_lines, const VisitJson& visit);
  void split_lines(std::string_view piece, const VisitJson& visit);
  void split_at_braces(std::string_view piece, const VisitJson& visit);
  void between_objects(char c);
  void extend_row(std::string_view more);
  void end_row(const VisitJson& visit);
  /// Counts a line for LF, CRLF and a lone CR alike.
  void count_line_end(char c);

  Pieces text_;
  std::string_view start_;  // The first piece of `text_`.
  uint32_t line_ = 1;

  // Of JSON text.
  std::string row_;
  uint32_t lines_in_row_ = 0;
  size_t depth_ = 0;
  bool after_cr_ = false;
  bool in_array_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

/// What to do about a row that is not valid JSON.
std::string_view remedy_for_broken_row(std::string_view text);

/// Steps through the strings and brackets of JSON text that may be broken or cut short.
class JsonSkimmer {
 public:
  explicit JsonSkimmer(std::string_view text) : rest_(text) {}

  /// A bracket, or a string with its quotes. Empty at the end.
  std::string_view next();
  /// The objects that are open.
  [[nodiscard]] int depth() const { return depth_; }
  /// Whether the string that `next` gave is a key.
  [[nodiscard]] bool is_before_colon() const;

 private:
  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace replay
