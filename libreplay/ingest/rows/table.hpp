#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/rows/decode.hpp"

// CSV tables as people and spreadsheets save them, whatever their columns mean.

namespace replay {

using Cells = std::vector<std::string>;

struct Heading {
  char separator = ',';
  Cells names;
  bool is_certain = false;  // Otherwise the names may be a first row of values, and are not shown.

  /// Why a row does not have a cell for each name, if it does not.
  [[nodiscard]] std::optional<std::string> misfit(const Cells& row) const;
};

inline constexpr std::string_view remedy_for_misfit =
    "complete or remove it, and quote a value that has a separator";

/// Letters and digits alone, in lower case.
std::string column_key(std::string_view name);

/// The line at the start of a text that has the most of the `known` column keys, or else the first
/// with several cells. Nothing if the text is no table.
std::optional<Heading> find_heading(std::string_view start, const std::vector<std::string>& known);

/// Visits the rows below the heading, and returns how many lines stood above it. `line` follows
/// them, and is at the place if it throws Unreadable.
uint64_t read_table(const Pieces& text, const Heading& heading, uint32_t& line,
                    const std::function<void(const Cells&)>& visit);

/// Undoes what a spreadsheet's locale does to a number. Where cells are parted by ";", the comma
/// is the decimal point.
std::string plain_cell(std::string cell, char separator, bool is_count);

/// Why a cell cannot be trusted as a time, with the remedy.
std::optional<std::string_view> doubt_about_time(std::string_view cell, char separator);

/// Whether a spreadsheet has rounded a long number, as in 1.76893E+18.
bool has_lost_digits(std::string_view cell);

/// Whether a cell is empty, or says so as pandas, R, a database or a spreadsheet does.
bool is_blank(std::string_view cell);

/// The items of "[1, 2]", "1 2", "1;2" or "['a', 'b']".
std::vector<std::string_view> items_of(std::string_view cell);

}  // namespace replay
