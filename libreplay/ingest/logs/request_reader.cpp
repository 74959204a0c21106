#include "ingest/logs/request_reader.hpp"

#include <algorithm>
#include <new>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {
namespace {

bool opens_reply(const TextPiece& piece) {
  return piece.opens_message && piece.text == "assistant";
}

}  // namespace

uint64_t RequestReader::hash_of(LogField field) {
  const std::string label = fields_.label(field);
  return label.empty() ? 0 : hash_text(label);
}

uint16_t RequestReader::kind_of_row() {
  const std::string kind = printable(fields_.label(LogField::kind), limits::kind_bytes);
  const auto [entry, is_new] = kinds_.try_emplace(kind, static_cast<uint16_t>(kinds_.size()));
  if (is_new) log_.kinds.push_back(kind);
  if (kinds_.size() > limits::logged_kinds + 1)
    throw Unreadable(fmt::format(
        "{}: has over the limit of {} values, so it is no label; map kind to another field",
        fields_.path_of(LogField::kind), format_count(limits::logged_kinds)));
  return entry->second;
}

/// Notes the row's place in its tree of spans, and returns its id.
uint64_t RequestReader::note_span() {
  const uint64_t own = hash_of(LogField::span_id);
  if (own == 0) return 0;
  const uint64_t trace = hash_of(LogField::trace_id);
  const uint64_t span = hash_numbers({trace, own});
  // A call that a tool makes is not the call that asked for the tool.
  if (const uint64_t parent = hash_of(LogField::parent_span_id);
      parent != 0 && !is_one_of(fields_.label(LogField::operation), {"execute_tool", "TOOL"}))
    log_.span_parents[span] = hash_numbers({trace, parent});
  return span;
}

void RequestReader::read_turn_of_trace(LoggedRequest& request) {
  request.is_of_trace = true;
  request.delay = fields_.delay();
  request.has_last_reply = row_.at("has_last_reply").json.boolean() == true;
  const std::string_view mode = row_.at("context_mode").text();
  if (!row_.at("payload").is_empty() || !row_.at("messages").is_empty()) {
    request.appends = row_.at("assistant_responses").text() == "live";
  } else if (!mode.empty()) {
    request.appends = mode.starts_with("deltas");
  }
}

/// A transcript that names no session is one.
uint64_t RequestReader::session_of_row() {
  const uint64_t named = hash_of(LogField::session_id);
  return named == 0 && fields_.layout().rows == LogLayout::Rows::transcript ? log_.files.size()
                                                                            : named;
}

/// Null for any other row.
Transcript* RequestReader::note_line_of_transcript() {
  if (fields_.layout().rows != LogLayout::Rows::transcript) return nullptr;
  const auto time = fields_.time(LogField::timestamp);
  if (!time) return nullptr;
  Transcript& transcript = transcripts_[{log_.files.size(), session_of_row()}];
  transcript.note_line(fields_.label(LogField::speaker), *time);
  return &transcript;
}

void RequestReader::read_times(LoggedRequest& request) {
  const bool is_later_turn = request.is_of_trace && request.session != 0 &&
                             !trace_sessions_.insert(request.session).second;
  const auto start = fields_.time(LogField::timestamp);
  request.is_timed = start.has_value();
  log_.keeps_order |= !start || request.is_of_trace;
  if (start) {
    has_timed_ = true;
    request.start = *start;
    request.end = fields_.time(LogField::end_time).value_or(*start + fields_.duration());
  } else if (fields_.layout().rows == LogLayout::Rows::messages) {
    request.delay = fields_.delay();
  } else if (!is_later_turn && !options_.rate) {
    has_untimed_ = true;
    throw BadRow{fields_.path_of(LogField::timestamp), "missing; give the request its time"};
  }
}

void RequestReader::read_output(LoggedRequest& request) {
  using Source = LoggedRequest::OutputSource;
  request.choices = fields_.choices();
  if (request.usage.output > 0) return;
  const LogValue value = fields_.at(LogField::response);
  if (prompt_.read_token_ids(value, fields_.path_of(LogField::response), reply_ids_)) {
    request.output_length = static_cast<uint32_t>(reply_ids_.size());
    return;
  }
  reply_.clear();
  const Json parsed = row_.structure_of(value);
  const Json message = parsed.is_array() ? parsed.front() : parsed;
  if (!role_of(message).empty()) {
    reply_.add_message(message);
  } else if (value.json) {
    reply_.add_content(value.json);
  } else {
    reply_.add_text(value.cell);
  }
  if (reply_.has_text()) {
    request.output_length = whole_tokens(estimate_tokens(reply_.pieces()));
    request.output_source = Source::text;
  } else {
    request.output_length = fields_.count(LogField::max_tokens).value_or(0);
    request.output_source = request.output_length > 0 ? Source::limit : Source::unknown;
  }
}

/// A conversion takes about 600 bytes a request, plus a third of the text that no earlier prompt
/// had. A log that needs over half of the machine's memory is refused.
void RequestReader::keep(LoggedRequest request) {
  constexpr size_t bytes_a_request = sizeof(LoggedRequest) + 300;
  constexpr size_t bytes_a_unit = 8;
  static const uint64_t most_bytes = memory_limit() / 2;
  if (log_.requests.size() == limits::rows)
    throw Unreadable("the log has more than the limit of 50 M requests; split it");
  if ((log_.requests.size() * bytes_a_request) + (log_.index.units().size() * bytes_a_unit) >
      most_bytes)
    throw std::bad_alloc();
  request.place = static_cast<uint32_t>(log_.requests.size());
  log_.requests.push_back(request);
}

/// As the rows of a file for fine-tuning do.
bool RequestReader::holds_its_replies(const LoggedUsage& usage) {
  if (fields_.layout().rows == LogLayout::Rows::conversations) return true;
  const auto pieces = prompt_.text().pieces();
  const auto last = std::ranges::find_if(pieces.rbegin(), pieces.rend(), &TextPiece::opens_message);
  return last != pieces.rend() && opens_reply(*last) && usage.input == 0 && usage.output == 0 &&
         fields_.at(LogField::max_tokens).is_empty() && fields_.at(LogField::response).is_empty();
}

/// Each reply that follows another speaker answered a request with all the messages before it.
std::optional<Skip> RequestReader::add_conversation(LoggedRequest request) {
  const std::span<const TextPiece> pieces = prompt_.text().pieces();
  if (static_cast<size_t>(std::ranges::count_if(pieces, opens_reply)) > limits::logged_turns)
    throw BadRow{fields_.path_of(LogField::prompt),
                 fmt::format("has over the limit of {} turns; split the conversation",
                             format_count(limits::logged_turns))};
  const size_t before = log_.requests.size();
  request.session = hash_numbers({before});
  request.id = request.span = 0;
  request.is_of_trace = false;
  request.appends.reset();
  request.end = request.start;
  request.output_source = LoggedRequest::OutputSource::text;
  bool is_asked = false;
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (!piece->opens_message) continue;
    if (std::exchange(is_asked, !opens_reply(*piece) && piece->text != "system") &&
        opens_reply(*piece)) {
      const auto next = std::ranges::find_if(piece + 1, pieces.end(), &TextPiece::opens_message);
      request.prompt = prompt_.index_text({pieces.begin(), piece + 1});
      request.output_length = whole_tokens(estimate_tokens({piece, next}));
      keep(request);
    }
  }
  return log_.requests.size() > before ? std::nullopt : std::optional(Skip::other);
}

std::optional<Skip> RequestReader::read(uint32_t line) {
  const uint64_t span = note_span();
  Transcript* transcript = note_line_of_transcript();
  auto skip = fields_.reason_to_skip();
  if (skip && (skip != Skip::other_model || span == 0)) return skip;
  const auto usage = fields_.usage();
  if (!usage) return Skip::failed;
  prompt_.collect();
  if (prompt_.text().has_media()) skip = Skip::media;
  LoggedRequest request{
      .usage = *usage,
      .id = hash_of(LogField::response_id),
      .span = span,
      .line = line,
      .file = static_cast<uint32_t>(log_.files.size() - 1),
      .counts_one_choice = fields_.path_of(LogField::output_length) == "output_length",
      .skip = skip};
  const bool is_response = usage->output > 0 && !request.counts_one_choice;
  // Only a response's own `id` names a call. A dataset's rows may share one.
  if (!is_response && fields_.path_of(LogField::response_id) == "id") request.id = 0;
  if (skip && span == 0 && (request.id == 0 || !is_response)) return skip;
  if (usage->input == 0 && !prompt_.has_prompt()) {
    if (usage->output == 0) return Skip::other;
    throw BadRow{fields_.path_of(LogField::input_length),
                 "missing; give the prompt's length, or name its field with --map "
                 "input_length=NAME"};
  }

  request.session = session_of_row();
  request.previous_id = hash_of(LogField::previous_response_id);
  if (const std::string model = fields_.model(); !model.empty())
    request.model = static_cast<uint32_t>(hash_text(model));
  request.server = static_cast<uint32_t>(hash_of(LogField::server));
  request.operation = static_cast<uint32_t>(hash_of(LogField::operation));
  request.kind = kind_of_row();
  request.prefix_length = fields_.count(LogField::prefix_length);
  if (fields_.is_trace() &&
      !(is_response && contains(fields_.path_of(LogField::output_length), "usage.")))
    read_turn_of_trace(request);
  read_times(request);
  if (transcript != nullptr) {
    const auto [start, end] = transcript->note_usage(request.id);
    request.start = start;
    request.end = end;
    request.is_of_transcript = true;
  }
  const bool is_sent_as_it_is = request.is_of_trace && request.is_timed;
  if (!skip && !is_sent_as_it_is && holds_its_replies(*usage)) return add_conversation(request);
  read_output(request);
  if (skip != Skip::media) request.prompt = prompt_.index(request.usage);
  keep(request);
  return std::nullopt;
}

}  // namespace replay
