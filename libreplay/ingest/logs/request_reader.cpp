#include "ingest/logs/request_reader.hpp"

#include <algorithm>
#include <cmath>
#include <new>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

constexpr uint32_t converted_block_size = 16;  // vLLM's.

uint32_t reply_length(std::span<const TextPiece> pieces) {
  return static_cast<uint32_t>(
      std::clamp<double>(std::round(estimate_tokens(pieces)), 1, limits::tokens));
}

bool opens_reply(const TextPiece& piece) {
  return piece.opens_message && piece.text == "assistant";
}

/// A log may keep a placeholder, or only the last message, of a prompt that its usage counts whole.
bool can_explain(std::span<const TextPiece> pieces, uint32_t tokens) {
  size_t bytes = 0;
  for (const TextPiece& piece : pieces) bytes += piece.text.size();
  return tokens <= (4 * bytes) + 64;
}

}  // namespace

bool RequestReader::collect_token_ids(const LogValue& value, std::vector<uint64_t>& ids) {
  ids.clear();
  // Only in a table is a text of numbers taken for a list.
  const Json list = row_.separator() ? row_.structure_of(value) : value.json;
  if (!list.front().number()) return false;
  list.for_each_item([&](Json item) {
    const auto id = exact_id(item);
    if (!id || ids.size() == limits::tokens)
      throw BadRow{"token ids", "one is not an integer, or they are over the limit of 16 M"};
    ids.push_back(*id);
  });
  return true;
}

void RequestReader::collect_messages(Json messages) {
  const LogValue system = fields_.at(LogField::system);
  if (!system.is_empty()) {
    prompt_.open_message("system");
    if (const Json parts = row_.structure_of(system)) {
      prompt_.add_content(parts);
    } else {
      prompt_.add_text(system.text());
    }
  }
  // Templates put the tools at the end of the system message.
  Json tools = row_.structure_of(fields_.at(LogField::tools));
  messages.for_each_item([&](Json message) {
    const std::string_view role = role_of(message);
    if (role != "system" && role != "developer") prompt_.add_tools(std::exchange(tools, {}));
    prompt_.add_message(message);
  });
  prompt_.add_tools(tools);
}

/// Older instrumentation has gen_ai.prompt.0.role, gen_ai.prompt.0.content and so on.
void RequestReader::collect_numbered_messages() {
  for (const auto& [name, value] : row_.fields()) {
    if (!name.starts_with("gen_ai.prompt.")) continue;
    if (name.ends_with(".role")) prompt_.open_message(value.text());
    if (name.ends_with(".content") || name.ends_with(".arguments")) prompt_.add_text(value.text());
  }
}

void RequestReader::collect_prompt() {
  prompt_.clear();
  const LogValue value = fields_.at(LogField::prompt);
  if (collect_token_ids(value, token_ids_)) return;
  if (value.is_empty()) {
    collect_numbered_messages();
    return;
  }
  Json messages = row_.structure_of(value);
  if (messages["messages"]) messages = messages["messages"];
  if (messages.front().is_object() &&
      (value.json.is_array() || !role_of(messages.front()).empty())) {
    collect_messages(messages);
    return;
  }
  collect_messages({});
  if (!prompt_.pieces().empty()) prompt_.open_message("user");
  if (value.json) {
    prompt_.add_content(value.json);
  } else {
    prompt_.add_text(value.cell);
  }
}

void RequestReader::collect_hashes() {
  hashes_.clear();
  const LogValue value = fields_.at(LogField::hash_ids);
  const auto refuse = [&] {
    throw BadRow{fields_.path_of(LogField::hash_ids),
                 "is not a list of exact ids; give integers or strings, in full"};
  };
  if (value.json.is_object() || has_lost_digits(value.text()) || contains(value.text(), "..."))
    refuse();
  for (const std::string_view id : items_of(value.text())) hashes_.push_back(hash_text(id));
  value.json.for_each_item([&](Json item) {
    const auto id = item.unsigned_integer() ? item.unsigned_integer() : exact_id(item);
    if (!id) refuse();
    hashes_.push_back(id.value_or(0));
  });
}

SharedPrefixes& RequestReader::prefixes(std::optional<uint32_t> block_size_of_log) {
  if (!log_.prefixes) {
    log_.prefixes = std::make_unique<SharedPrefixes>(
        options_.block_size.value_or(block_size_of_log.value_or(converted_block_size)));
  }
  return *log_.prefixes;
}

uint16_t RequestReader::kind_of_row() {
  const std::string kind = printable(fields_.label(LogField::kind), 200);
  const auto [entry, is_new] = kinds_.try_emplace(kind, static_cast<uint16_t>(kinds_.size()));
  if (is_new) log_.kinds.push_back(kind);
  if (kinds_.size() > limits::logged_kinds + 1)
    throw Unreadable(fmt::format(
        "{}: has over the limit of {} values, so it is no label; map kind to another field",
        fields_.path_of(LogField::kind), format_count(limits::logged_kinds)));
  return entry->second;
}

LoggedRequest RequestReader::begin_request() {
  const auto start = fields_.time(LogField::timestamp);
  if (!start && !is_timed_ && !options_.rate)
    throw Unreadable(
        "its first request has no time; give the conversations a second with --rate R, or name the "
        "field with --map timestamp=NAME");
  if (!start && is_timed_ == true)
    throw BadRow{fields_.path_of(LogField::timestamp), "missing; give the request its time"};
  if (!is_timed_) is_timed_ = start.has_value();

  LoggedRequest request{.kind = kind_of_row()};
  if (is_timed_ == true) {
    request.start = start.value_or(0ns);
    request.end = fields_.time(LogField::end_time).value_or(request.start);
  }
  if (const std::string id = fields_.label(LogField::session_id); !id.empty()) {
    const auto [entry, is_new] = sessions_.try_emplace(hash_text(id), session_count_ + 1);
    if (is_new) ++session_count_;
    request.session = entry->second;
  }
  return request;
}

SharedPrefixes::Prompt RequestReader::place_hashes(std::optional<uint32_t> tokens) {
  const std::string path = fields_.path_of(LogField::hash_ids);
  const auto logged_size = fields_.count(LogField::block_size);
  const uint32_t size = logged_size.value_or(options_.block_size.value_or(0));
  if (size == 0)
    throw Unreadable(path +
                     ": the log does not say how many tokens an id stands for; pass --block-size");
  if (!tokens)
    throw BadRow{fields_.path_of(LogField::input_length), "missing; give the prompt's length"};
  if ((hashes_.size() - 1) * size >= *tokens)
    throw BadRow{path, fmt::format("are too many for the prompt at {} tokens a block; correct the "
                                   "row, or pass --block-size",
                                   size)};
  return prefixes(size).add_keys(hashes_, size, *tokens);
}

SharedPrefixes::Prompt RequestReader::place_prompt(LoggedRequest& request,
                                                   std::optional<uint32_t> tokens) {
  if (!hashes_.empty()) return place_hashes(tokens);
  if (!token_ids_.empty()) {
    const uint32_t size = prefixes().block_size();
    const auto length = tokens.value_or(static_cast<uint32_t>(token_ids_.size()));
    scratch_.clear();
    for (size_t from = 0; from + size <= std::min<size_t>(token_ids_.size(), length);
         from += size) {
      scratch_.push_back(
          hash_text({reinterpret_cast<const char*>(&token_ids_[from]), size * sizeof(uint64_t)}));
    }
    return prefixes().add_keys(scratch_, size, length);
  }
  if (!prompt_.pieces().empty() && !prompt_.is_redacted() &&
      (!tokens || can_explain(prompt_.pieces(), *tokens))) {
    request.is_chat = std::ranges::any_of(prompt_.pieces(), &TextPiece::opens_message);
    if (request.is_chat) prompt_.open_message("assistant");
    if (!tokens) ++conversion_.estimated_inputs;
    return prefixes().add_text(prompt_.pieces(), tokens);
  }
  const auto shared = fields_.count(LogField::prefix_length);
  if (!shared || request.session == 0) {
    ++conversion_.unknown_prefixes;
    return {.tokens = tokens.value_or(1)};
  }
  PrefixTree::Path& last = last_blocks_[request.session];
  const SharedPrefixes::Prompt prompt = prefixes().add_after(last, *shared, tokens.value_or(1));
  last = prompt.blocks;
  return prompt;
}

uint32_t RequestReader::output_without_usage() {
  const LogValue value = fields_.at(LogField::response);
  if (collect_token_ids(value, scratch_)) return static_cast<uint32_t>(scratch_.size());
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
  if (!reply_.pieces().empty() && !reply_.is_redacted()) {
    ++conversion_.estimated_outputs;
    return reply_length(reply_.pieces());
  }
  const uint32_t limit = fields_.count(LogField::max_tokens).value_or(0);
  ++(limit > 0 ? conversion_.outputs_from_limit : conversion_.unknown_outputs);
  return limit;
}

void RequestReader::keep(LoggedRequest request) {
  constexpr size_t bytes_a_request = 200;
  constexpr size_t bytes_a_node = 8;
  static const uint64_t most_bytes = memory_limit() / 2;
  if (request.prompt.tokens > limits::tokens)
    throw BadRow{fields_.path_of(LogField::prompt),
                 "is over the limit of 16 M tokens; remove the row"};
  if (log_.requests.size() == limits::rows)
    throw Unreadable("the log has more than the limit of 50 M requests; split it");
  const size_t nodes = size_t{prefixes().units().size()} + prefixes().blocks().size();
  if ((log_.requests.size() * bytes_a_request) + (nodes * bytes_a_node) > most_bytes)
    throw std::bad_alloc();
  request.place = static_cast<uint32_t>(log_.requests.size());
  log_.requests.push_back(request);
}

/// Each reply that follows another speaker answered a request with all the messages before it.
std::optional<Skip> RequestReader::add_conversation(LoggedRequest request) {
  const std::span<const TextPiece> pieces = prompt_.pieces();
  if (static_cast<size_t>(std::ranges::count_if(pieces, opens_reply)) > limits::logged_turns)
    throw BadRow{fields_.path_of(LogField::prompt),
                 fmt::format("has over the limit of {} turns; split the conversation",
                             format_count(limits::logged_turns))};
  request.session = ++session_count_;
  request.is_chat = true;
  request.end = request.start;
  const size_t before = log_.requests.size();
  bool is_asked = false;
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    if (!piece->opens_message) continue;
    if (std::exchange(is_asked, !opens_reply(*piece) && piece->text != "system") &&
        opens_reply(*piece)) {
      const auto next = std::ranges::find_if(piece + 1, pieces.end(), &TextPiece::opens_message);
      request.prompt = prefixes().add_text({pieces.begin(), piece + 1}, std::nullopt);
      request.output_length = reply_length({piece, next});
      keep(request);
      ++conversion_.estimated_inputs;
      ++conversion_.estimated_outputs;
    }
  }
  return log_.requests.size() > before ? std::nullopt : std::optional(Skip::other);
}

std::optional<Skip> RequestReader::read() {
  if (const auto skip = fields_.reason_to_skip()) return skip;
  const auto input = fields_.count(LogField::input_length);
  const auto output = fields_.count(LogField::output_length);
  if (input == 0U || output == 0U) return Skip::failed;
  collect_prompt();
  collect_hashes();
  if (prompt_.has_media()) return Skip::media;
  const bool has_text = !prompt_.pieces().empty() && !prompt_.is_redacted();
  if (!input && !has_text && token_ids_.empty() && hashes_.empty()) {
    if (!output) return Skip::other;
    throw BadRow{fields_.path_of(LogField::input_length),
                 "missing; give the prompt's length, or name its field with --map "
                 "input_length=NAME"};
  }

  LoggedRequest request = begin_request();
  if (const std::string model = fields_.label(LogField::model); !model.empty()) {
    models_.insert(hash_text(model));
    conversion_.models = models_.size();
  }
  const auto pieces = prompt_.pieces();
  const auto last = std::ranges::find_if(pieces.rbegin(), pieces.rend(), &TextPiece::opens_message);
  const bool holds_its_reply = last != pieces.rend() && opens_reply(*last) && !input && !output &&
                               fields_.at(LogField::max_tokens).is_empty() &&
                               fields_.at(LogField::response).is_empty();
  if (fields_.layout().rows == LogLayout::Rows::conversations || holds_its_reply)
    return add_conversation(request);
  request.output_length = output ? *output : output_without_usage();
  request.prompt = place_prompt(request, input);
  keep(request);
  return std::nullopt;
}

}  // namespace replay
