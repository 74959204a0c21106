#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_reader.hpp"
#include "ingest/rows/table.hpp"

namespace replay {

/// A value of a log: parsed JSON, or a table's cell.
struct LogValue {
  Json json;
  std::string_view cell;

  /// Logs write "{}" or "" for what they did not keep.
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] std::string_view text() const { return json ? json.text() : cell; }
};

/// One row of a log, whose values are found by paths such as "usage.prompt_tokens" or "choices.0".
/// A path also goes through names that have dots, and into JSON that is stored as a string.
class LogRow {
 public:
  using Field = std::pair<std::string_view, LogValue>;

  // Each of these replaces the row before, and keeps views of its arguments.
  void read_object(Json object);
  void read_cells(const Heading& heading, const Cells& cells);
  /// A span of OpenTelemetry or Jaeger, with its attributes beside its own fields.
  void read_span(Json span);

  void add_field(std::string_view name, LogValue value) { fields_.emplace_back(name, value); }
  /// Makes "Session ID" and the like also go by their names in a trace.
  void add_canonical_names();

  [[nodiscard]] LogValue at(std::string_view path);
  /// The object or list that a value is, or holds as text.
  [[nodiscard]] Json structure_of(const LogValue& value);
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }
  /// Between the cells, if the row is a table's.
  [[nodiscard]] std::optional<char> separator() const { return separator_; }

  /// The names of its fields, for a message. One that might be data is only counted.
  [[nodiscard]] std::string describe_fields() const;

 private:
  void clear();
  LogValue below(std::string_view name, const LogValue& value, std::string_view path);

  std::vector<Field> fields_;
  std::optional<char> separator_;
  bool may_show_names_ = true;
  std::deque<std::string> kept_;  // Canonical names, and structured attributes as plain JSON.
  std::deque<JsonParser> parsers_;
  std::vector<std::pair<const char*, Json>> parsed_;  // By the start of the text.
};

}  // namespace replay
