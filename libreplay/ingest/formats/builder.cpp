#include "ingest/formats/builder.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <new>

#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/formats/decode.hpp"

namespace replay {
namespace {

/// Ids from 0 to 2^63 - 1 stand for themselves. All others are hashed into the upper half, so -1 is
/// not 2^64 - 1. An id is the same as a number and as the string of its digits.
uint64_t id_of_text(std::string_view text) {
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (number >= 0 && std::to_string(number) == text) return static_cast<uint64_t>(number);
  return hash_text(text) | (uint64_t{1} << 63U);
}

}  // namespace

std::optional<uint64_t> exact_id(Json value) {
  if (const auto number = value.integer()) {
    return *number >= 0 ? static_cast<uint64_t>(*number) : id_of_text(std::to_string(*number));
  }
  if (const auto text = value.string()) return id_of_text(*text);
  if (const auto number = value.unsigned_integer()) return id_of_text(std::to_string(*number));
  // From 2^53 on, a float has lost the digits that told ids apart.
  if (const auto number = whole_number(value); number && std::abs(*number) < 0x1p53) {
    return id_of_text(std::to_string(std::llround(*number)));
  }
  return std::nullopt;
}

std::string canonical_name(std::string_view key) {
  std::string name;
  char previous = ' ';
  for (const char c : trim(key)) {
    if (c >= 'A' && c <= 'Z' && previous >= 'a' && previous <= 'z') name += '_';
    name += c == ' ' || c == '-' ? '_' : c;
    previous = c;
  }
  name = lower_case(name);
  return name == "time_stamp" ? "timestamp" : name;
}

std::optional<double> whole_number(Json value) {
  const auto number = value.string() ? to_number(trim(value.text())) : value.number();
  if (number && *number == std::floor(*number)) return number;
  return std::nullopt;
}

std::string session_name(Json id) {
  if (!id.number()) return std::string(id.text());
  // pandas writes the id 7 as 7.0 in a column with gaps.
  return id.integer() || !whole_number(id) || id.unsigned_integer()
             ? id.dump()
             : fmt::format("{:.0f}", id.number().value_or(0));
}

uint32_t guess_tokens(const Content& content) {
  size_t bytes = content.json.size();
  for (const ExtraField& field : content.fields) bytes += field.json.size();
  return static_cast<uint32_t>(std::clamp<size_t>(bytes / 4, 1, limits::tokens));
}

std::string shown(Json value) { return printable(value.dump(), 60); }

void require_format(const ReadOptions& options, std::string_view name) {
  if (options.format.value_or(std::string(name)) == name) return;
  throw Unreadable(fmt::format("this is a {}, not a {}; name that type, or give the right file",
                               name, options.format.value_or("")));
}

std::string out_of_memory() {
  return fmt::format(
      "the trace is more than memory holds (the limit here is {} MiB); "
      "split it, or allow more memory",
      format_count(memory_limit() / limits::mebibyte));
}

TraceBuilder::TraceBuilder(ReadOptions options, Findings& findings)
    : options_(std::move(options)), findings_(findings), memory_limit_(memory_limit()) {}

Row& TraceBuilder::begin_row(uint32_t line) {
  if (rows_seen_ == limits::rows)
    throw Unreadable("the trace has more than the limit of 50 M rows; split it");
  // A growing vector briefly takes three times its size, and the run needs room of its own.
  const size_t held = (trace_.rows.size() * sizeof(Row)) + (trace_.ids.size() * 8) + text_bytes_;
  if (held > memory_limit_ / 4) throw std::bad_alloc();
  shares_line_ = line == row_.line;
  faults_before_ = findings_.fault_count;
  object_ = {};
  return row_ = {.first_id = trace_.ids.size(), .line = line, .index = rows_seen_++};
}

bool TraceBuilder::end_row() {
  const bool sound = findings_.fault_count == faults_before_;
  if (sound) trace_.rows.push_back(row_);
  return sound;
}

void TraceBuilder::add_fault(std::string_view field, std::string message, std::string_view rule) {
  if (shares_line_) message += fmt::format(" (row {})", row_.index + 1);
  findings_.add({row_.line, std::string(field), std::move(message), std::string(rule)});
}

void TraceBuilder::fault(std::string_view field, std::string_view rule) {
  add_fault(field, std::string(rule), rule);
}

void TraceBuilder::fault(std::string_view field, std::string_view found, std::string_view rule) {
  add_fault(field, fmt::format("{} {}", found, rule), rule);
}

void TraceBuilder::missing(std::string_view field, std::string_view remedy) {
  std::vector<std::string> names;
  object_.for_each_field([&](std::string_view name, Json value) {
    if (value) names.push_back(in_quotes(name));
  });
  std::string message = fmt::format("missing; {}", remedy);
  if (!names.empty())
    message += fmt::format(" (the row has {})", printable(join(names, ", "), 300));
  add_fault(field, std::move(message), remedy);
}

bool TraceBuilder::join_session(const std::string& name) {
  const auto [entry, is_new] =
      sessions_.try_emplace(name, static_cast<uint32_t>(trace_.sessions.size()));
  if (is_new) {
    trace_.sessions.push_back({printable(name, 200)});
    text_bytes_ += 100 + name.size();
  }
  row_.session = entry->second;
  return is_new;
}

void TraceBuilder::read_time(std::string_view field, Json value, bool is_later_turn) {
  std::optional<Timestamp> stamp = parse_timestamp(value.text());
  if (const auto whole = value.integer()) {
    stamp = Timestamp{.whole = *whole};
  } else if (const auto number = value.number()) {
    stamp = timestamp_of(*number);
  }
  row_.timed = static_cast<bool>(value);
  if (!options_.needs_timestamps) options_.needs_timestamps = row_.timed;
  if (!value) {
    trace_.has_timestamps &= is_later_turn;
    if (is_later_turn || options_.needs_timestamps == false) return;
    missing(field,
            "give the row's send time, or replay the trace at a --rate, or with `replay run "
            "--closed-loop`");
  } else if (value.is_object() || value.is_array()) {
    fault(field, "holds a whole column; export with to_json(orient='records', lines=True)");
  } else if (!stamp) {
    fault(field, shown(value), "is not a time; give a number, or a date as 2025-10-09 08:53:20.25");
  } else {
    place_in_time(field, *stamp, value);
  }
}

void TraceBuilder::place_in_time(std::string_view field, const Timestamp& stamp, Json value) {
  if (!first_stamp_) first_stamp_ = stamp;
  const auto time = time_between(*first_stamp_, stamp, time_unit());
  if (stamp.form != first_stamp_->form) {
    fault(field, shown(value),
          "is not in the first row's form; use numbers, dates with a zone or "
          "dates without one throughout");
  } else if (!time) {
    fault(field, shown(value),
          "is over 50 years from the first row's; correct it, or name the "
          "unit with --time-unit");
  } else {
    row_.time = *time;
  }
}

void TraceBuilder::read_delay(Json value) {
  if (!value) return;
  const auto delay = value.string() ? to_number(trim(value.text())) : value.number();
  const Nanos unit = time_unit();
  if (!delay || *delay < 0 || *delay * to_seconds(unit) > 366 * 86'400) {
    fault("delay", shown(value), "is not a wait; give milliseconds, from 0 to a year");
  } else {
    row_.delay = scaled(unit, *delay);
  }
}

std::optional<uint32_t> TraceBuilder::read_length(std::string_view field, Json value,
                                                  uint32_t min) {
  const auto length = whole_number(value);
  if (!length || *length < min) {
    fault(field, shown(value),
          fmt::format("is not a token count; give a whole number, {} or more", min));
  } else if (*length > limits::tokens) {
    fault(field, shown(value), "is over the limit of 16 M tokens; shorten or remove the row");
  } else {
    return static_cast<uint32_t>(*length);
  }
  return std::nullopt;
}

void TraceBuilder::read_input(std::string_view field, Json value) {
  if (value) {
    row_.input_length = read_length(field, value, 1).value_or(0);
  } else {
    missing(field,
            "give the prompt's length in tokens, or take it from another field with `replay "
            "convert --map`");
  }
}

void TraceBuilder::read_output(std::string_view field, Json value) {
  if (!value) return;
  if (const auto length = read_length(field, value, 0)) {
    if (*length == 0) ++empty_outputs_;
    row_.output_length = std::max(*length, 1U);
  }
}

void TraceBuilder::read_ids(Json value) {
  if (value && !value.is_array()) {
    fault("hash_ids", shown(value), "is not a list; write it as [1, 2, 3]");
  }
  std::optional<Json> bad;
  value.for_each_item([&](Json item) {
    if (const auto id = exact_id(item)) {
      trace_.ids.push_back(*id);
      ++row_.id_count;
    } else if (!bad) {
      bad = item;
    }
  });
  if (bad) fault("hash_ids", shown(*bad), "is not an exact id; use integers or strings");
}

void TraceBuilder::read_kind(std::string_view field, Json value) {
  if (value.is_object() || value.is_array()) {
    fault(field, shown(value), "is not a label; use a string such as \"chat\"");
    return;
  }
  const std::string kind = printable(value && !value.string() ? value.dump() : value.text(), 200);
  const auto [entry, is_new] = kinds_.try_emplace(kind, static_cast<uint32_t>(kinds_.size()));
  if (is_new) trace_.kinds.push_back(kind);
  row_.kind = entry->second;
}

void TraceBuilder::set_content(Content content) {
  if (content == trace_.contents.front()) return;
  if (content != trace_.contents.back()) {
    text_bytes_ += sizeof(Content) + content.json.size();
    for (const ExtraField& field : content.fields) text_bytes_ += sizeof(field) + field.json.size();
    trace_.contents.push_back(std::move(content));
  }
  row_.content = static_cast<uint32_t>(trace_.contents.size() - 1);
}

void TraceBuilder::ignore(std::string_view field) {
  if (ignored_.size() < 8) ignored_.insert(in_quotes(field));
}

void TraceBuilder::rebase() {
  Nanos first = Nanos::max();
  Nanos last = Nanos::min();
  for (const Row& row : trace_.rows) {
    if (!row.timed) continue;
    first = std::min(first, row.time);
    last = std::max(last, row.time);
  }
  if (!first_stamp_ || last < first) return;
  for (Row& row : trace_.rows) row.time = row.timed ? row.time - first : 0ns;
  const Nanos unit = first_stamp_->form == Timestamp::Form::number ? time_unit() : 1s;
  trace_.origin_ms =
      ((static_cast<double>(first_stamp_->whole) + first_stamp_->fraction) * to_ms(unit)) +
      to_ms(first);
  const auto doubt = doubt_about_unit(*first_stamp_, time_format_, rows_seen_, last - first);
  if (doubt && !options_.time_unit) findings_.warnings.push_back(*doubt);
}

void TraceBuilder::add_notices() {
  auto& notices = findings_.notices;
  if (empty_outputs_ > 0) {
    notices.push_back(fmt::format("output_length is 0 on {}: sent with a limit of 1 token",
                                  count_of(empty_outputs_, "row")));
  }
  std::map<std::string, std::string> by_spelling;
  for (const std::string& kind : trace_.kinds) {
    const std::string plain = lower_case(kind.substr(0, kind.find_last_not_of(".,;") + 1));
    const auto [twin, is_new] = by_spelling.try_emplace(plain, kind);
    if (is_new) continue;
    notices.push_back(
        fmt::format("the kinds {} and {} are counted apart; spell them alike to join them",
                    in_quotes(twin->second), in_quotes(kind)));
    break;
  }
  if (!ignored_.empty()) {
    notices.push_back("unknown fields are ignored: " +
                      join({ignored_.begin(), ignored_.end()}, ", "));
  }
}

Trace TraceBuilder::finish() {
  rebase();
  add_notices();
  return std::move(trace_);
}

}  // namespace replay
