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
  BadRow(std::string_view in_field, std::string_view what) : field(in_field), message(what) {}

  std::string field;
  std::string message;
};

/// The counts of tokens that a row logged. 0: not logged.
struct LoggedUsage {
  uint32_t input = 0;   // The whole prompt, cached or not.
  uint32_t output = 0;  // Of all choices together.
  std::optional<uint32_t> cached;
  uint32_t written = 0;  // To the cache, after the cached tokens.
};

/// Reads the fields of a log's rows as numbers, times and outcomes. A value of the wrong form
/// throws a BadRow.
class MappedRow {
 public:
  MappedRow(LogRow& row, const ConvertOptions& options) : row_(row), options_(options) {}

  void use_layout(const LogLayout& layout);

  [[nodiscard]] LogValue at(LogField field);
  [[nodiscard]] std::optional<uint32_t> count(LogField field);
  /// A string or a number, as text.
  [[nodiscard]] std::string label(LogField field);
  /// Counted from the first time that was read in the log.
  [[nodiscard]] std::optional<Nanos> time(LogField field);
  /// 0 if the row has none. Call it after `time` for the timestamp.
  [[nodiscard]] Nanos duration();
  /// In a transcript, the model that was named last.
  [[nodiscard]] std::string model();
  /// The wait of a trace's turn.
  [[nodiscard]] Nanos delay();
  /// Nothing if the row counts 0 tokens in or out, as a call that failed does.
  [[nodiscard]] std::optional<LoggedUsage> usage();
  /// Whether the call went to one of Anthropic's models, or through its API.
  [[nodiscard]] bool is_anthropics();
  [[nodiscard]] uint32_t choices();
  /// Judges the row by its status, its operation and its model.
  [[nodiscard]] std::optional<Skip> reason_to_skip();

  /// The path that gave the field's last value, or else its first.
  [[nodiscard]] std::string_view path_of(LogField field) const;
  /// A field of --map that no row has had a value for.
  [[nodiscard]] std::optional<LogField> unmatched_field() const;
  [[nodiscard]] const LogLayout& layout() const { return *layout_; }
  /// Whether `run` could read the rows, and --map leaves their meaning as it is.
  [[nodiscard]] bool is_trace() const { return is_trace_; }

 private:
  [[nodiscard]] std::optional<double> number_of(const LogValue& value, bool is_count) const;
  [[nodiscard]] uint32_t count_in(const LogValue& value, std::string_view path) const;
  [[nodiscard]] std::optional<uint32_t> count_beside_input(
      std::initializer_list<std::string_view> names);
  [[nodiscard]] std::optional<Timestamp> stamp_of(const LogValue& value,
                                                  std::string_view path) const;
  Nanos unit_for(const Timestamp& stamp, LogField field);
  LogValue last_input_event();
  bool has_failed();
  /// Whether the row's usage counts cached tokens apart, as Anthropic's does.
  bool has_anthropics_usage();

  LogRow& row_;
  const ConvertOptions& options_;
  const LogLayout* layout_ = nullptr;
  FieldMap map_;
  bool is_trace_ = false;
  /// Into each field's paths.
  std::array<std::optional<size_t>, enum_names<LogField>.size()> matches_;
  std::string model_;
  RowClock clock_;
  Nanos start_unit_{};              // Of the row's timestamp.
  bool counts_from_start_ = false;  // The file's times are in its layout's unit, and no Unix times.
};

}  // namespace replay
