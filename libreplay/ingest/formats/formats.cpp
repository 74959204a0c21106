#include "ingest/formats/formats.hpp"

#include <utility>

#include "base/text.hpp"
#include "ingest/formats/weka.hpp"
#include "ingest/logs/layouts.hpp"

namespace replay {
namespace {

void report_syntax(std::string_view text, const std::string& problem, TraceBuilder& builder) {
  if (contains(problem, "UTF-8")) {
    builder.fault("", "the row is not valid UTF-8; save the file as UTF-8");
    return;
  }
  builder.fault("", fmt::format("the row is {}: {};", problem, in_quotes(text)),
                remedy_for_broken_row(text));
}

/// Reads JSON rows in the format of the first one.
class JsonRows {
 public:
  explicit JsonRows(TraceBuilder& builder)
      : builder_(builder), mooncake_(builder), bailian_(builder), turns_(builder) {}

  void read(std::string_view text, uint32_t line) {
    Row& row = builder_.begin_row(line);
    const auto object = parser_.parse(text);
    if (!object) {
      report_syntax(text, parser_.problem(), builder_);
    } else if (!object->is_object()) {
      builder_.fault("", shown(*object), "is not a row; write one JSON object a line");
    } else if (format_ == Format::unknown) {
      read_first(*object, row);
    } else {
      read_object(*object, row);
    }
    builder_.end_row();
  }

  void finish() {
    if (format_ == Format::bailian) bailian_.finish();
  }

 private:
  enum class Format : uint8_t { unknown, mooncake, bailian, turns };

  void read_object(Json object, Row& row) {
    builder_.set_object(object);
    if (format_ == Format::bailian) {
      bailian_.read(object, row);
    } else if (format_ == Format::turns) {
      turns_.read(object, row);
    } else {
      mooncake_.read(object, row);
    }
  }

  /// A log may have some of a trace's fields, so a row that looks like a log's is refused only if
  /// it cannot be read as a trace's.
  void read_first(Json object, Row& row) {
    const auto turns = TurnsReader::format_of(object);
    format_ = turns ? Format::turns : Format::mooncake;
    if (BailianReader::knows(object)) format_ = Format::bailian;
    Findings& findings = builder_.findings();
    const Findings before = findings;
    read_object(object, row);
    const bool is_sound = findings.fault_count == before.fault_count;
    const auto advice = advise_on_row(object, builder_.options().file, is_sound);
    if (advice && !is_sound) {
      findings = before;
      throw Unreadable(*advice);
    }
    if (advice) findings.warnings.push_back(*advice);
    require_format(builder_.options(),
                   format_ == Format::bailian ? "bailian_trace" : turns.value_or("mooncake_trace"));
  }

  TraceBuilder& builder_;
  JsonParser parser_;
  MooncakeReader mooncake_;
  BailianReader bailian_;
  TurnsReader turns_;
  Format format_ = Format::unknown;
};

}  // namespace

ReadTrace read_trace(Pieces bytes, const ReadOptions& options, Findings& findings) {
  TraceBuilder builder(options, findings);
  std::optional<WekaReader> weka;
  std::optional<TableCounts> table;
  const auto fault = RowReader::open(std::move(bytes), [&](RowReader& rows) {
    if (rows.holds_weka_traces()) {
      weka.emplace(options, findings).read(rows);
    } else if (const auto heading = rows.heading(known_columns())) {
      table = read_csv(rows, *heading, builder);
    } else {
      JsonRows json(builder);
      rows.for_each_json_row([&](std::string_view text) { json.read(text, rows.line()); });
      json.finish();
    }
  });
  if (fault) findings.add(*fault);
  return {weka ? weka->finish() : builder.finish(), table};
}

}  // namespace replay
