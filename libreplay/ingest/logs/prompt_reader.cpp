#include "ingest/logs/prompt_reader.hpp"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ingest/rows/decode.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

/// An attribute such as gen_ai.prompt.12.content, of instrumentation that writes no lists.
struct NumberedField {
  uint64_t number = 0;
  std::string_view rest;  // ".content"
  LogValue value;
};

/// By number, with each message's role first.
std::vector<NumberedField> numbered_fields(const LogRow& row,
                                           std::initializer_list<std::string_view> prefixes) {
  std::vector<NumberedField> fields;
  for (const auto& [name, value] : row.fields()) {
    const auto* prefix =
        std::ranges::find_if(prefixes, [&](std::string_view one) { return name.starts_with(one); });
    if (prefix == prefixes.end()) continue;
    NumberedField field{.value = value};
    const auto [rest, error] =
        std::from_chars(name.begin() + prefix->size(), name.end(), field.number);
    field.rest = {rest, name.end()};
    // OpenInference has one more level.
    if (constexpr std::string_view level = ".message."; field.rest.starts_with(level))
      field.rest.remove_prefix(level.size() - 1);
    if (error == std::errc()) fields.push_back(field);
  }
  std::ranges::sort(fields, {}, [](const NumberedField& field) {
    return std::tuple(field.number, field.rest != ".role", field.rest);
  });
  return fields;
}

bool has_anthropics_schema(Json tools) {
  bool found = false;
  tools.for_each_item([&](Json tool) { found |= static_cast<bool>(tool["input_schema"]); });
  return found;
}

}  // namespace

bool PromptReader::read_token_ids(const LogValue& value, std::string_view path,
                                  std::vector<uint64_t>& ids) {
  ids.clear();
  // Only in a table is a text of numbers taken for a list.
  const Json list = row_.separator() ? row_.structure_of(value) : value.json;
  // Digits in quotes are ids only under a name that says so.
  if (!(path.ends_with("ids") ? number_in(list.front()) : list.front().number())) return false;
  list.for_each_item([&](Json item) {
    const auto id = exact_id(item);
    if (!id || ids.size() == limits::tokens)
      throw BadRow{"token ids", "one is not an integer, or they are over the limit of 16 M"};
    ids.push_back(*id);
  });
  return true;
}

void PromptReader::add_system() {
  const LogValue system = fields_.at(LogField::system);
  if (system.is_empty()) return;
  system_is_apart_ = true;
  text_.open_message("system");
  if (const Json parts = row_.structure_of(system)) {
    text_.add_content(parts);
  } else {
    text_.add_text(system.text());
  }
}

/// Only the first call for a row adds them.
void PromptReader::add_tools() {
  if (std::exchange(has_added_tools_, true)) return;
  const size_t before = text_.pieces().size();
  const Json tools = row_.structure_of(fields_.at(LogField::tools));
  if (tools.is_object()) text_.add_data(tools);
  tools.for_each_item([&](Json tool) {
    if (tool["defer_loading"].boolean() != true)
      text_.add_data(tool);  // Such a tool is not in the prompt.
  });
  if (text_.pieces().size() == before) add_numbered_tools();
  text_.mark_tools_after(before);
  has_tools_ = text_.pieces().size() > before;
}

void PromptReader::add_numbered_tools() {
  for (const NumberedField& field : numbered_fields(row_, {"llm.request.functions.", "llm.tools."}))
    text_.add_text(field.value.text());
}

void PromptReader::add_numbered_messages() {
  std::string_view role;
  for (const auto& [number, rest, value] :
       numbered_fields(row_, {"gen_ai.prompt.", "llm.input_messages."})) {
    if (rest == ".role") {
      role = value.text();
      if (!is_system_role(role)) add_tools();
      text_.open_message(role);
    } else if (rest.ends_with(".image.url")) {
      text_.add_medium(value.text());
    } else if (rest == ".content" || rest.ends_with(".arguments") || rest.ends_with(".text")) {
      // A list of content parts is written as a string too.
      const Json parts = rest == ".content" && role != "tool" ? row_.structure_of(value) : Json();
      const Json first = parts.front();
      const bool has_parts =
          first["type"] && (first["text"] || first["source"] || first[first["type"].text()]);
      has_parts ? text_.add_content(parts) : text_.add_text(value.text());
    }
  }
}

/// Anthropic lays out the tools, the system prompt and the messages. Chat templates put the tools
/// at the end of the system message.
void PromptReader::collect_text(const LogValue& value) {
  // A recording knows its server, and an engine uses its template for Anthropic's API too.
  if (fields_.is_anthropics() ||
      (!log_.is_verbatim && has_anthropics_schema(row_.structure_of(fields_.at(LogField::tools)))))
    add_tools();
  add_system();
  const bool is_input = fields_.path_of(LogField::prompt).ends_with("input");
  if (is_input) {
    add_tools();
    header_pieces_ = text_.pieces().size();
  }
  Json messages = row_.structure_of(value);
  if (messages["messages"]) messages = messages["messages"];
  if (value.is_empty()) {
    const size_t before = text_.pieces().size();
    add_numbered_messages();
    if (text_.pieces().size() == before) text_.clear();  // A system prompt alone is no prompt.
  } else if (messages.front().is_object() &&
             (value.json.is_array() || !role_of(messages.front()).empty())) {
    messages.for_each_item([&](Json message) {
      if (!is_system_role(role_of(message))) add_tools();
      text_.add_message(message);
    });
    add_tools();
  } else if (!messages && value.text().starts_with("[{") &&
             fields_.path_of(LogField::prompt).ends_with("messages")) {
    text_.clear();  // A logger has cut the list's JSON short.
  } else {
    add_tools();
    if (!text_.pieces().empty() || (is_input && log_.is_verbatim)) text_.open_message("user");
    value.json ? text_.add_content(value.json) : text_.add_text(value.cell);
  }
}

void PromptReader::collect_hashes() {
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

void PromptReader::collect() {
  text_.clear();
  header_pieces_ = 0;
  has_added_tools_ = has_tools_ = system_is_apart_ = false;
  LogValue value = fields_.at(LogField::prompt);
  // In the Responses API, `prompt` names a stored template.
  if (const std::string_view path = fields_.path_of(LogField::prompt);
      value.json["id"] && path.ends_with("prompt"))
    value = row_.at(fmt::format("{}input", path.substr(0, path.rfind("prompt"))));
  if (!read_token_ids(value, fields_.path_of(LogField::prompt), token_ids_)) collect_text(value);
  collect_hashes();
}

LoggedPrompt PromptReader::index_hashes(uint32_t tokens) {
  const std::string path(fields_.path_of(LogField::hash_ids));
  const uint32_t size =
      fields_.count(LogField::block_size).value_or(options_.block_size.value_or(0));
  if (size == 0 && !fields_.is_trace())
    throw Unreadable(path +
                     ": the log does not say how many tokens an id stands for; pass --block-size");
  if (tokens == 0)
    throw BadRow{fields_.path_of(LogField::input_length), "missing; give the prompt's length"};
  if ((hashes_.size() - 1) * size >= tokens)
    throw BadRow{path, fmt::format("are too many for the prompt at {} tokens a block; correct the "
                                   "row, or pass --block-size",
                                   size)};
  hashes_.front() = hash_numbers({hashes_.front(), size});
  return {
      .entry = log_.index.add_keys(hashes_), .unit_tokens = size, .form = LoggedPrompt::Form::keys};
}

LoggedPrompt PromptReader::index_token_ids(uint32_t tokens) {
  const uint32_t size = options_.block_size.value_or(ConvertOptions::usual_block_size);
  keys_.clear();
  for (size_t from = 0; from + size <= std::min<size_t>(token_ids_.size(), tokens); from += size) {
    keys_.push_back(
        hash_text({reinterpret_cast<const char*>(&token_ids_[from]), size * sizeof(uint64_t)}));
  }
  return {
      .entry = log_.index.add_keys(keys_), .unit_tokens = size, .form = LoggedPrompt::Form::keys};
}

LoggedPrompt PromptReader::index_text(std::span<const TextPiece> pieces) {
  LoggedPrompt prompt{.entry = log_.index.add_text(pieces),
                      .header = log_.index.add_text(pieces.first(header_pieces_)).units,
                      .form = LoggedPrompt::Form::text};
  const double estimate = log_.index.estimate(prompt.entry.units);
  if (estimate > limits::tokens)
    throw BadRow{fields_.path_of(LogField::prompt),
                 "is over the limit of 16 M tokens; remove the row"};
  double bytes = 0;
  for (const TextPiece& piece : pieces) {
    bytes += static_cast<double>(piece.text.size() + piece.cut_before);
    prompt.is_chat |= piece.opens_message;
    prompt.is_cut |= piece.cut_before > 0;
  }
  if (prompt.is_chat) prompt.outline = log_.outlines.add(pieces, system_is_apart_);
  // Tokenizers differ, most of all on digits and on scripts other than Latin, and a template adds
  // text of its own, the more so for tools. No such difference reaches a factor of two.
  const double by_size = bytes / 5;
  // Many models drop the thinking of earlier turns.
  const double kept = 1 - (static_cast<double>(text_.thinking_bytes()) / std::max(bytes, 1.0));
  // A usage under half the text's size, or over twice it plus a template, contradicts the text.
  const double of_template = has_tools_ ? 600 : 64;
  prompt.least_tokens = whole_tokens((std::min(estimate, by_size) * kept / 2) - 16);
  prompt.most_tokens = whole_tokens((2 * std::max(estimate, by_size)) + of_template);
  return prompt;
}

LoggedPrompt PromptReader::index(LoggedUsage& usage) {
  if (!hashes_.empty()) return index_hashes(usage.input);
  if (!token_ids_.empty()) {
    if (usage.input == 0) usage.input = static_cast<uint32_t>(token_ids_.size());
    return index_token_ids(usage.input);
  }
  if (!text_.has_text()) return {};
  if (std::ranges::any_of(text_.pieces(), &TextPiece::opens_message))
    text_.open_message("assistant");
  return index_text(text_.pieces());
}

}  // namespace replay
