#include <algorithm>
#include <array>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "ingest/formats/formats.hpp"
#include "ingest/logs/layouts.hpp"

namespace replay {
namespace {

/// The names of a format's columns, and how it fills them.
struct TableLayout {
  std::string_view time, input, output, kind, session;
  TimeFormat times = TimeFormat::seconds;
  bool empty_reply_is_failure = false;
};

constexpr std::array csv_layouts{
    // BurstGPT
    TableLayout{"Timestamp", "Request tokens", "Response tokens", "Log Type", "Session ID",
                TimeFormat::seconds, true},
    // Azure
    TableLayout{"TIMESTAMP", "ContextTokens", "GeneratedTokens", "", "", TimeFormat::dates}};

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

/// The index of a column, or the number of columns if the heading lacks it.
size_t column_of(const Heading& heading, std::string_view name) {
  const Cells& names = heading.names;
  const std::string key = column_key(name);
  if (key.empty()) return names.size();
  if (std::ranges::count(names, key, column_key) > 1)
    throw Unreadable(fmt::format("the column {} is there twice; keep one", name));
  return static_cast<size_t>(std::ranges::find(names, key, column_key) - names.begin());
}

bool has_column(const Heading& heading, std::string_view name) {
  return column_of(heading, name) < heading.names.size();
}

/// Returns whether the cell is fit to be read.
bool check_time(TraceBuilder& builder, std::string_view field, const std::string& cell,
                char separator) {
  const auto doubt = doubt_about_time(cell, separator);
  if (doubt) builder.fault(field, printable(cell, 60), *doubt);
  return !doubt;
}

/// Begins each row, and gives its cells to `reader`.
void read_cells(RowReader& rows, const Heading& heading, TraceBuilder& builder, auto& reader) {
  rows.for_each_table_row(heading, builder.findings(), [&](const Cells& cells) {
    Row& row = builder.begin_row(rows.line());
    if (const auto misfit = heading.misfit(cells)) {
      builder.fault("", *misfit, remedy_for_misfit);
    } else {
      reader.read(cells, row);
    }
  });
}

/// A table of times and lengths, in one of `csv_layouts`.
class LengthRows {
 public:
  LengthRows(TraceBuilder& builder, const Heading& heading, const TableLayout& layout)
      : builder_(builder),
        separator_(heading.separator),
        time_(column_of(heading, layout.time)),
        input_(column_of(heading, layout.input)),
        output_(column_of(heading, layout.output)),
        kind_(column_of(heading, layout.kind)),
        session_(column_of(heading, layout.session)),
        empty_reply_is_failure_(layout.empty_reply_is_failure) {
    builder.expect_times_as(layout.times);
    const std::array known{time_, input_, output_, kind_, session_};
    for (const std::string& name : heading.names) {
      if (std::ranges::count(known, names_.size()) == 0 && !name.empty()) builder.ignore(name);
      names_.push_back(printable(name, 60));
    }
  }

  void read(const Cells& cells, const Row& row) {
    const std::string input = plain_cell(cells[input_], separator_, true);
    const std::string output = plain_cell(cells[output_], separator_, true);
    const auto prompt = to_number(input);
    if (prompt > 0.0) ++counts_.with_prompt;
    if (prompt == 0.0 || (prompt > 0.0 && empty_reply_is_failure_ && to_number(output) == 0.0)) {
      ++counts_.failed;
      return;
    }
    if (check_time(builder_, names_[time_], cells[time_], separator_))
      builder_.read_time(names_[time_], value_of(plain_cell(cells[time_], separator_, false)));
    builder_.read_input(names_[input_], value_of(input));
    if (output.empty()) builder_.missing(names_[output_], "give the reply's length in tokens");
    builder_.read_output(names_[output_], value_of(output));
    if (session_ < names_.size() && !is_blank(cells[session_])) read_session(cells[session_], row);
    builder_.read_kind("kind", kind_ < names_.size() ? value_of(cells[kind_]) : Json());
    builder_.end_row();
  }

  TableCounts finish() {
    if (ignored_sessions_ > 0) {
      builder_.findings().notices.push_back(fmt::format(
          "{} is ignored on {}; with --sessions, `replay run` sends such rows as the turns of "
          "conversations",
          names_[session_], count_of(ignored_sessions_, "row")));
    }
    number_turns_by_time(builder_.trace());
    return counts_;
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

  TraceBuilder& builder_;
  char separator_;
  JsonParser parser_;
  Cells names_;
  size_t time_, input_, output_, kind_, session_;
  bool empty_reply_is_failure_;
  TableCounts counts_;
  uint64_t ignored_sessions_ = 0;
};

constexpr auto mooncake_columns = std::to_array<std::string_view>(
    {"timestamp", "input_length", "output_length", "hash_ids", "kind", "session_id", "delay",
     "text_input", "context_mode", "extra"});

/// A table with the fields of Mooncake's format. Each row is read as the JSON object that it stands
/// for.
class MooncakeRows {
 public:
  MooncakeRows(TraceBuilder& builder, const Heading& heading)
      : builder_(builder), reader_(builder), separator_(heading.separator), names_(heading.names) {
    for (const std::string_view name : mooncake_columns) {
      if (has_column(heading, name)) names_[column_of(heading, name)] = name;
    }
  }

  void read(const Cells& cells, Row& row) {
    std::string text;
    JsonWriter json(text);
    json.object([&] {
      for (size_t i = 0; i < std::min(cells.size(), names_.size()); ++i) {
        const bool is_text = names_[i] == "text_input" && !cells[i].empty();
        if (!names_[i].empty() && (is_text || !is_blank(cells[i])))
          write_cell(json.key(names_[i]), names_[i], cells[i]);
      }
    });
    const Json object = parser_.parse(text).value_or(Json());
    builder_.set_object(object);
    reader_.read(object, row);
    builder_.end_row();
  }

 private:
  void write_cell(JsonWriter& json, const std::string& name, const std::string& cell) {
    if (name == "timestamp" || name == "delay") {
      check_time(builder_, name, cell, separator_);
      json.value(plain_cell(cell, separator_, false));
    } else if (name.ends_with("_length")) {
      json.value(plain_cell(cell, separator_, true));
    } else if (name == "hash_ids") {
      write_ids(json, cell);
    } else if (name == "extra" && parser_.parse(cell)) {
      json.raw(cell);
    } else {
      if (name == "session_id" && has_lost_digits(cell)) report_rounding(name, cell);
      json.value(cell);
    }
  }

  void write_ids(JsonWriter& json, const std::string& cell) {
    if (has_lost_digits(cell) || contains(cell, "...")) report_rounding("hash_ids", cell);
    json.array([&] {
      // pandas writes a lone 7 as 7.0 in a column with gaps.
      for (const std::string_view id : items_of(cell))
        json.value(id.ends_with(".0") ? id.substr(0, id.size() - 2) : id);
    });
  }

  void report_rounding(std::string_view field, const std::string& cell) {
    builder_.fault(field, printable(cell, 60),
                   "was shortened when it was saved; export the column as text, in full");
  }

  TraceBuilder& builder_;
  MooncakeReader reader_;
  JsonParser parser_;
  char separator_;
  Cells names_;
};

}  // namespace

std::vector<std::string> known_columns() {
  std::vector<std::string> keys = columns_of_logs();
  for (const std::string_view name : mooncake_columns) keys.push_back(column_key(name));
  return keys;
}

std::optional<TableCounts> read_csv(RowReader& rows, const Heading& heading,
                                    TraceBuilder& builder) {
  for (const TableLayout& layout : csv_layouts) {
    if (!has_column(heading, layout.time) || !has_column(heading, layout.input) ||
        !has_column(heading, layout.output))
      continue;
    require_format(builder.options(), "burst_gpt_trace");
    LengthRows reader(builder, heading, layout);
    read_cells(rows, heading, builder, reader);
    return reader.finish();
  }
  if (!has_column(heading, "input_length") && !has_column(heading, "text_input"))
    throw Unreadable(advise_on_table(heading, builder.options().file));
  require_format(builder.options(), "mooncake_trace");
  MooncakeRows reader(builder, heading);
  read_cells(rows, heading, builder, reader);
  return std::nullopt;
}

}  // namespace replay
