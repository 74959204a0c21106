#include "ingest/formats/builder.hpp"

#include <algorithm>
#include <new>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {

uint32_t guess_tokens(const Content& content) {
  size_t bytes = content.json.size();
  for (const ExtraField& field : content.fields) bytes += field.json.size();
  return static_cast<uint32_t>(std::clamp<size_t>(bytes / 4, 1, limits::tokens));
}

void require_format(const ReadOptions& options, std::string_view name) {
  if (options.format.value_or(std::string(name)) == name) return;
  throw Unreadable(fmt::format("this is a {}, not a {}; name that type, or give the right file",
                               name, options.format.value_or("")));
}

void add_fields(Json object, std::vector<ExtraField>& fields) {
  object.for_each_field([&](std::string_view name, Json value) {
    set_field(fields, {std::string(name), value.dump()});
  });
}

void UnknownFields::add(std::string_view name) {
  if (names_.size() < 8) names_.insert(in_quotes(name));
}

void UnknownFields::report(Findings& findings) const {
  if (names_.empty()) return;
  findings.notices.push_back("unknown fields are ignored: " +
                             join({names_.begin(), names_.end()}, ", "));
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
  } else {
    const auto [time, problem] = clock_.time_of(timestamp_in(value), time_unit());
    if (!problem.empty()) fault(field, shown(value), problem);
    row_.time = time;
  }
}

void TraceBuilder::read_delay(Json value) {
  if (!value) return;
  const auto [delay, problem] = turn_delay(number_in(value), time_unit());
  if (!problem.empty()) fault("delay", shown(value), problem);
  row_.delay = delay;
}

std::optional<uint32_t> TraceBuilder::read_length(std::string_view field, Json value,
                                                  bool may_be_zero) {
  const auto [length, problem] = token_count(number_in(value), may_be_zero);
  if (problem.empty()) return length;
  fault(field, shown(value), problem);
  return std::nullopt;
}

void TraceBuilder::read_input(std::string_view field, Json value) {
  if (value) {
    row_.input_length = read_length(field, value, false).value_or(0);
  } else {
    missing(field,
            "give the prompt's length in tokens, or take it from another field with `replay "
            "convert --map`");
  }
}

void TraceBuilder::read_output(std::string_view field, Json value) {
  if (!value) return;
  if (const auto length = read_length(field, value, true)) {
    if (*length == 0) ++empty_outputs_;
    row_.output_length = std::max(*length, 1U);
  }
}

void TraceBuilder::read_ids(Json value) {
  if (value && !value.is_array()) {
    fault("hash_ids", shown(value), "is not a list; write it as [1, 2, 3]");
  }
  std::optional<Json> bad;
  const size_t before = trace_.ids.size();
  value.for_each_item([&](const Json& item) {
    // Nearly all ids are plain numbers, which need no call.
    if (const int64_t number = item.integer().value_or(-1); number >= 0) {
      trace_.ids.push_back(static_cast<uint64_t>(number));
    } else if (const auto id = exact_id(item)) {
      trace_.ids.push_back(*id);
    } else if (!bad) {
      bad = item;
    }
  });
  row_.id_count += static_cast<uint32_t>(trace_.ids.size() - before);
  if (bad) fault("hash_ids", shown(*bad), "is not an exact id; use integers or strings");
}

void TraceBuilder::read_kind(std::string_view field, Json value) {
  if (value.is_object() || value.is_array()) {
    fault(field, shown(value), "is not a label; use a string such as \"chat\"");
    return;
  }
  const std::string kind =
      printable(value && !value.string() ? value.dump() : value.text(), limits::kind_bytes);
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

void TraceBuilder::rebase() {
  Nanos first = Nanos::max();
  Nanos last = Nanos::min();
  for (const Row& row : trace_.rows) {
    if (!row.timed) continue;
    first = std::min(first, row.time);
    last = std::max(last, row.time);
  }
  const std::optional<Timestamp>& origin = clock_.first();
  if (!origin || last < first) return;
  for (Row& row : trace_.rows) row.time = row.timed ? row.time - first : 0ns;
  const Nanos unit = origin->form == Timestamp::Form::number ? time_unit() : 1s;
  trace_.origin_ms =
      ((static_cast<double>(origin->whole) + origin->fraction) * to_ms(unit)) + to_ms(first);
  const auto doubt = doubt_about_unit(*origin, time_format_, rows_seen_, last - first);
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
  unknown_fields_.report(findings_);
}

Trace TraceBuilder::finish() {
  rebase();
  add_notices();
  return std::move(trace_);
}

}  // namespace replay
