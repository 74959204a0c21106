#include "ingest/formats/row_splitter.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"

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

}  // namespace

void RowSplitter::split(const Pieces& text) {
  std::string_view piece = text();
  refuse_other_text(trim(piece));
  const bool lines = is_laid_out_in_lines(trim(piece));
  for (; !piece.empty(); piece = text()) lines ? split_lines(piece) : split_at_braces(piece);
  finish();
}

void RowSplitter::split_objects(const Pieces& text) {
  std::string_view piece = text();
  refuse_other_text(trim(piece));
  for (; !piece.empty(); piece = text()) split_at_braces(piece);
  finish();
}

void RowSplitter::finish() {
  const bool array_is_cut = in_array_ && row_.empty();
  end_row();
  if (array_is_cut) {
    throw Unreadable("the array is never closed, so the file is cut short; copy it again");
  }
}

void RowSplitter::split_lines(std::string_view piece) {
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
    end_row();
    count_line_end(piece.front());
    piece.remove_prefix(1);
  }
}

void RowSplitter::split_at_braces(std::string_view piece) {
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
      end_row();
    }
  }
}

void RowSplitter::between_objects(char c) {
  if (c == (in_array_ ? ']' : '[')) {
    in_array_ = !in_array_;
  } else if (c != ',' && !trim({&c, 1}).empty() && !contains(byte_order_mark, {&c, 1})) {
    throw Unreadable(fmt::format("found {} where a row should start; each row is a JSON object",
                                 in_quotes({&c, 1})));
  }
}

void RowSplitter::extend_row(std::string_view more) {
  if (row_.empty()) row_line_ = line_;
  row_ += more;
  if (row_.size() > limits::row_bytes) {
    throw Unreadable("the row is longer than the limit of 64 MiB; write one request a line");
  }
}

void RowSplitter::end_row() {
  std::string_view row = row_;
  // Files joined with cat keep their marks.
  if (row.starts_with(byte_order_mark)) row.remove_prefix(byte_order_mark.size());
  row = trim(row);
  if (!row.empty()) visit_(row, row_line_);
  row_.clear();
}

void RowSplitter::count_line_end(char c) {
  if (c == '\r' || (c == '\n' && !after_cr_)) ++line_;
  after_cr_ = c == '\r';
}

}  // namespace replay
