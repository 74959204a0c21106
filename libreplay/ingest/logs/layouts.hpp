#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "ingest/logs/field_map.hpp"
#include "ingest/logs/log_row.hpp"

namespace replay {

/// A kind of log that is known by its fields.
struct LogLayout {
  enum class Rows : uint8_t {
    requests,
    spans,          // A row may be a batch of them.
    conversations,  // Each reply in it was a request.
    rounds,         // TraceLab's, which are sent with the last of their input events.
    trace,          // Other commands read them as they are.
  };

  std::string_view name;
  std::string_view marks;   // Paths that a row has, joined by "&". Other such sets follow a "|".
  std::string_view fields;  // As for --map, with spaces between.
  Rows rows = Rows::requests;
  std::optional<Nanos> time_unit;  // Of numbers that are not Unix times.
  std::string_view caveat;

  [[nodiscard]] FieldMap map() const;
};

/// Null if it is none that we know.
const LogLayout* recognise_log(LogRow& first_row);
/// That of a log which only --map describes. It has our own names.
const LogLayout& mapped_layout();

/// The column keys of the logs that come as tables.
std::vector<std::string> columns_of_logs();
/// Spells each name as `map`, or else a known layout, does.
Heading respelled(Heading heading, const FieldMap& map);

/// The remedy for a log that is not known.
std::string advise_to_map(const LogRow& row, std::string_view file);

// What the commands that read traces say of a log.

std::optional<std::string> advise_on_row(Json first_row, std::string_view file, bool is_sound);
std::string advise_on_table(const Heading& heading, std::string_view file);

}  // namespace replay
