#include "ingest/logs/mapped_row.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {
namespace {

bool has_any_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return contains(text, word); });
}

std::optional<Nanos> unit_in_path(std::string_view path) {
  const std::string name = canonical_name(path);
  const std::array<std::pair<std::string_view, Nanos>, 11> endings{{{"_ns", 1ns},
                                                                    {"_nano", 1ns},
                                                                    {"_us", 1us},
                                                                    {"_micros", 1us},
                                                                    {"_ms", 1ms},
                                                                    {"(ms)", 1ms},
                                                                    {"_millis", 1ms},
                                                                    {"_s", 1s},
                                                                    {"(s)", 1s},
                                                                    {"_sec", 1s},
                                                                    {"_seconds", 1s}}};
  for (const auto& [ending, unit] : endings) {
    if (name.ends_with(ending)) return unit;
  }
  return std::nullopt;
}

}  // namespace

void MappedRow::use_layout(const LogLayout& layout) {
  layout_ = &layout;
  map_ = layout.map();
  map_.override_with(options_.map);
}

std::string MappedRow::path_of(LogField field) const {
  const auto number = static_cast<size_t>(field);
  const std::vector<std::string>& paths = map_[field];
  if (paths.empty()) return std::string(name_of(field));
  return paths[std::min(matches_.at(number).value_or(0), paths.size() - 1)];
}

std::optional<LogField> MappedRow::unmatched_field() const {
  for (size_t i = 0; i < matches_.size(); ++i) {
    const auto field = static_cast<LogField>(i);
    // A log may well have no error in it.
    const bool may_be_absent = field == LogField::error || field == LogField::cache_hit;
    if (!options_.map[field].empty() && !matches_.at(i) && !may_be_absent) return field;
  }
  return std::nullopt;
}

LogValue MappedRow::at(LogField field) {
  const std::vector<std::string>& paths = map_[field];
  for (size_t i = 0; i < paths.size(); ++i) {
    const LogValue value = row_.at(paths[i]);
    if (value.is_empty()) continue;
    matches_.at(static_cast<size_t>(field)) = i;
    return value;
  }
  return {};
}

std::string MappedRow::label(LogField field) {
  const LogValue value = at(field);
  if (row_.separator() && has_lost_digits(value.cell))
    throw BadRow{path_of(field), "was rounded in a spreadsheet; export the column as text"};
  if (value.json.boolean()) return value.json.dump();
  return value.json ? session_name(value.json) : std::string(value.cell);
}

uint32_t MappedRow::count_in(const LogValue& value, std::string_view path) const {
  const auto separator = row_.separator();
  const auto number = separator && !value.json
                          ? to_number(plain_cell(std::string(value.cell), *separator, true))
                          : number_in(value.json);
  const auto [count, problem] = token_count(number);
  if (!problem.empty()) throw BadRow{std::string(path), std::string(problem)};
  return count;
}

std::optional<uint32_t> MappedRow::count(LogField field) {
  if (const LogValue value = at(field); !value.is_empty()) return count_in(value, path_of(field));
  // "a+b", for a usage that counts cached tokens apart.
  const std::vector<std::string>& paths = options_.map[field];
  if (paths.empty() || !contains(paths.front(), "+")) return std::nullopt;
  std::optional<uint32_t> sum;
  for (const std::string_view term : split(paths.front(), '+')) {
    const LogValue value = trim(term).empty() ? LogValue() : row_.at(trim(term));
    if (value.is_empty()) continue;
    sum = std::min(sum.value_or(0) + count_in(value, term), limits::tokens);
    matches_.at(static_cast<size_t>(field)) = 0;
  }
  return sum;
}

std::optional<Timestamp> MappedRow::stamp_of(const LogValue& value, const std::string& path) const {
  const auto separator = row_.separator();
  if (!separator || value.json) return timestamp_in(value.json);
  if (const auto doubt = doubt_about_time(value.cell, *separator))
    throw BadRow{path, std::string(*doubt)};
  return parse_timestamp(plain_cell(std::string(value.cell), *separator, false));
}

Nanos MappedRow::unit_for(const Timestamp& first, const std::string& path) const {
  if (options_.time_unit) return *options_.time_unit;
  if (first.form != Timestamp::Form::number) return 1s;
  if (const auto unit = unit_in_path(path)) return *unit;
  if (const auto unit = unit_of_unix_time(first)) return *unit;
  if (layout_->time_unit && options_.map[LogField::timestamp].empty()) return *layout_->time_unit;
  throw Unreadable(fmt::format(
      "{}: neither its name nor its size tells its unit; pass --time-unit s, ms, us or ns, or d "
      "for a spreadsheet's days",
      path));
}

LogValue MappedRow::last_input_event() {
  LogValue last;
  row_.at("timing_events").json.for_each_item([&](Json event) {
    const std::string_view type = event["event_type"].text();
    if (type == "user_message" || type == "tool_result" || !last.json) last = {event["timestamp"]};
  });
  return last;
}

std::optional<Nanos> MappedRow::time(LogField field) {
  const bool is_round = layout_->rows == LogLayout::Rows::rounds && field == LogField::timestamp &&
                        map_[field].empty();
  const LogValue value = is_round ? last_input_event() : at(field);
  if (value.is_empty()) return std::nullopt;
  const std::string path = path_of(field);
  const auto stamp = stamp_of(value, path);
  if (stamp && !clock_.first()) time_unit_ = unit_for(*stamp, path);
  const auto [time, problem] = clock_.time_of(stamp, time_unit_);
  if (!problem.empty()) throw BadRow{path, std::string(problem)};
  return time;
}

bool MappedRow::has_failed() {
  const std::string status = lower_case(label(LogField::status));
  const bool is_span = layout_->rows == LogLayout::Rows::spans;
  if (has_any_of(status, {"fail", "error", "timeout", "cancel", "abort"}) || status == "false" ||
      to_number(status) >= 400.0 || (is_span && status == "2"))
    return true;
  const std::string error = lower_case(label(LogField::error));
  return !at(LogField::error).is_empty() && error != "false" && error != "0" && error != "none";
}

std::optional<Skip> MappedRow::reason_to_skip() {
  const std::string operation = lower_case(label(LogField::operation));
  const std::string model = label(LogField::model);
  if (contains(operation, "embed") || (operation.empty() && contains(lower_case(model), "embed")))
    return Skip::embeddings;
  if (has_any_of(operation, {"image", "audio", "speech", "transcri", "video"})) return Skip::media;
  if (has_failed()) return Skip::failed;
  if (!operation.empty() && !has_any_of(operation, {"chat", "completion", "generate", "response",
                                                    "message", "request_end"}))
    return Skip::other;
  if (lower_case(label(LogField::cache_hit)) == "true") return Skip::gateway_cache;
  if (options_.model && model != *options_.model) return Skip::other_model;
  return std::nullopt;
}

}  // namespace replay
