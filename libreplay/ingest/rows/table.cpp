#include "ingest/rows/table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>
#include <utility>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

/// Cuts text into rows of cells as RFC 4180 does, with any separator and any line ends.
/// libcsv is not used because it either refuses a stray quote or drops the row after it.
class CellSplitter {
 public:
  CellSplitter(char separator, uint32_t& line) : separator_(separator), line_(line) {}

  void split(std::string_view piece, const auto& visit) {
    while (!piece.empty()) {
      take_plain_text(piece);
      if (piece.empty()) break;
      const char c = piece.front();
      piece.remove_prefix(1);
      const bool ends_line = c == '\r' || (c == '\n' && previous_ != '\r');
      if (c == '"' && (in_quotes_ || previous_ == '"' || trim(cells_.back()).empty())) {
        if (!in_quotes_ && previous_ == '"') cells_.back() += c;
        in_quotes_ = !in_quotes_;
      } else if (!in_quotes_ && c == separator_) {
        cells_.emplace_back();
      } else if (in_quotes_ || (c != '\r' && c != '\n')) {
        cells_.back() += c;
      }
      previous_ = c;
      if (ends_line) ++lines_in_row_;
      if (ends_line && !in_quotes_) end_row(visit);
      count_bytes(1);
    }
  }

  void end_row(const auto& visit) {
    if (in_quotes_)
      throw Unreadable(
          "a quote is never closed, so the file is cut short or damaged; correct the row");
    for (std::string& cell : cells_) {
      replace_all(cell, "\u00A0", " ");
      if (trim(cell).size() < cell.size()) cell = std::string(trim(cell));
    }
    if (!std::ranges::all_of(cells_, &std::string::empty)) visit(cells_);
    cells_.assign(1, "");
    line_ += std::exchange(lines_in_row_, 0);
    row_bytes_ = 0;
  }

 private:
  void take_plain_text(std::string_view& piece) {
    const auto* end = std::ranges::find_if(piece, [&](char c) {
      return c == '"' || c == '\r' || c == '\n' || (c == separator_ && !in_quotes_);
    });
    const auto length = static_cast<size_t>(end - piece.begin());
    if (length == 0) return;
    cells_.back() += piece.substr(0, length);
    previous_ = piece[length - 1];
    piece.remove_prefix(length);
    count_bytes(length);
  }

  void count_bytes(size_t more) {
    row_bytes_ += more;
    if (row_bytes_ > limits::row_bytes)
      throw Unreadable("the row is longer than the limit of 64 MiB; is a quote left open?");
  }

  char separator_;
  uint32_t& line_;
  Cells cells_{""};
  char previous_ = 0;
  bool in_quotes_ = false;
  uint32_t lines_in_row_ = 0;
  size_t row_bytes_ = 0;
};

/// "1.250" between semicolons and "1,250" between tabs are 1250 in some locales and 1.25 in others.
bool is_ambiguous(std::string_view cell, char separator) {
  const auto groups = split(cell, separator == ';' ? '.' : ',');
  const auto is_digits = [](std::string_view text) {
    return text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  return separator != ',' && groups.size() == 2 && std::ranges::all_of(groups, is_digits) &&
         groups[0].size() <= 3 && groups[1].size() == 3 && !cell.starts_with('0');
}

Heading as_heading(std::string_view line) {
  Heading heading{
      std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(line, c); })};
  uint32_t ignored = 0;
  CellSplitter splitter(heading.separator, ignored);
  const auto keep = [&](const Cells& cells) { heading.names = cells; };
  splitter.split(line, keep);
  splitter.split("\n", keep);
  return heading;
}

bool has_number_or_date(const Heading& line) {
  return std::ranges::any_of(line.names, [&](const std::string& cell) {
    return parse_timestamp(plain_cell(cell, line.separator, true)).has_value();
  });
}

}  // namespace

std::optional<std::string> Heading::misfit(const Cells& row) const {
  size_t columns = names.size();
  while (columns > 1 && names[columns - 1].empty()) --columns;
  if (row.size() >= columns &&
      std::ranges::all_of(std::span(row).subspan(columns), &std::string::empty))
    return std::nullopt;
  return fmt::format("the row has {} and the heading {};", count_of(row.size(), "cell"), columns);
}

std::string column_key(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](char c) { return std::isalnum(static_cast<unsigned char>(c)) == 0; });
  return key;
}

std::optional<Heading> find_heading(std::string_view start, const std::vector<std::string>& known) {
  constexpr size_t most_lines = 50;
  start = start.substr(0, 64 * limits::kibibyte);
  if (trim(start).find_first_of("{[<") == 0) return std::nullopt;
  std::optional<Heading> best;
  ptrdiff_t most_known = 0;
  bool has_json = false;
  for (size_t left = most_lines; left > 0 && !start.empty(); --left) {
    const std::string_view line = start.substr(0, start.find_first_of("\r\n"));
    start.remove_prefix(std::min(line.size() + 1, start.size()));
    has_json |= trim(line).find_first_of("{[") == 0;
    if (has_json) continue;
    Heading heading = as_heading(line);
    const auto count = std::ranges::count_if(heading.names, [&](const std::string& name) {
      return std::ranges::count(known, column_key(name)) > 0;
    });
    const bool has_several = std::ranges::count(heading.names, "") + 1 < std::ssize(heading.names);
    if (count > most_known || (!best && has_several)) {
      // A line of words is a heading if it has names that we know, or stands above numbers.
      const std::string_view below = trim(start);
      heading.is_certain =
          !has_number_or_date(heading) &&
          (count >= 2 ||
           has_number_or_date(as_heading(below.substr(0, below.find_first_of("\r\n")))));
      best = std::move(heading);
    }
    most_known = std::max(most_known, count);
  }
  return has_json && most_known < 2 ? std::nullopt : best;
}

uint64_t read_table(const Pieces& text, const Heading& heading, uint32_t& line,
                    const std::function<void(const Cells&)>& visit) {
  uint64_t title_rows = 0;
  bool is_below_heading = false;
  const auto take = [&](const Cells& cells) {
    if (cells == heading.names) {  // Files joined with cat have it more than once.
      is_below_heading = true;
    } else if (is_below_heading) {
      visit(cells);
    } else if (!lower_case(cells.front()).starts_with("sep=")) {  // Excel's hint.
      ++title_rows;
    }
  };
  line = 1;
  CellSplitter splitter(heading.separator, line);
  for (std::string_view piece = text(); !piece.empty(); piece = text()) splitter.split(piece, take);
  splitter.end_row(take);
  return title_rows;
}

std::string plain_cell(std::string cell, char separator, bool is_count) {
  replace_all(cell, "\u202F", " ");
  if (cell.find_first_not_of("0123456789.,' ") != std::string::npos) return cell;
  const bool decimal_comma = separator == ';' ? is_count || contains(cell, ",")
                                              : separator == '\t' && !is_count &&
                                                    contains(cell, ",") && !contains(cell, ".");
  for (const char mark : {decimal_comma ? '.' : ',', '\'', ' '}) {
    const auto groups =
        split(std::string_view(cell).substr(0, cell.find(decimal_comma ? ',' : '.')), mark);
    const bool in_threes = std::all_of(groups.begin() + 1, groups.end(),
                                       [](std::string_view group) { return group.size() == 3; });
    if (in_threes && groups.front().size() <= 3 && !groups.front().starts_with('0'))
      std::erase(cell, mark);
  }
  if (decimal_comma) std::ranges::replace(cell, ',', '.');
  return cell;
}

std::optional<std::string_view> doubt_about_time(std::string_view cell, char separator) {
  if (has_lost_digits(cell))
    return "has lost its last digits in a spreadsheet; export the column as text";
  if (is_ambiguous(cell, separator))
    return "has a mark that may part thousands or decimals; save the table with commas between "
           "its cells";
  return std::nullopt;
}

bool has_lost_digits(std::string_view cell) {
  // Spreadsheets write a capital E, from 12 digits on. Python and R write a small one.
  const size_t mark = cell.find("E+");
  return mark < 12 && to_number(cell.substr(mark + 2)) >= 11.0;
}

bool is_blank(std::string_view cell) {
  constexpr auto blanks =
      std::to_array<std::string_view>({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"});
  return cell.size() <= 4 && std::ranges::count(blanks, lower_case(cell)) > 0;
}

std::vector<std::string_view> items_of(std::string_view cell) {
  constexpr std::string_view marks = "[](){}'\",;| \t\r\n";
  std::vector<std::string_view> items;
  for (size_t from = 0; (from = cell.find_first_not_of(marks, from)) != std::string_view::npos;)
    from += items.emplace_back(cell.substr(from, cell.find_first_of(marks, from) - from)).size();
  return items;
}

}  // namespace replay
