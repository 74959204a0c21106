#include "trace/copies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

/// How often one conversation is played at once.
struct Multiple {
  double copies = 1;
  uint32_t place = 0;  // Among the conversations from which a part of a copy is taken.
};

/// By conversation.
std::vector<Multiple> multiples_of(const Trace& trace, const Shaping& shaping) {
  std::map<uint32_t, Multiple> of_kind;
  for (const auto& [kind, factor] : shaping.kind_copies) {
    if (factor == 0) continue;
    const auto begins_with_it = [number = trace.find_kind(kind)](const Row& row) {
      return row.turn == 0 && row.kind == number;
    };
    if (const auto first = std::ranges::find_if(trace.rows, begins_with_it);
        first != trace.rows.end()) {
      of_kind[first->kind] = {shaping.copies * factor};
    } else {
      fail(
          "--for {}:copies: whole conversations are copied, and none that is sent begins with "
          "that kind; copy the kind that they begin with",
          kind);
    }
  }
  std::vector<Multiple> multiples;
  for (const Row& row : trace.rows) {
    if (row.turn > 0) continue;
    const auto own = of_kind.find(row.kind);
    multiples.push_back(own != of_kind.end() ? Multiple{own->second.copies, own->second.place++}
                                             : Multiple{shaping.copies, row.conversation});
  }
  return multiples;
}

/// How far a copy moves each conversation in time. It is rotated by a multiple of the golden ratio,
/// which spreads any number of copies evenly, among the start times that let its last timestamp
/// stay within the trace's.
std::vector<Nanos> moves_of_copy(const Trace& original, uint32_t number) {
  std::vector<Nanos> begins;
  std::vector<Nanos> ends;
  for (const Row& row : original.rows) {
    if (row.turn == 0) {
      begins.push_back(row.time);
      ends.push_back(row.time);
    }
    if (row.timed) ends[row.conversation] = row.time;
  }
  const Nanos span = std::ranges::max(ends);
  std::vector<Nanos> moves(begins.size());
  for (size_t i = 0; i < moves.size(); ++i) {
    const Nanos latest_begin = span - (ends[i] - begins[i]);
    moves[i] = scaled(latest_begin, std::fmod(number / std::numbers::phi, 1.0));
    if (begins[i] + moves[i] > latest_begin) moves[i] -= latest_begin;
  }
  return moves;
}

/// A lap begins one average gap after the last row of the lap before, so the rate stays the same.
Nanos length_of_lap(const Trace& trace, uint32_t laps) {
  if (laps == 1) return 0ns;
  std::set<Nanos> times;
  for (const Row& row : trace.rows) {
    if (row.timed || row.turn == 0) times.insert(row.time);
  }
  if (times.size() < 2)
    fail("--laps: all conversations begin at once, so a lap has no length; use --copies");
  const Nanos span = *times.rbegin() - *times.begin();
  const Nanos length = span + (span / (std::ssize(times) - 1));
  if (length > longest_time / laps) fail("--laps: the trace would last over 50 years; use fewer");
  return length;
}

void check_room(const Trace& trace, const std::vector<Multiple>& multiples, double most_copies,
                uint32_t laps) {
  const char* flag = laps > 1 ? "--laps" : "--copies";
  double bytes = 0;
  for (const Row& row : trace.rows) {
    const double times = multiples[row.conversation].copies * laps;
    bytes += times * static_cast<double>(sizeof(Row) + (row.id_count * sizeof(uint64_t)));
    if (times <= 1 && laps == 1) continue;
    if (trace.is_literal(row) && !trace.marks_own_text) {
      fail(
          "{}: rows that bring their own text would hit the cache of their originals; "
          "--mark-text sets them apart",
          flag);
    }
  }
  if (std::ceil(most_copies) * laps * trace.indexes_a_copy > limits::rows ||
      4 * bytes > static_cast<double>(memory_limit())) {
    fail("{}: {} copies are more than 50 M rows, or than memory holds; use fewer, or fewer rows",
         flag, format_plain(most_copies * laps));
  }
}

struct Copy {
  uint32_t in_lap = 0;
  uint32_t lap = 0;
  uint32_t number = 0;  // Counted on from lap to lap.
  Nanos start{};
};

void add_copy(const Trace& original, const std::vector<Multiple>& multiples, const Copy& copy,
              Trace& trace) {
  const uint32_t number = copy.number;
  const auto sessions_before = static_cast<uint32_t>(trace.sessions.size() - 1);
  for (const Session& session : std::span(original.sessions).subspan(1)) {
    trace.sessions.push_back(
        {number == 0 ? session.name : fmt::format("{}#{}", session.name, number), session.appends,
         number});
  }

  const std::vector<Nanos> moves = moves_of_copy(original, copy.in_lap);
  for (Row row : original.rows) {
    // A part of a copy is conversations spread evenly over it, from the first on. Each lap takes
    // others.
    const Multiple& multiple = multiples[row.conversation];
    const double place = (multiple.place / std::numbers::phi) + (copy.lap * std::numbers::sqrt2);
    if (std::fmod(place, 1.0) >= multiple.copies - copy.in_lap) continue;
    row.time += moves[row.conversation] + copy.start;
    const auto ids = original.ids_of(row);
    row.first_id = trace.ids.size();
    for (const uint64_t id : ids)
      trace.ids.push_back(number == 0 ? id : hash_numbers({number, id}));
    if (row.session != 0) row.session += sessions_before;
    row.index += number * trace.indexes_a_copy;
    trace.rows.push_back(row);
  }
}

}  // namespace

void overlay_copies(Trace& trace, const Shaping& shaping, std::vector<std::string>& changes) {
  const size_t changes_before = changes.size();
  const uint32_t laps = shaping.laps;
  if (shaping.copies != 1) {
    changes.push_back(fmt::format("overlaid {} copies, each with its own prefixes",
                                  format_plain(shaping.copies, 6)));
  }
  for (const auto& [kind, factor] : shaping.kind_copies) {
    if (factor != 0 && factor != 1)
      changes.push_back(fmt::format("multiplied the kind {} by {}", kind, format_plain(factor, 6)));
  }
  if (laps > 1) changes.push_back(fmt::format("made {} laps, each with its own prefixes", laps));
  if (changes.size() == changes_before) return;

  const std::vector<Multiple> multiples = multiples_of(trace, shaping);
  const double most_copies = std::ranges::max(multiples, {}, &Multiple::copies).copies;
  trace.indexes_a_copy = std::ranges::max(trace.rows, {}, &Row::index).index + 1;
  check_room(trace, multiples, most_copies, laps);
  const Nanos lap_length = length_of_lap(trace, laps);
  const Trace original{.rows = std::exchange(trace.rows, {}),
                       .ids = std::exchange(trace.ids, {}),
                       .sessions = std::exchange(trace.sessions, {Session()})};
  uint32_t number = 0;
  for (uint32_t lap = 0; lap < laps; ++lap) {
    for (uint32_t copy = 0; copy < most_copies; ++copy)
      add_copy(original, multiples, {copy, lap, number++, lap * lap_length}, trace);
  }
  reorder_and_link(trace);
}

}  // namespace replay
