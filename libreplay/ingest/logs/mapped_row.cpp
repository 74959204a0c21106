#include "ingest/logs/mapped_row.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {
namespace {

/// Whether a status or an operation, such as "atext_completion", has one of the `words`. LiteLLM
/// puts an "a" in front of its asynchronous calls.
bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  for (auto from = name.begin(); from != name.end();) {
    const auto to = std::find_if_not(from, name.end(), is_letter);
    const std::string_view word(from, to);
    if (is_one_of(word, words) || (word.starts_with('a') && is_one_of(word.substr(1), words)))
      return true;
    from = std::find_if(to, name.end(), is_letter);
  }
  return false;
}

bool names_embeddings(std::string_view name) {
  return has_word(name, {"embed", "embedding", "embeddings"});
}

/// Nothing for a call that generates text. `operation` is a name, or a URL.
std::optional<Skip> skip_for_operation(std::string_view operation) {
  const std::initializer_list<std::string_view> media{
      "image", "images", "audio", "speech", "transcription", "transcriptions", "video", "videos"};
  operation = operation.substr(0, operation.find('?'));
  while (operation.ends_with('/')) operation.remove_suffix(1);
  const std::string_view last = operation.substr(operation.find_last_of("/:") + 1);
  if (names_embeddings(last)) return Skip::embeddings;
  if (has_word(last, {"get", "list", "delete", "cancel"})) return Skip::other;
  const bool is_for_text =
      has_word(last, {"chat", "completion", "completions", "generate", "response", "responses",
                      "message", "messages", "passthrough"}) ||
      is_one_of(last, {"", "request_end", "pass_through_endpoint", "llm", "generation"});
  if (has_word(is_for_text ? last : operation, media)) return Skip::media;
  return is_for_text ? std::nullopt : std::optional(Skip::other);
}

/// Logs write null, false, 0, "none" or an object of these where there was no error.
bool tells_of_error(const LogValue& value, LogRow& row) {
  if (const Json inner = row.structure_of(value)) {
    bool found = false;
    inner.for_each_field(
        [&](std::string_view /*name*/, Json field) { found |= tells_of_error({field}, row); });
    inner.for_each_item([&](Json item) { found |= tells_of_error({item}, row); });
    return found;
  }
  const std::string text =
      lower_case(value.json && !value.json.string() ? value.json.dump() : value.text());
  return !is_blank(text) && text != "false" && to_number(text) != 0.0;
}

/// The stamp in seconds, so that rows and fields may each have their own unit.
std::optional<Timestamp> in_seconds_of(const Timestamp& stamp, Nanos unit) {
  if (stamp.form != Timestamp::Form::number) return stamp;
  constexpr double longest_seconds = 9e9;  // As nanoseconds, in 64 bits.
  if (std::abs(static_cast<double>(stamp.whole)) * to_seconds(unit) > longest_seconds)
    return std::nullopt;
  const Nanos time = (stamp.whole * unit) + scaled(unit, stamp.fraction);
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  Timestamp result{.whole = whole.count(), .fraction = to_seconds(time - whole)};
  if (unit_of_unix_time(result) == 1s && unit < 24h) result.form = Timestamp::Form::zoned_date;
  return result;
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
  counts_from_start_ = false;
  model_.clear();
  map_ = layout.map();
  map_.override_with(options_.map);
  is_trace_ = layout.rows == LogLayout::Rows::trace &&
              std::ranges::all_of(std::array{LogField::timestamp, LogField::input_length,
                                             LogField::prompt, LogField::session_id},
                                  [&](LogField field) { return options_.map[field].empty(); });
}

std::string_view MappedRow::path_of(LogField field) const {
  const auto number = static_cast<size_t>(field);
  const std::vector<std::string>& paths = map_[field];
  if (paths.empty()) return name_of(field);
  return paths[std::min(matches_.at(number).value_or(0), paths.size() - 1)];
}

std::optional<LogField> MappedRow::unmatched_field() const {
  for (size_t i = 0; i < matches_.size(); ++i) {
    const auto field = static_cast<LogField>(i);
    // A log may well have no error in it.
    const bool may_be_absent = field == LogField::error || field == LogField::cache_hit ||
                               field == LogField::previous_response_id;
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
  return std::string(trim(value.json ? session_name(value.json) : std::string(value.cell)));
}

std::optional<double> MappedRow::number_of(const LogValue& value, bool is_count) const {
  const auto separator = row_.separator();
  return separator && !value.json
             ? to_number(plain_cell(std::string(value.cell), *separator, is_count))
             : number_in(value.json);
}

uint32_t MappedRow::count_in(const LogValue& value, std::string_view path) const {
  const auto [count, problem] = token_count(number_of(value, true));
  if (!problem.empty()) throw BadRow{path, problem};
  return count;
}

std::optional<uint32_t> MappedRow::count(LogField field) {
  if (const LogValue value = at(field); !value.is_empty()) return count_in(value, path_of(field));
  // "a+b", for a usage that counts cached tokens apart.
  const std::vector<std::string>& paths = map_[field];
  std::optional<uint32_t> sum;
  for (size_t i = 0; i < paths.size() && !sum; ++i) {
    if (!contains(paths[i], "+")) continue;
    for (const std::string_view term : split(paths[i], '+')) {
      const LogValue value = trim(term).empty() ? LogValue() : row_.at(trim(term));
      if (value.is_empty()) continue;
      sum = std::min(sum.value_or(0) + count_in(value, term), limits::tokens);
      matches_.at(static_cast<size_t>(field)) = i;
    }
  }
  return sum;
}

std::optional<uint32_t> MappedRow::count_beside_input(
    std::initializer_list<std::string_view> names) {
  const std::string_view input = path_of(LogField::input_length);
  const std::string_view first_term = trim(input.substr(0, input.find('+')));
  std::string path(first_term.substr(0, first_term.rfind('.') + 1));
  const size_t prefix = path.size();
  for (const std::string_view name : names) {
    const LogValue value = row_.at(path.erase(prefix).append(name));
    if (!value.is_empty()) return count_in(value, path);
  }
  return std::nullopt;
}

bool MappedRow::has_anthropics_usage() {
  // Spans may have the same names, but there the cached tokens are mostly within the input.
  const std::string_view path = path_of(LogField::input_length);
  return layout_->rows != LogLayout::Rows::spans && !contains(path, "+") &&
         path.substr(path.rfind('.') + 1) == "input_tokens" &&
         count_beside_input({"cache_read_input_tokens", "cache_creation_input_tokens"});
}

bool MappedRow::is_anthropics() {
  return has_anthropics_usage() || has_word(lower_case(label(LogField::model)), {"claude"}) ||
         lower_case(label(LogField::provider)) == "anthropic";
}

std::optional<LoggedUsage> MappedRow::usage() {
  const auto input = count(LogField::input_length);
  auto output = count(LogField::output_length);
  if (output == 0U && is_trace_ && path_of(LogField::output_length) == "output_length")
    output = 1;  // As a run sends it.
  LoggedUsage usage{.output = output.value_or(0)};
  if (output == 0U) return std::nullopt;
  if (!input) return usage;
  if (is_trace_ && path_of(LogField::input_length) == "input_length" &&
      options_.map[LogField::cached_tokens].empty())
    return *input > 0 ? std::optional(LoggedUsage{*input, usage.output}) : std::nullopt;

  usage.cached = count(LogField::cached_tokens);
  if (!usage.cached)
    usage.cached =
        count_beside_input({"prompt_tokens_details.cached_tokens",
                            "input_tokens_details.cached_tokens", "cache_read_input_tokens",
                            "cache_read.input_tokens", "cached_tokens", "prompt_cache_hit_tokens"});
  auto written = count(LogField::cache_write_tokens);
  if (!written)
    written = count_beside_input({"cache_creation_input_tokens", "cache_creation.input_tokens"});
  if (written && !usage.cached) usage.cached = 0;
  usage.written = written.value_or(0);

  // Counts that cannot be within the input prove that they stand apart. Older LiteLLM left out only
  // the tokens that were written.
  const uint32_t cached = usage.cached.value_or(0);
  const bool includes_cached =
      path_of(LogField::input_length) == "prompt_tokens" && cached <= *input;
  usage.input = *input;
  if (has_anthropics_usage() ||
      (cached + usage.written > *input && !contains(path_of(LogField::input_length), "+")))
    usage.input = std::min(*input + usage.written + (includes_cached ? 0 : cached), limits::tokens);
  return usage.input > 0 ? std::optional(usage) : std::nullopt;
}

uint32_t MappedRow::choices() {
  const LogValue value = at(LogField::choices);
  uint32_t listed = 0;
  row_.structure_of(value).for_each_item([&](Json /*choice*/) { ++listed; });
  if (listed > 0 || value.is_empty()) return std::max(listed, 1U);
  return std::max(count_in(value, path_of(LogField::choices)), 1U);
}

Nanos MappedRow::delay() {
  const LogValue value = row_.at("delay");
  if (value.is_empty()) return 0ns;
  const auto [delay, problem] =
      turn_delay(number_of(value, false), options_.time_unit.value_or(1ms));
  if (!problem.empty()) throw BadRow{"delay", problem};
  return delay;
}

std::optional<Timestamp> MappedRow::stamp_of(const LogValue& value, std::string_view path) const {
  const auto separator = row_.separator();
  if (!separator || value.json) return timestamp_in(value.json);
  if (const auto doubt = doubt_about_time(value.cell, *separator)) throw BadRow{path, *doubt};
  return parse_timestamp(plain_cell(std::string(value.cell), *separator, false));
}

Nanos MappedRow::unit_for(const Timestamp& stamp, LogField field) {
  if (stamp.form != Timestamp::Form::number) return 1s;
  const std::string_view path = path_of(field);
  const auto named = unit_in_path(path);
  if (named && field == LogField::end_time) return *named;
  if (options_.time_unit) return *options_.time_unit;
  if (named) return *named;
  if (const auto unit = unit_of_unix_time(stamp); unit && !counts_from_start_) return *unit;
  if (field == LogField::end_time) return start_unit_;
  if (layout_->time_unit && options_.map[LogField::timestamp].empty()) {
    counts_from_start_ = true;
    return *layout_->time_unit;
  }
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
  const std::string_view path = path_of(field);
  auto stamp = stamp_of(value, path);
  if (stamp) {
    const Nanos unit = unit_for(*stamp, field);
    if (field == LogField::timestamp) start_unit_ = unit;
    stamp = in_seconds_of(*stamp, unit);
    if (!stamp) throw BadRow{path, "is too large for a time; name the unit with --time-unit"};
  }
  const auto [time, problem] = clock_.time_of(stamp, 1s);
  if (!problem.empty()) throw BadRow{path, problem};
  return time;
}

Nanos MappedRow::duration() {
  const LogValue value = at(LogField::duration);
  if (value.is_empty()) return 0ns;
  const std::string_view path = path_of(LogField::duration);
  const auto [time, problem] =
      turn_delay(number_of(value, false), unit_in_path(path).value_or(start_unit_));
  if (!problem.empty()) throw BadRow{path, problem};
  return time;
}

std::string MappedRow::model() {
  std::string own = label(LogField::model);
  if (!own.empty() || layout_->rows != LogLayout::Rows::transcript) model_ = std::move(own);
  return model_;
}

bool MappedRow::has_failed() {
  const std::string status = canonical_name(label(LogField::status));
  const bool is_span = layout_->rows == LogLayout::Rows::spans;
  const bool names_failure =
      has_word(status, {"fail", "failed", "failure", "error", "errored", "timeout", "timed",
                        "cancel", "canceled", "cancelled", "abort", "aborted"}) &&
      !status.starts_with("no_");
  return names_failure || status == "false" || to_number(status) >= 400.0 ||
         (is_span && status == "2") || tells_of_error(at(LogField::error), row_);
}

std::optional<Skip> MappedRow::reason_to_skip() {
  const std::string operation = canonical_name(label(LogField::operation));
  const std::string name = model();
  const auto skip = skip_for_operation(operation);
  if (skip && skip != Skip::other) return skip;
  if (operation.empty() && names_embeddings(lower_case(name)) &&
      count(LogField::output_length).value_or(0) == 0)
    return Skip::embeddings;
  if (has_failed()) return Skip::failed;
  if (skip) return skip;
  if (lower_case(label(LogField::cache_hit)) == "true") return Skip::gateway_cache;
  if (!options_.model || name == *options_.model) return std::nullopt;
  const bool is_call = !label(LogField::model).empty() || !at(LogField::input_length).is_empty() ||
                       !at(LogField::prompt).is_empty();
  return is_call ? Skip::other_model : Skip::other;
}

}  // namespace replay
