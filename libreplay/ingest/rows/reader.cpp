#include "ingest/rows/reader.hpp"

#include <algorithm>
#include <new>
#include <set>
#include <utility>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

/// Names the files that end up in a trace's place when a download goes wrong.
void refuse_other_text(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    throw Unreadable("this is a Git LFS pointer, not the trace itself; run 'git lfs pull'");
  }
  if (start.starts_with('<')) {
    throw Unreadable("this is an HTML or XML page, not a trace; download the raw file");
  }
}

/// An object that its first line leaves open is pretty-printed, unless the next line starts
/// another: then it is a row that was cut.
bool is_laid_out_in_lines(std::string_view start) {
  const size_t end = start.find_first_of("\r\n");
  if (start.starts_with('[')) {
    const std::string_view inside = trim(start.substr(1));
    return !inside.empty() && !inside.starts_with('{') && !inside.starts_with(']');
  }
  if (!start.starts_with('{') || end == std::string_view::npos) return true;
  const std::string_view next = trim(start.substr(end));
  return next.empty() || next.starts_with('{') || trim(start.substr(0, end)).ends_with('}');
}

std::string out_of_memory() {
  return fmt::format(
      "the trace is more than memory holds (the limit here is {} MiB); "
      "split it, or allow more memory",
      format_count(memory_limit() / limits::mebibyte));
}

}  // namespace

std::optional<Fault> RowReader::open(Pieces bytes, const std::function<void(RowReader&)>& read) {
  RowReader reader;
  try {
    const Pieces decoded = decoded_text(std::move(bytes));
    reader.start_ = decoded();
    reader.text_ = [&, has_begun = false]() mutable {
      return std::exchange(has_begun, true) ? decoded() : reader.start_;
    };
    read(reader);
    return std::nullopt;
  } catch (const Unreadable& error) {
    return Fault{.line = reader.line_, .message = error.what()};
  } catch (const std::bad_alloc&) {
    return Fault{.line = reader.line_, .message = out_of_memory()};
  }
}

bool RowReader::holds_weka_traces() const {
  if (!trim(start_).starts_with('{') && !trim(start_).starts_with('[')) return false;
  std::set<std::string_view> keys;  // Of the first object.
  JsonSkimmer skimmer(start_);
  for (auto token = skimmer.next(); !token.empty() && (token != "}" || skimmer.depth() > 0);
       token = skimmer.next()) {
    if (skimmer.depth() == 1 && skimmer.is_before_colon()) keys.insert(token);
  }
  const bool is_row = keys.contains(R"("timestamp")") || keys.contains(R"("input_length")");
  const bool is_trace = keys.contains(R"("requests")") ||
                        (keys.contains(R"("id")") && keys.contains(R"("block_size")"));
  return keys.contains(R"("hash_id_scope")") || (is_trace && !is_row);
}

void RowReader::for_each_json_row(const VisitJson& visit) { split_json(text_, true, visit); }

void RowReader::for_each_json_object(const std::function<Pieces(Pieces)>& filter,
                                     const VisitJson& visit) {
  split_json(filter(text_), false, visit);
}

void RowReader::for_each_table_row(const Heading& heading, Findings& findings,
                                   const std::function<void(const Cells&)>& visit) {
  if (const uint64_t titles = read_table(text_, heading, line_, visit); titles > 0)
    findings.notices.push_back(
        fmt::format("left out: {} above the heading", count_of(titles, "line")));
}

void RowReader::split_json(const Pieces& text, bool may_be_lines, const VisitJson& visit) {
  refuse_other_text(trim(start_));
  const bool in_lines = may_be_lines && is_laid_out_in_lines(trim(start_));
  for (std::string_view piece = text(); !piece.empty(); piece = text())
    in_lines ? split_lines(piece, visit) : split_at_braces(piece, visit);
  const bool array_is_cut = in_array_ && row_.empty();
  end_row(visit);
  if (array_is_cut)
    throw Unreadable("the array is never closed, so the file is cut short; copy it again");
}

void RowReader::split_lines(std::string_view piece, const VisitJson& visit) {
  while (!piece.empty()) {
    // Looking for LF first would read a whole piece of lines that end in CR, for each of them.
    const std::string_view ahead = piece.substr(0, 4 * limits::kibibyte);
    const std::string_view up_to_lf = ahead.substr(0, ahead.find('\n'));
    const size_t length = std::min(up_to_lf.size(), up_to_lf.find('\r'));
    if (length > 0) {
      after_cr_ = false;
      extend_row(piece.substr(0, length));
    }
    piece.remove_prefix(length);
    if (length == ahead.size()) continue;
    end_row(visit);
    count_line_end(piece.front());
    piece.remove_prefix(1);
  }
}

void RowReader::split_at_braces(std::string_view piece, const VisitJson& visit) {
  const auto is_special = [](char c) {
    return c == '"' || c == '\\' || c == '{' || c == '}' || c == '\n' || c == '\r';
  };
  while (!piece.empty()) {
    if (depth_ > 0 && !escaped_ && !is_special(piece.front())) {
      const auto length =
          static_cast<size_t>(std::ranges::find_if(piece, is_special) - piece.begin());
      after_cr_ = false;
      extend_row(piece.substr(0, length));
      piece.remove_prefix(length);
      continue;
    }
    const char c = piece.front();
    piece.remove_prefix(1);
    count_line_end(c);
    if (depth_ == 0 && c != '{') {
      between_objects(c);
      continue;
    }
    extend_row({&c, 1});
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{') {
      ++depth_;
    } else if (c == '}' && --depth_ == 0) {
      end_row(visit);
    }
  }
}

void RowReader::between_objects(char c) {
  if (c == (in_array_ ? ']' : '[')) {
    in_array_ = !in_array_;
  } else if (c != ',' && !trim({&c, 1}).empty() && !contains(byte_order_mark, {&c, 1})) {
    throw Unreadable(fmt::format("found {} where a row should start; each row is a JSON object",
                                 in_quotes({&c, 1})));
  }
}

void RowReader::extend_row(std::string_view more) {
  row_ += more;
  if (row_.size() > limits::row_bytes) {
    throw Unreadable("the row is longer than the limit of 64 MiB; write one request a line");
  }
}

void RowReader::end_row(const VisitJson& visit) {
  std::string_view row = row_;
  // Files joined with cat keep their marks.
  if (row.starts_with(byte_order_mark)) row.remove_prefix(byte_order_mark.size());
  row = trim(row);
  if (!row.empty()) visit(row);
  row_.clear();
  line_ += std::exchange(lines_in_row_, 0);
}

void RowReader::count_line_end(char c) {
  if (c == '\r' || (c == '\n' && !after_cr_)) ++(row_.empty() ? line_ : lines_in_row_);
  after_cr_ = c == '\r';
}

std::string_view remedy_for_broken_row(std::string_view text) {
  if (text.starts_with("{'")) return "this is Python's repr, so write rows with json.dumps";
  if (text.starts_with('#') || text.starts_with("//") || text.starts_with("```"))
    return "JSON has no comments or fences, so remove the line";
  if (text.ends_with("},")) return "remove the comma after the object";
  if (text.starts_with('{') && !contains(text, "}"))
    return "it is cut short, so complete or remove it";
  return "write one JSON object a line";
}

std::string_view JsonSkimmer::next() {
  rest_.remove_prefix(std::min(rest_.find_first_of("\"{}[]"), rest_.size()));
  size_t last = 0;
  if (rest_.starts_with('"')) {
    for (last = 1; last < rest_.size() && rest_[last] != '"'; ++last)
      last += rest_[last] == '\\' ? 1U : 0U;
  }
  const std::string_view token = rest_.substr(0, last + 1);
  rest_.remove_prefix(token.size());
  if (token == "{") ++depth_;
  if (token == "}") --depth_;
  return token;
}

bool JsonSkimmer::is_before_colon() const { return trim(rest_.substr(0, 64)).starts_with(':'); }

}  // namespace replay
