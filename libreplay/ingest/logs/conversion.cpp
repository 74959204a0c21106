#include "ingest/logs/conversion.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "ingest/logs/request_reader.hpp"
#include "ingest/rows/reader.hpp"

namespace replay {
namespace {

/// Visits the spans of an OTLP batch, or else the row itself.
void for_each_span(Json row, const auto& visit) {
  const auto either = [](Json object, std::string_view name, std::string_view other_name) {
    return object[name] ? object[name] : object[other_name];
  };
  const Json resources = either(row, "resourceSpans", "resource_spans");
  if (!resources) visit(row);
  resources.for_each_item([&](Json resource) {
    either(resource, "scopeSpans", "scope_spans").for_each_item([&](Json scope) {
      scope["spans"].for_each_item(visit);
    });
  });
}

/// Gives the rows of files to a RequestReader, and counts the rows that hold no request.
class LogReader {
 public:
  LogReader(const ConvertOptions& options, Conversion& conversion)
      : options_(options), conversion_(conversion) {}

  void read(const LogFile& log) {
    file_ = printable(log.name);
    has_layout_ = false;
    const auto fault = RowReader::open(log.open(), [&](RowReader& rows) {
      if (rows.holds_weka_traces())
        throw Unreadable("this is a Weka trace, which has no text; replay it as it is");
      if (const auto heading = rows.heading(columns_of_logs(options_.map))) {
        read_csv(rows, *heading);
      } else {
        rows.for_each_json_row([&](std::string_view text) { read_json(text, rows.line()); });
      }
    });
    if (fault) throw Error(fault->located_in(file_));
  }

  LoggedRequests finish() {
    if (!options_.skips_bad_rows) refuse_bad_rows();
    LoggedRequests log = requests_.take();
    if (const auto field = fields_.unmatched_field();
        field && !first_fields_.empty() && is_read_from_every_row(*field, !log.requests.empty()))
      fail("--map: no row has a value at {}; the first of {} has {}",
           in_quotes(fields_.path_of(*field)), file_, first_fields_);
    if (log.requests.empty()) refuse_empty_log();
    return log;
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
    const Findings& findings = conversion_.findings;
    if (findings.fault_count > 0)
      fail("{}\nNo trace was written. --skip-bad-rows leaves such rows out.",
           findings.list_faults(file_));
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

  void skip(Skip reason) {
    Conversion::Skipped& skipped = conversion_.skipped.at(static_cast<size_t>(reason));
    if (skipped.rows++ == 0) skipped.first_place = fmt::format("{}:{}", file_, line_);
  }

  void add_fault(BadRow bad) {
    constexpr size_t most_faults = 1000;
    skip(Skip::bad_row);
    conversion_.findings.add({line_, std::move(bad.field), std::move(bad.message), "", file_});
    if (conversion_.findings.fault_count == most_faults && !options_.skips_bad_rows)
      refuse_bad_rows();
  }

  /// By the first row of each file.
  void choose_layout() {
    if (std::exchange(has_layout_, true)) return;
    const LogLayout* layout = recognise_log(row_);
    if (layout == nullptr && options_.map.is_empty())
      throw Unreadable(advise_to_map(row_, shell_word(file_)));
    fields_.use_layout(layout != nullptr ? *layout : mapped_layout());
    if (!first_fields_.empty()) return;
    first_fields_ = row_.describe_fields();
    conversion_.format = fields_.layout().name;
    if (const std::string_view caveat = fields_.layout().caveat; !caveat.empty())
      conversion_.findings.notices.emplace_back(caveat);
  }

  void read_request() {
    try {
      if (const auto reason = requests_.read()) skip(*reason);
    } catch (BadRow& bad) {
      add_fault(std::move(bad));
    }
  }

  void read_object(Json object) {
    row_.read_object(object);
    choose_layout();
    if (fields_.layout().rows != LogLayout::Rows::spans) {
      read_request();
      return;
    }
    for_each_span(object, [&](Json span) {
      row_.read_span(span);
      read_request();
    });
  }

  void read_json(std::string_view text, uint32_t line) {
    line_ = line;
    const auto json = parser_.parse_generated(text);
    if (!json || !json->is_object()) {
      add_fault({"", fmt::format("the row is {}; write one JSON object a line",
                                 json ? "not an object" : parser_.problem())});
      return;
    }
    // An API gives a page of its log as {"data": [...]}.
    const Json page = (*json)["data"];
    if (!has_layout_) {
      row_.read_object(page.front());
      is_paged_ = recognise_log(row_) != nullptr;
    }
    if (is_paged_ && page.is_array()) {
      page.for_each_item([&](Json object) { read_object(object); });
    } else {
      read_object(*json);
    }
  }

  void read_csv(RowReader& rows, const Heading& heading) {
    const Heading usual = respelled(heading, options_.map);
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
    choose_layout();
    FieldMap map = fields_.layout().map();
    map.override_with(options_.map);
    return map.columns();
  }

  const ConvertOptions& options_;
  Conversion& conversion_;
  JsonParser parser_;
  LogRow row_;
  MappedRow fields_{row_, options_};
  RequestReader requests_{row_, fields_, options_, conversion_};
  std::string file_;
  uint32_t line_ = 0;
  bool has_layout_ = false;
  bool is_paged_ = false;
  std::string first_fields_;
};

}  // namespace

std::string describe_skip(Skip reason, uint64_t rows) {
  switch (reason) {
    case Skip::failed: return count_of(rows, "call") + " that failed or had no output";
    case Skip::embeddings: return count_of(rows, "call") + " for embeddings";
    case Skip::media: return count_of(rows, "call") + " with images, audio or files";
    case Skip::gateway_cache: return count_of(rows, "call") + " that the gateway's cache answered";
    case Skip::other_model: return count_of(rows, "call") + " to other models";
    case Skip::other: return count_of(rows, "row") + " with no request for text";
    case Skip::bad_row: break;
  }
  return count_of(rows, "row") + " that could not be read";
}

Conversion convert_logs(const std::vector<LogFile>& logs, const ConvertOptions& options,
                        const WriteText& write) {
  Conversion conversion;
  LoggedRequests log;
  {
    LogReader reader(options, conversion);
    for (const LogFile& file : logs) reader.read(file);
    log = reader.finish();
  }
  link_requests(log, options, conversion);
  write_requests(log, options, conversion, write);
  return conversion;
}

}  // namespace replay
