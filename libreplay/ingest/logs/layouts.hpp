#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/units.hpp"
#include "ingest/logs/log_row.hpp"

namespace replay {

/// What a conversion looks for in each row of a log.
enum class LogField : uint8_t {
  timestamp,
  end_time,
  duration,  // In the unit of the timestamp.
  input_length,
  output_length,
  cached_tokens,
  cache_write_tokens,
  choices,  // Their number, or their list.
  max_tokens,
  prompt,  // A text, messages or token ids.
  system,
  tools,
  response,
  hash_ids,
  block_size,
  prefix_length,  // The tokens that it shares with the request before it in its session.
  session_id,
  response_id,
  previous_response_id,
  trace_id,
  span_id,
  parent_span_id,
  kind,
  model,
  provider,
  server,
  speaker,  // Of a line of a transcript.
  status,
  error,
  operation,
  cache_hit,  // A gateway answered it by itself.
};

BOOST_DESCRIBE_ENUM(LogField, timestamp, end_time, duration, input_length, output_length,
                    cached_tokens, cache_write_tokens, choices, max_tokens, prompt, system, tools,
                    response, hash_ids, block_size, prefix_length, session_id, response_id,
                    previous_response_id, trace_id, span_id, parent_span_id, kind, model, provider,
                    server, speaker, status, error, operation, cache_hit)

/// Where each field stands in a row. Of several paths, the first that has a value counts.
struct FieldMap {
  std::array<std::vector<std::string>, enum_names<LogField>.size()> paths;

  /// "FIELD=PATH" or "FIELD=PATH|PATH". Throws an Error for anything else.
  void set(std::string_view assignment);
  /// Takes over the fields that `other` has.
  void override_with(const FieldMap& other);

  [[nodiscard]] const std::vector<std::string>& operator[](LogField field) const {
    return paths.at(static_cast<size_t>(field));
  }
  [[nodiscard]] bool is_empty() const;
  /// The names of the columns that its paths could begin with.
  [[nodiscard]] std::vector<std::string> columns() const;
};

/// A kind of log that is known by its fields.
struct LogLayout {
  enum class Rows : uint8_t {
    requests,
    spans,          // Their attributes count as their fields.
    conversations,  // Each reply in it was a request.
    rounds,         // TraceLab's, which are sent with the last of their input events.
    transcript,     // A line is something that was said, or the usage of a call.
    messages,       // Of conversations. Each of a user or a tool was a request.
    columns,        // One object, with a list for each field.
    trace,          // Other commands read them as they are.
  };

  std::string_view name;
  std::string_view marks;   // Paths that a row has, joined by "&". Other such sets follow a "|".
  std::string_view fields;  // As for --map, with spaces between.
  Rows rows = Rows::requests;
  std::optional<Nanos> time_unit;  // Of numbers that are not Unix times.
  std::string_view caveat;
  // Where the body of a request and of its response stand, in any API that we know: paths that end
  // in a dot, or "." for the row itself, with spaces between. They count after `fields`.
  std::string_view requests, responses;
  /// The names under which rows are nested, at any depth, with spaces between. Of several in one
  /// object, the first counts. A nested row has the file's own row as its field `outer`.
  std::string_view nests;
  bool respells = false;  // `fields` has names in snake case, and rows may have them in any.

  [[nodiscard]] FieldMap map() const;
};

/// Null if it is none that we know. Of two layouts, the more particular has the lower address.
const LogLayout* recognise_log(LogRow& row);
/// The layout of a row whose field `request` is a body, and whose `provider` names its server.
const LogLayout& body_layout();
/// The layout of a log that only --map describes. Its defaults are the field names of a trace.
const LogLayout& mapped_layout();

/// The column keys by which the heading of a log is found.
std::vector<std::string> columns_of_logs(const FieldMap& map = {});
/// Spells each name as `map`, or else a known layout, does.
Heading respelled(Heading heading, const FieldMap& map);

/// The remedy for a log that is not known.
std::string advise_to_map(const LogRow& row, std::string_view file);

// What the commands that read traces say when they are given a log. `is_sound`: the row could be
// read as a trace's.

std::optional<std::string> advise_on_row(Json first_row, std::string_view file, bool is_sound);
std::string advise_on_table(const Heading& heading, std::string_view file);

}  // namespace replay
