#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/json_reader.hpp"
#include "ingest/formats/options.hpp"
#include "ingest/rows/values.hpp"
#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Throws Unreadable if another format was asked for.
void require_format(const ReadOptions& options, std::string_view name);

/// The first few fields that a reader does not know, for one notice.
class UnknownFields {
 public:
  void add(std::string_view name);
  void report(Findings& findings) const;

 private:
  std::set<std::string> names_;
};

/// Collects the rows of any format. A row's values are checked as they are given, under the name
/// that the format has for them; a row with a fault is reported and left out.
class TraceBuilder {
 public:
  TraceBuilder(ReadOptions options, Findings& findings);

  void expect_times_as(TimeFormat format) { time_format_ = format; }

  /// Throws Unreadable, or std::bad_alloc, if there is no room for another.
  Row& begin_row(uint32_t line);
  /// Returns whether the row was kept.
  bool end_row();
  /// The row as JSON, so that a fault can name the fields that it has.
  void set_object(Json object) { object_ = object; }

  // Faults of one field with the same `rule` are listed once, so a row's own values go in `found`,
  // with which the message begins.
  void fault(std::string_view field, std::string_view rule);
  void fault(std::string_view field, std::string_view found, std::string_view rule);
  void missing(std::string_view field, std::string_view remedy);

  /// Returns whether the row is the session's first.
  bool join_session(const std::string& name);
  /// Only a later turn may lack a time.
  void read_time(std::string_view field, Json value, bool is_later_turn = false);
  void read_delay(Json value);
  void read_input(std::string_view field, Json value);
  void read_output(std::string_view field, Json value);
  void read_ids(Json value);
  void read_kind(std::string_view field, Json value);
  void set_content(Content content);
  void ignore(std::string_view field) { unknown_fields_.add(field); }

  /// In the file's order, with times counted from the earliest.
  Trace finish();

  [[nodiscard]] const ReadOptions& options() const { return options_; }
  [[nodiscard]] Trace& trace() { return trace_; }
  [[nodiscard]] Findings& findings() { return findings_; }

 private:
  [[nodiscard]] Nanos time_unit() const {
    return options_.time_unit.value_or(unit_of(time_format_));
  }
  void add_fault(std::string_view field, std::string message, std::string_view rule);
  std::optional<uint32_t> read_length(std::string_view field, Json value, bool may_be_zero);
  void rebase();
  void add_notices();

  ReadOptions options_;
  Findings& findings_;
  uint64_t memory_limit_;
  Trace trace_{.kinds = {}};
  Row row_;
  Json object_;
  size_t faults_before_ = 0;
  size_t text_bytes_ = 0;
  bool shares_line_ = false;  // As in an array on one line, where the line alone says little.
  uint32_t rows_seen_ = 0;
  TimeFormat time_format_ = TimeFormat::milliseconds;
  RowClock clock_;
  std::map<std::string, uint32_t> kinds_;
  std::map<std::string, uint32_t> sessions_;
  UnknownFields unknown_fields_;
  size_t empty_outputs_ = 0;
};

/// With no tokenizer, by the four bytes that a token of English has.
uint32_t guess_tokens(const Content& content);
/// Adds the fields of a JSON object. Each replaces an earlier one of its name.
void add_fields(Json object, std::vector<ExtraField>& fields);

}  // namespace replay
