#include "http/sse.hpp"

#include <algorithm>
#include <utility>

#include <fmt/compile.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "http/message.hpp"

namespace replay {

bool SseParser::feed(std::string_view bytes, const Visitor& visit) {
  // Searching for each byte apart uses memchr, which is many times faster than find_first_of.
  size_t next_cr = bytes.find('\r');
  size_t next_lf = bytes.find('\n');
  for (size_t at = 0; at < bytes.size();) {
    if (std::exchange(after_cr_, false) && bytes[at] == '\n') {
      ++at;
      continue;
    }
    if (next_cr < at) next_cr = bytes.find('\r', at);
    if (next_lf < at) next_lf = bytes.find('\n', at);
    const size_t end = std::min({next_cr, next_lf, bytes.size()});
    const std::string_view piece = bytes.substr(at, end - at);
    if (data_.size() + line_.size() + piece.size() > limits::event_bytes) return false;
    if (end == bytes.size()) {
      line_ += piece;
      break;
    }
    // Nearly every event is one whole line of data, which needs no copy.
    if (piece.starts_with("data: ") && bytes.substr(end).starts_with("\n\n") && line_.empty() &&
        !has_data_ && !is_error_ && !first_line_) {
      comment_.clear();
      visit({piece.substr(6)});
      at = end + 2;
      continue;
    }
    read_line(line_.empty() ? piece : line_.append(piece), visit);
    line_.clear();
    after_cr_ = end == next_cr;
    at = end + 1;
  }
  return true;
}

void SseParser::finish(const Visitor& visit) {
  if (!line_.empty()) read_line(std::exchange(line_, {}), visit);
  read_line("", visit);
}

void SseParser::read_line(std::string_view line, const Visitor& visit) {
  if (std::exchange(first_line_, false) && line.starts_with(byte_order_mark)) {
    line.remove_prefix(byte_order_mark.size());
  }
  if (line.empty()) {
    if (has_data_ || is_error_) visit({has_data_ ? data_ : comment_, is_error_});
    data_.clear();
    comment_.clear();
    has_data_ = is_error_ = false;
    return;
  }
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "data" || field == "error") {
    if (std::exchange(has_data_, true)) data_ += '\n';
    data_ += value;
    is_error_ |= field == "error";
  } else if (field == "event") {
    is_error_ |= trim(value) == "error";
  } else if (field.empty()) {
    comment_ = value;
  }
}

void append_event(std::string& out, std::initializer_list<std::string_view> parts) {
  size_t size = std::string_view("data: \n\n").size();
  for (const std::string_view part : parts) size += part.size();
  out += fmt::format(FMT_COMPILE("{:x}\r\ndata: "), size);
  for (const std::string_view part : parts) out += part;
  out += "\n\n\r\n";
}

void append_typed_event(std::string& out, std::string_view type,
                        std::initializer_list<std::string_view> fields) {
  std::string event = fmt::format("event: {0}\ndata: {{\"type\":\"{0}\"", type);
  for (const std::string_view part : fields) event += part;
  append_chunk(out, event += "}\n\n");
}

}  // namespace replay
