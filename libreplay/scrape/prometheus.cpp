#include "scrape/prometheus.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Takes tokens off the front of one line.
class LineScanner {
 public:
  explicit LineScanner(std::string_view line) : rest_(line) {}

  bool skip(char c) {
    const bool found = ahead().starts_with(c);
    if (found) rest_.remove_prefix(1);
    return found;
  }
  std::string_view ahead() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    return rest_;
  }
  std::string_view word() { return take(ahead().find_first_of(" \t")); }

  /// A plain name, or any text in quotes.
  std::string name() {
    if (ahead().starts_with('"')) return quoted();
    const auto is_plain = [](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == ':';
    };
    const auto length =
        static_cast<size_t>(std::ranges::find_if_not(rest_, is_plain) - rest_.begin());
    if (length == 0 || std::isdigit(static_cast<unsigned char>(rest_.front())) != 0)
      fail("no name");
    return std::string(take(length));
  }

  std::string quoted() {
    if (!skip('"')) fail("a label's value has no quotes");
    std::string text;
    while (true) {
      text += take(rest_.find_first_of("\"\\"));
      if (rest_.empty() || rest_ == "\\") fail("a quote is never closed");
      if (take(1) == "\"") return valid_utf8(text);
      const char escaped = take(1).front();
      if (escaped != 'n' && escaped != '"' && escaped != '\\') text += '\\';
      text += escaped == 'n' ? '\n' : escaped;
    }
  }

  double number() {
    std::string_view text = word();
    if (text.starts_with('+')) text.remove_prefix(1);
    double value = 0;
    const char* end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, value);  // It takes NaN and Inf too.
    if (result.ec != std::errc() || result.ptr != end) fail("no number for a value");
    return value;
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

void read_labels(LineScanner& line, Sample& sample) {
  while (!line.skip('}')) {
    std::string name = line.name();
    if (line.skip('=')) {
      if (!sample.labels.emplace(std::move(name), line.quoted()).second) fail("a label twice");
    } else if (sample.name.empty()) {
      sample.name = std::move(name);  // A name that needs quotes stands inside the braces.
    } else {
      fail("a label has no value");
    }
    if (!line.skip(',') && !line.ahead().starts_with('}')) fail("a brace is never closed");
  }
}

Sample read_sample(LineScanner& line) {
  Sample sample;
  if (!line.ahead().starts_with('{')) sample.name = line.name();
  if (line.skip('{')) read_labels(line, sample);
  if (sample.name.empty()) fail("no name");
  sample.value = line.number();
  if (!line.ahead().empty() && !line.ahead().starts_with('#')) line.number();  // A timestamp.
  return sample;
}

void read_comment(LineScanner& line, Families& families) {
  const std::string_view keyword = line.word();
  if ((keyword != "TYPE" && keyword != "HELP") || line.ahead().empty()) return;
  const std::string name = line.ahead().starts_with('"') ? line.quoted() : valid_utf8(line.word());
  Family& family = families[name];
  (keyword == "TYPE" ? family.type : family.help) = printable(line.ahead(), 1000);
}

}  // namespace

Exposition parse_exposition(std::string_view text) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  Exposition exposition;
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = rest.find('\n');
    const std::string_view content = trim(rest.substr(0, end));
    rest = end == std::string_view::npos ? "" : rest.substr(end + 1);
    ++number;
    if (content.empty()) continue;
    try {
      LineScanner line(content);
      if (line.skip('#')) {
        read_comment(line, exposition.families);
        continue;
      }
      exposition.samples.push_back(read_sample(line));
      if (end == std::string_view::npos) fail("no line end, so its value may be cut short");
    } catch (const Error& error) {
      fail("line {} is not Prometheus text ({}): {}", number, error.what(), in_quotes(content));
    }
  }
  if (exposition.samples.empty() && exposition.families.empty()) fail("the reply has no metrics");
  return exposition;
}

std::string key_of(const Labels& labels) {
  std::string key;
  for (const auto& [name, value] : labels) {
    for (const std::string* text : {&name, &value})
      key.append(std::to_string(text->size())).append(":").append(*text);
  }
  return key;
}

std::string canonical_metric_name(std::string_view name) {
  constexpr std::string_view suffix = "_total";
  if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  std::string canonical(name);
  std::ranges::replace(canonical, ':', '_');
  return canonical;
}

}  // namespace replay
