#include <algorithm>
#include <array>
#include <cctype>

#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "trace/formats/formats.hpp"

namespace replay {
namespace {

using Cells = std::vector<std::string>;

/// The names of a format's columns, and how it fills them.
struct Layout {
  std::string_view time, input, output, kind, session;
  TimeFormat times = TimeFormat::seconds;
  bool empty_reply_is_failure = false;
};

constexpr std::array csv_layouts{
    // BurstGPT
    Layout{"Timestamp", "Request tokens", "Response tokens", "Log Type", "Session ID",
           TimeFormat::seconds, true},
    // Azure
    Layout{"TIMESTAMP", "ContextTokens", "GeneratedTokens", "", "", TimeFormat::dates}};

/// Letters and digits alone, in lower case.
std::string column_key(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](char c) { return std::isalnum(static_cast<unsigned char>(c)) == 0; });
  return key;
}

/// Cuts text into rows of cells as RFC 4180 does, with any separator and any line ends.
class CellSplitter {
 public:
  CellSplitter(char separator, uint32_t& line) : separator_(separator), line_(line) {}

  void split(std::string_view piece, const auto& visit) {
    for (const char c : piece) {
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
      if (++row_bytes_ > limits::row_bytes)
        throw Unreadable("the row is longer than the limit of 64 MiB; is a quote left open?");
    }
  }

  void end_row(const auto& visit) {
    if (in_quotes_)
      throw Unreadable(
          "a quote is never closed, so the file is cut short or damaged; correct the row");
    for (std::string& cell : cells_) {
      replace_all(cell, "\u00A0", " ");
      cell = std::string(trim(cell));
    }
    if (!std::ranges::all_of(cells_, &std::string::empty)) visit(cells_);
    cells_.assign(1, "");
    line_ += std::exchange(lines_in_row_, 0);
    row_bytes_ = 0;
  }

 private:
  char separator_;
  uint32_t& line_;
  Cells cells_{""};
  char previous_ = 0;
  bool in_quotes_ = false;
  uint32_t lines_in_row_ = 0;
  size_t row_bytes_ = 0;
};

/// Undoes what a spreadsheet's locale does to a number. Where cells are parted by ";", the comma
/// is the decimal point.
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

/// "1.250" between semicolons and "1,250" between tabs are 1250 in some locales and 1.25 in others.
bool is_ambiguous(std::string_view cell, char separator) {
  const auto groups = split(cell, separator == ';' ? '.' : ',');
  const auto is_digits = [](std::string_view text) {
    return text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  return separator != ',' && groups.size() == 2 && std::ranges::all_of(groups, is_digits) &&
         groups[0].size() <= 3 && groups[1].size() == 3 && !cell.starts_with('0');
}

/// Whether a cell is empty, or says so as pandas, R, a database or a spreadsheet does.
bool is_blank(std::string_view cell) {
  constexpr auto blanks =
      std::to_array<std::string_view>({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"});
  return std::ranges::count(blanks, lower_case(cell)) > 0;
}

/// A table has no column of turns, and may be sorted by any other, so the times give their order.
void number_turns_by_time(Trace& trace) {
  std::vector<Row*> turns;
  for (Row& row : trace.rows) {
    if (row.session != 0) turns.push_back(&row);
  }
  std::ranges::stable_sort(turns, {}, &Row::time);
  std::vector<uint32_t> seen(trace.sessions.size());
  for (Row* row : turns) row->turn = seen[row->session]++;
}

[[noreturn]] void refuse_columns(const Cells& heading) {
  throw Unreadable(fmt::format(
      "this CSV table has neither BurstGPT's columns (Timestamp, Request tokens, Response tokens) "
      "nor Azure's (TIMESTAMP, ContextTokens, GeneratedTokens){}; rename its columns, or convert "
      "it to JSON lines",
      heading.empty() ? "" : ", but " + printable(join(heading, ", "), 300)));
}

class CsvRows {
 public:
  CsvRows(TraceBuilder& builder, char separator) : builder_(builder), separator_(separator) {}

  void read(const Cells& cells, uint32_t line) {
    if (heading_.empty()) {
      if (cells.size() >= 3 && std::ranges::count(cells, "timestamp", column_key) > 0) {
        read_heading(cells);
      } else if (!lower_case(cells.front()).starts_with("sep=")) {  // Excel's hint.
        ++title_rows_;
      }
      return;
    }
    Row& row = builder_.begin_row(line);
    if (cells.size() < heading_.size() ||
        !std::ranges::all_of(std::span(cells).subspan(heading_.size()), &std::string::empty)) {
      builder_.fault("",
                     fmt::format("the row has {} and the heading {};",
                                 count_of(cells.size(), "cell"), heading_.size()),
                     "complete or remove it, and quote a number that has a separator");
      return;
    }
    const std::string input = plain_cell(cells[input_], separator_, true);
    const std::string output = plain_cell(cells[output_], separator_, true);
    const auto prompt = to_number(input);
    if (prompt > 0.0) ++counts_.with_prompt;
    if (prompt == 0.0 || (prompt > 0.0 && empty_reply_is_failure_ && to_number(output) == 0.0)) {
      ++counts_.failed;
      return;
    }
    if (is_ambiguous(cells[time_], separator_)) {
      builder_.fault(
          heading_[time_], "the mark in " + cells[time_],
          "may part thousands or decimals; save the table with commas between its cells");
    }
    builder_.read_time(heading_[time_], value_of(plain_cell(cells[time_], separator_, false)));
    builder_.read_input(heading_[input_], value_of(input));
    if (output.empty()) builder_.missing(heading_[output_], "give the reply's length in tokens");
    builder_.read_output(heading_[output_], value_of(output));
    if (session_ < heading_.size() && !is_blank(cells[session_]))
      read_session(cells[session_], row);
    builder_.read_kind("kind", kind_ < heading_.size() ? value_of(cells[kind_]) : Json());
    builder_.end_row();
  }

  void finish() {
    if (heading_.empty()) refuse_columns(heading_);
    if (title_rows_ > 0)
      builder_.findings().notices.push_back(
          fmt::format("left out: {} above the heading", count_of(title_rows_, "line")));
    if (ignored_sessions_ > 0) {
      builder_.findings().notices.push_back(fmt::format(
          "{} is ignored on {}; with --sessions, `replay run` sends such rows as the turns of "
          "conversations",
          heading_[session_], count_of(ignored_sessions_, "row")));
    }
    number_turns_by_time(builder_.trace());
    builder_.trace().table = counts_;
  }

 private:
  void read_session(const std::string& name, const Row& row) {
    if (!builder_.options().table_sessions) {
      ++ignored_sessions_;
      return;
    }
    builder_.join_session(name);
    // A row's length is that of the whole request, so no history is added to it.
    builder_.trace().sessions[row.session].appends = false;
  }

  Json value_of(const std::string& cell) {
    return cell.empty() ? Json() : parser_.parse(json_string(cell)).value_or(Json());
  }

  void read_heading(const Cells& cells) {
    for (const std::string& cell : cells) heading_.push_back(printable(cell, 60));
    while (heading_.size() > 1 && heading_.back().empty()) heading_.pop_back();
    const auto place_of = [&](std::string_view name) {
      const std::string key = column_key(name);
      if (key.empty()) return heading_.size();
      if (std::ranges::count(heading_, key, column_key) > 1)
        throw Unreadable(fmt::format("the column {} is there twice; keep one", name));
      return static_cast<size_t>(std::ranges::find(heading_, key, column_key) - heading_.begin());
    };
    for (const Layout& layout : csv_layouts) {
      time_ = place_of(layout.time);
      input_ = place_of(layout.input);
      output_ = place_of(layout.output);
      kind_ = place_of(layout.kind);
      session_ = place_of(layout.session);
      if (std::max({time_, input_, output_}) == heading_.size()) continue;
      builder_.expect_times_as(layout.times);
      empty_reply_is_failure_ = layout.empty_reply_is_failure;
      const std::array known{time_, input_, output_, kind_, session_};
      for (size_t i = 0; i < heading_.size(); ++i) {
        if (std::ranges::count(known, i) == 0 && !heading_[i].empty()) builder_.ignore(heading_[i]);
      }
      return;
    }
    refuse_columns(heading_);
  }

  TraceBuilder& builder_;
  char separator_;
  JsonParser parser_;
  Cells heading_;
  size_t time_ = 0, input_ = 0, output_ = 0, kind_ = 0, session_ = 0;
  bool empty_reply_is_failure_ = false;
  TableCounts counts_;
  uint64_t ignored_sessions_ = 0;
  uint64_t title_rows_ = 0;
};

/// The first line that names a column of times.
std::string heading_line(std::string_view start) {
  const std::string text = lower_case(start.substr(0, 4 * limits::kibibyte));
  const size_t name =
      std::min({text.find("timestamp"), text.find("time_stamp"), text.find("time stamp")});
  if (name == std::string::npos) return "";
  const size_t from = text.find_last_of("\r\n", name) + 1;
  return text.substr(from, text.find_first_of("\r\n", name) - from);
}

}  // namespace

bool is_csv(std::string_view start) {
  const std::string heading = heading_line(start);
  return trim(start).find_first_of("{[<") != 0 &&
         heading.find_first_of("{[") == std::string::npos &&
         heading.find_first_of(",;\t") != std::string::npos;
}

void read_csv(const Pieces& text, TraceBuilder& builder, uint32_t& line) {
  require_format(builder.options(), "burst_gpt_trace");
  std::string_view piece = text();
  const std::string heading = heading_line(piece);
  const char separator = std::ranges::max({',', ';', '\t'}, {},
                                          [&](char c) { return std::ranges::count(heading, c); });
  line = 1;
  CsvRows rows(builder, separator);
  CellSplitter splitter(separator, line);
  const auto visit = [&](const Cells& cells) { rows.read(cells, line); };
  for (; !piece.empty(); piece = text()) splitter.split(piece, visit);
  splitter.end_row(visit);
  rows.finish();
}

}  // namespace replay
