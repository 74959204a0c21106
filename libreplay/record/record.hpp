#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "protocol/body.hpp"
#include "protocol/reply.hpp"
#include "record/metric.hpp"
#include "trace/misses.hpp"
#include "trace/trace.hpp"

namespace replay {

class Json;

BOOST_DEFINE_FIXED_ENUM_CLASS(Outcome, uint8_t, succeeded, failed, cancelled)

/// Where a request stands in an agent tree. The fields are as in AgentTurn and Stream.
struct TreePlace {
  std::string trace;
  StreamKind kind = StreamKind::root;
  uint32_t stream = 0;
  uint32_t outer_index = 0;
  std::optional<uint32_t> inner_index;
  std::optional<uint32_t> lane;
  uint32_t tree_requests = 0;  // All that were recorded, also if the run leaves some out.
  uint32_t message_count = 0;
  uint32_t ids = 0;
  uint32_t seen_ids = 0;
};

/// How many of a reply's chunks had come by a time, which counts from the request's start.
struct ChunkMark {
  Nanos time{};
  double chunks = 0;
};

/// What became of one request: a line of profile_export.jsonl. Instants are Unix times.
struct Record {
  uint64_t index = 0;  // The row's place in the trace file, from 0. Later laps count on from there.
  uint32_t trace_line = 0;  // 0 in another tool's records, as are the next two.
  uint32_t input_length = 0;
  uint32_t output_length = 0;
  uint32_t url_index = 0;
  uint32_t conversation = 0;  // Numbered as they began.
  uint32_t turn = 0;
  uint32_t lap = 0;
  uint32_t first_read_chunks = 0;  // How many chunks came in the same read as the first.
  uint32_t late_chunks = 0;        // See Reply.
  // Where `input_length` is a guess: the tokens in it that we generated, and those of this row's
  // own text.
  uint32_t generated_length = 0;
  uint32_t own_text_length = 0;
  /// Made before the first chunk, beyond one, or after the last, or for a further choice.
  uint32_t untimed_tokens = 0;
  uint32_t hidden_tokens = 0;  // Counted by the server, but too many for the text that it streamed.
  uint32_t doubted_tokens = 0;  // The same, where the text is too rough a measure to be sure.
  LengthRule own_output_rule = LengthRule::exact;  // By the fields of the row and of its kind.
  std::optional<uint64_t> prefix_from;  // The index of the latest row with its ideal hit.
  std::optional<Miss> miss;             // Only in a recording.
  bool resent = false;
  bool warmup = false;
  bool simulated = false;
  bool was_spread = false;      // Its user paused before it, to get out of step with the others.
  bool length_guessed = false;  // `input_length` is of the row's own text, or has its history.
  bool estimated = false;       // The server did not count its tokens.
  bool garbled = false;         // An event of its reply was broken JSON.
  std::string kind;
  std::string model;  // As JSON, since a row may give it.
  std::string session;
  std::shared_ptr<const TreePlace> tree;  // Null in any other trace.

  std::optional<Nanos> due;
  Nanos start{};
  std::optional<Nanos> headers;
  Nanos end{};
  std::vector<Nanos> chunks;  // When each chunk of content came, counted from `start`.
  // What is kept of `chunks` once a run is loaded. The gap of a failed request may last until its
  // end.
  std::optional<Nanos> first_chunk;
  std::vector<ChunkMark> chunk_marks;  // Between two of them, the chunks came at an even pace.
  Nanos before_longest_gap{};
  Nanos longest_gap{};
  uint32_t stalls = 0;  // See results/mix/reading.hpp for these two.
  double fluidity = 0;

  Metrics metrics;
  std::optional<Failure> failure;

  /// Another tool's records do not say when a request was due.
  [[nodiscard]] Nanos due_or_start() const { return due.value_or(start); }
  /// The prompt's tokens by the trace or, where that does not know, by the server.
  [[nodiscard]] std::optional<double> known_length() const {
    return input_length > 0 && !length_guessed ? std::optional<double>(input_length)
                                               : metrics[Metric::input_tokens];
  }
  /// A time that counts from when the request was due, less its wait for the turn before it.
  [[nodiscard]] std::optional<double> from_ready(Metric from_due) const {
    const auto time = metrics[from_due];
    return time ? std::optional(*time - metrics[Metric::turn_wait].value_or(0)) : std::nullopt;
  }
  /// Whether it was to stream more than `few` tokens, and their pace is unknown. See
  /// record/measure.hpp. So few may well come in one chunk, from a server that decodes
  /// speculatively.
  [[nodiscard]] bool lacks_itl(double few = 8) const {
    const double tokens = estimated ? output_length : metrics[Metric::output_tokens].value_or(0);
    return !failure && tokens > few && !metrics[Metric::itl];
  }

  [[nodiscard]] std::optional<uint32_t> lane() const { return tree ? tree->lane : std::nullopt; }
  /// "trace_0001::sa:a turn 3", or "" outside an agent tree.
  [[nodiscard]] std::string turn_name() const {
    return tree ? session + " turn " + std::to_string(turn) : "";
  }
  [[nodiscard]] bool overflowed() const {
    return failure && failure->cause == Cause::context_overflow;
  }

  [[nodiscard]] Outcome outcome() const {
    if (!failure) return Outcome::succeeded;
    return failure->cause == Cause::cancelled ? Outcome::cancelled : Outcome::failed;
  }
};

/// The X-Request-ID of a row: a UUID that differs between runs even if their seeds are the same.
std::string request_id(std::string_view run_id, uint64_t index);
/// The X-Correlation-ID of a conversation or, in an agent tree, of one of its streams.
std::string correlation_id(std::string_view run_id, uint32_t conversation, uint32_t stream = 0);
/// The name of its session in the trace, or else one of its own.
std::string conversation_id(const Record& record);
/// What stands for `run_id` in the ids of the warm-up, unless that is the lanes' own.
std::string warmup_id(std::string_view run_id);

void write_failure(JsonWriter& json, const Failure& failure);
/// Appends one line.
void write_record(std::string& out, const Record& record, std::string_view run_id);

/// Reads one of our lines or AIPerf's; nothing for a request outside the measured phase. Throws an
/// Error that names the field.
std::optional<Record> read_record(Json line);

}  // namespace replay
