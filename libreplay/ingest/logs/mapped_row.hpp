#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ingest/logs/conversion.hpp"
#include "ingest/logs/layouts.hpp"
#include "ingest/rows/values.hpp"

namespace replay {

/// What is wrong with one row. It never holds a value of the log.
struct BadRow {
  std::string field;
  std::string message;
};

/// Reads the fields of a log's rows as numbers, times and outcomes. A value of the wrong form
/// throws a BadRow.
class MappedRow {
 public:
  MappedRow(LogRow& row, const ConvertOptions& options) : row_(row), options_(options) {}

  void use_layout(const LogLayout& layout);

  [[nodiscard]] LogValue at(LogField field);
  [[nodiscard]] std::optional<uint32_t> count(LogField field);
  /// Counted from the first time that was read in the log.
  [[nodiscard]] std::optional<Nanos> time(LogField field);
  /// A string or a number, as text.
  [[nodiscard]] std::string label(LogField field);
  /// Judges the row by its status, its operation and its model.
  [[nodiscard]] std::optional<Skip> reason_to_skip();

  /// The path that gave the field's last value, or else its first.
  [[nodiscard]] std::string path_of(LogField field) const;
  /// A field of --map that no row has had a value for.
  [[nodiscard]] std::optional<LogField> unmatched_field() const;
  [[nodiscard]] const LogLayout& layout() const { return *layout_; }

 private:
  [[nodiscard]] uint32_t count_in(const LogValue& value, std::string_view path) const;
  [[nodiscard]] std::optional<Timestamp> stamp_of(const LogValue& value,
                                                  const std::string& path) const;
  [[nodiscard]] Nanos unit_for(const Timestamp& first, const std::string& path) const;
  LogValue last_input_event();
  bool has_failed();

  LogRow& row_;
  const ConvertOptions& options_;
  const LogLayout* layout_ = nullptr;
  FieldMap map_;
  std::array<std::optional<size_t>, enum_names<LogField>.size()>
      matches_;  // Into the field's paths.
  RowClock clock_;
  Nanos time_unit_{};
};

}  // namespace replay
