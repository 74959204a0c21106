#include "trace/formats/formats.hpp"

#include <new>
#include <utility>

#include "base/text.hpp"
#include "trace/formats/row_splitter.hpp"
#include "trace/formats/weka.hpp"

namespace replay {
namespace {

void report_syntax(std::string_view text, const std::string& problem, TraceBuilder& builder) {
  if (contains(problem, "UTF-8")) {
    builder.fault("", "the row is not valid UTF-8; save the file as UTF-8");
    return;
  }
  std::string_view remedy = "write one JSON object a line";
  if (text.starts_with("{'")) {
    remedy = "this is Python's repr, so write rows with json.dumps";
  } else if (text.starts_with('#') || text.starts_with("//") || text.starts_with("```")) {
    remedy = "JSON has no comments or fences, so remove the line";
  } else if (text.ends_with("},")) {
    remedy = "remove the comma after the object";
  } else if (text.starts_with('{') && !contains(text, "}")) {
    remedy = "it is cut short, so complete or remove it";
  }
  builder.fault("", fmt::format("the row is {}: {};", problem, in_quotes(text)), remedy);
}

/// The first row tells the format of all.
class JsonRows {
 public:
  explicit JsonRows(TraceBuilder& builder)
      : builder_(builder), mooncake_(builder), bailian_(builder) {}

  void read(std::string_view text, uint32_t line) {
    Row& row = builder_.begin_row(line);
    const auto object = parser_.parse(text);
    if (!object) {
      report_syntax(text, parser_.problem(), builder_);
    } else if (!object->is_object()) {
      builder_.fault("", shown(*object), "is not a row; write one JSON object a line");
    } else {
      builder_.set_object(*object);
      if (!is_bailian_) {
        is_bailian_ = BailianReader::knows(*object);
        require_format(builder_.options(), *is_bailian_ ? "bailian_trace" : "mooncake_trace");
      }
      if (*is_bailian_) {
        bailian_.read(*object, row);
      } else {
        mooncake_.read(*object, row);
      }
    }
    builder_.end_row();
  }

  void finish() {
    if (is_bailian_ == true) bailian_.finish();
  }

 private:
  TraceBuilder& builder_;
  JsonParser parser_;
  MooncakeReader mooncake_;
  BailianReader bailian_;
  std::optional<bool> is_bailian_;
};

}  // namespace

Trace read_trace(Pieces bytes, const ReadOptions& options, Findings& findings) {
  TraceBuilder builder(options, findings);
  JsonRows rows(builder);
  RowSplitter splitter([&](std::string_view row, uint32_t line) { rows.read(row, line); });
  uint32_t csv_line = 0;
  try {
    const Pieces decoded = decoded_text(std::move(bytes));
    std::optional<std::string_view> first = decoded();
    const Pieces text = [&] { return first ? *std::exchange(first, std::nullopt) : decoded(); };
    if (is_weka(*first)) {
      WekaReader weka(options, findings);
      weka.read(text, "");
      return weka.finish();
    }
    if (is_csv(*first)) {
      read_csv(text, builder, csv_line);
    } else {
      splitter.split(text);
    }
    rows.finish();
  } catch (const Unreadable& error) {
    findings.add({std::max(csv_line, splitter.line()), "", error.what()});
  } catch (const std::bad_alloc&) {
    findings.add({std::max(csv_line, splitter.line()), "", out_of_memory()});
  }
  return builder.finish();
}

}  // namespace replay
