#include "ingest/logs/conversion.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ingest/logs/message_rows.hpp"
#include "ingest/logs/request_reader.hpp"
#include "ingest/rows/reader.hpp"

namespace replay {
namespace {

/// Visits the rows that are nested in `row` under `names`, or else the row itself.
void for_each_nested(Json row, std::span<const std::string_view> names, const auto& visit) {
  for (const std::string_view name : names) {
    const Json inner = row[name];
    if (inner.is_object()) return for_each_nested(inner, names, visit);
    if (inner.is_array())
      return inner.for_each_item([&](Json item) { for_each_nested(item, names, visit); });
  }
  visit(row);
}

/// Gives the rows of files to a RequestReader, and counts the rows that hold no request.
class LogReader {
 public:
  LogReader(const ConvertOptions& options, Conversion& conversion, LoggedRequests& log)
      : options_(options), conversion_(conversion), log_(log) {}

  void read(const LogFile& log) {
    file_ = printable(log.name);
    log_.files.push_back(file_);
    has_layout_ = is_paged_ = false;
    layout_ = nullptr;
    const auto fault = RowReader::open(log.open(), [&](RowReader& rows) {
      if (rows.holds_weka_traces())
        throw Unreadable("this is a Weka trace, which has no text; replay it as it is");
      if (const auto heading = rows.heading(columns_of_logs(options_.map))) {
        read_csv(rows, *heading);
      } else {
        rows.for_each_json_row([&](std::string_view text) {
          has_layout_ ? read_json(text, rows.line()) : look_at(text, rows.line());
        });
        read_first_rows();
        read_gathered_messages();
      }
    });
    if (fault) throw Error(fault->located_in(file_));
  }

  void finish() const {
    if (!options_.skips_bad_rows) refuse_bad_rows();
    if (const auto field = fields_.unmatched_field();
        field && !first_fields_.empty() && is_read_from_every_row(*field, !log_.requests.empty()))
      fail("--map: no row has a value at {}; the first of {} has {}",
           in_quotes(fields_.path_of(*field)), file_, first_fields_);
  }

  [[noreturn]] void refuse_empty_log() const {
    refuse_bad_rows();
    std::vector<std::string> reasons;
    for (size_t i = 0; i < skip_names.size(); ++i) {
      if (const uint64_t rows = conversion_.skipped.at(i).rows; rows > 0)
        reasons.push_back(describe_skip(static_cast<Skip>(i), rows));
    }
    if (reasons.empty()) fail("{}: the file is empty of requests; give a log that has some", file_);
    fail("{}: no request is left, as it has only {}; its first row has {}, which --map can name",
         file_, join(reasons, ", "), first_fields_);
  }

 private:
  /// False for a field that is read only where a better one is absent, so that it may go unread.
  static bool is_read_from_every_row(LogField field, bool has_requests) {
    if (!has_requests) return field == LogField::input_length || field == LogField::prompt;
    return field != LogField::response && field != LogField::max_tokens &&
           field != LogField::system && field != LogField::tools &&
           field != LogField::prefix_length && field != LogField::block_size;
  }

  void refuse_bad_rows() const {
    if (requests_.lacks_times())
      fail(
          "{}: no request has a time; give the conversations a second with --rate R, or name the "
          "field with --map timestamp=NAME",
          file_);
    const Findings& findings = conversion_.findings;
    if (findings.fault_count > 0)
      fail("{}\nNo trace was written. --skip-bad-rows leaves such rows out.",
           findings.list_faults(file_));
  }

  void skip(Skip reason) { conversion_.skip(reason, file_, line_); }

  void add_fault(BadRow bad) {
    constexpr size_t most_faults = 1000;
    skip(Skip::bad_row);
    conversion_.findings.add({line_, std::move(bad.field), std::move(bad.message), "", file_});
    if (conversion_.findings.fault_count == most_faults && !options_.skips_bad_rows)
      refuse_bad_rows();
  }

  /// Of the layouts that a file's first rows have, the most particular one is the file's.
  void consider_layout_of_row() {
    const LogLayout* layout = recognise_log(row_);
    if (layout != nullptr && (layout_ == nullptr || layout < layout_)) layout_ = layout;
  }

  /// `row_` is the file's first.
  void choose_layout() {
    if (std::exchange(has_layout_, true)) return;
    if (layout_ == nullptr && options_.map.is_empty())
      fail("{}:{}: {}", file_, line_, advise_to_map(row_, shell_word(file_)));
    fields_.use_layout(layout_ != nullptr ? *layout_ : mapped_layout());
    if (!first_fields_.empty()) return;
    first_fields_ = row_.describe_fields();
    conversion_.format = fields_.layout().name;
    if (const std::string_view caveat = fields_.layout().caveat; !caveat.empty())
      conversion_.findings.notices.emplace_back(caveat);
  }

  /// Holds back one of a file's first rows, and notes its layout.
  void look_at(std::string_view text, uint32_t line) {
    constexpr size_t most_rows = 100;
    const Json json = parser_.parse_generated(text).value_or(Json());
    if (json["chat_id"] && json["parent_chat_id"] && options_.map.is_empty())
      throw Unreadable("this is a Bailian trace, which has no text; replay it as it is");
    // An API gives a page of its log as {"data": [...]}.
    row_.read_object(json["data"].front());
    const bool is_page = recognise_log(row_) != nullptr;
    is_paged_ |= is_page;
    if (!is_page) row_.read_object(json);
    consider_layout_of_row();
    first_rows_.emplace_back(text, line);
    first_bytes_ += text.size();
    if (first_rows_.size() == most_rows || first_bytes_ > 8 * limits::mebibyte) read_first_rows();
  }

  void read_first_rows() {
    first_bytes_ = 0;
    for (const auto& [text, line] : std::exchange(first_rows_, {})) read_json(text, line);
  }

  void note_faults(const auto& read) {
    try {
      read();
    } catch (BadRow& bad) {
      add_fault(std::move(bad));
    }
  }

  void read_request() {
    if (fields_.layout().respells) row_.add_canonical_names();
    note_faults([&] {
      if (const auto reason = requests_.read(line_)) skip(*reason);
    });
  }

  void read_columns(Json object) {
    std::vector<std::pair<std::string, std::vector<Json>>> columns;
    size_t rows = 0;
    object.for_each_field([&](std::string_view name, Json list) {
      std::vector<Json>& items = columns.emplace_back(name, std::vector<Json>()).second;
      list.for_each_item([&](Json item) { items.push_back(item); });
      if (name == fields_.path_of(LogField::input_length)) rows = items.size();
    });
    for (size_t place = 0; place < rows; ++place) {
      row_.read_object({});
      for (const auto& [name, items] : columns) {
        if (place < items.size()) row_.add_field(name, {items[place]});
      }
      read_request();
    }
  }

  void read_gathered_messages() {
    messages_.take_requests([&](std::string_view text, uint32_t line) {
      line_ = line;
      row_.read_object(parser_.parse_generated(text).value_or(Json()));
      read_request();
    });
  }

  void read_object(Json object) {
    row_.read_object(object);
    choose_layout();
    const LogLayout& layout = fields_.layout();
    if (layout.rows == LogLayout::Rows::columns) return read_columns(object);
    if (layout.rows == LogLayout::Rows::messages)
      return note_faults([&] { messages_.add(object, line_); });
    if (fields_.is_trace()) row_.add_canonical_names();
    if (layout.nests.empty()) return read_request();
    for_each_nested(object, split(layout.nests, ' '), [&](Json inner) {
      layout.rows == LogLayout::Rows::spans ? row_.read_span(inner) : row_.read_object(inner);
      row_.add_field("outer", {object});
      read_request();
    });
  }

  void read_json(std::string_view text, uint32_t line) {
    line_ = line;
    const auto json = parser_.parse_generated(text);
    if (!json || !json->is_object()) {
      add_fault({"", fmt::format("the row is {}; {}", json ? "not an object" : parser_.problem(),
                                 remedy_for_broken_row(text))});
      return;
    }
    const Json page = (*json)["data"];
    if (is_paged_ && page.is_array()) {
      page.for_each_item([&](Json object) { read_object(object); });
    } else {
      read_object(*json);
    }
  }

  void read_csv(RowReader& rows, const Heading& heading) {
    const Heading usual = respelled(heading, options_.map);
    line_ = rows.line();
    for (const std::string& name : columns_in_use(usual)) {
      if (std::ranges::count(usual.names, name) > 1)
        throw Unreadable(fmt::format("the column {} is there twice; keep one", name));
    }
    rows.for_each_table_row(heading, conversion_.findings, [&](const Cells& cells) {
      line_ = rows.line();
      if (const auto misfit = heading.misfit(cells)) {
        add_fault({"", fmt::format("{} {}", *misfit, remedy_for_misfit)});
        return;
      }
      row_.read_cells(usual, cells);
      read_request();
    });
  }

  std::vector<std::string> columns_in_use(const Heading& heading) {
    const Cells blanks(heading.names.size());
    row_.read_cells(heading, blanks);
    consider_layout_of_row();
    choose_layout();
    FieldMap map = fields_.layout().map();
    map.override_with(options_.map);
    return map.columns();
  }

  const ConvertOptions& options_;
  Conversion& conversion_;
  LoggedRequests& log_;
  JsonParser parser_;
  LogRow row_;
  MappedRow fields_{row_, options_};
  RequestReader requests_{row_, fields_, options_, log_};
  MessageRows messages_;
  std::string first_fields_;  // Of the first file.

  // Of the file that is being read.
  std::string file_;
  uint32_t line_ = 0;
  std::vector<std::pair<std::string, uint32_t>> first_rows_;  // With their lines.
  size_t first_bytes_ = 0;
  const LogLayout* layout_ = nullptr;
  bool has_layout_ = false;
  bool is_paged_ = false;
};

}  // namespace

void Conversion::skip(Skip reason, std::string_view file, uint32_t line) {
  Skipped& tally = skipped.at(static_cast<size_t>(reason));
  if (tally.rows++ == 0) tally.first_place = fmt::format("{}:{}", file, line);
}

std::string describe_skip(Skip reason, uint64_t rows) {
  switch (reason) {
    case Skip::failed: return count_of(rows, "call") + " that failed or had no output";
    case Skip::embeddings: return count_of(rows, "call") + " for embeddings";
    case Skip::media: return count_of(rows, "call") + " with images, audio or files";
    case Skip::gateway_cache: return count_of(rows, "call") + " that the gateway's cache answered";
    case Skip::other_model: return count_of(rows, "call") + " to other models";
    case Skip::duplicate: return count_of(rows, "row") + " of a call that another row reports";
    case Skip::other: return count_of(rows, "row") + " with no request for text";
    case Skip::bad_row: break;
  }
  return count_of(rows, "row") + " that could not be read";
}

Conversion convert_logs(const std::vector<LogFile>& logs, const ConvertOptions& options,
                        const WriteText& write) {
  Conversion conversion;
  LoggedRequests log;
  LogReader reader(options, conversion, log);
  for (const LogFile& file : logs) reader.read(file);
  reader.finish();
  settle_trace(log, options);
  merge_reports(log, conversion);
  if (log.requests.empty()) reader.refuse_empty_log();
  follow_chains(log);
  find_sharing(log, options, conversion);
  find_misses(log, conversion);
  link_requests(log, options, conversion);
  write_requests(log, options, conversion, write);
  return conversion;
}

}  // namespace replay
