#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "ingest/formats/formats.hpp"

namespace replay {

struct MooncakeReader::Fields {
  Json timestamp, input_length, output_length, hash_ids, kind;
  Json session_id, delay, context_mode, assistant_responses, has_last_reply;
  Json text_input, messages, tools, payload, extra;

  Json* named(std::string_view name) {
    static constexpr auto members = std::to_array<std::pair<std::string_view, Json Fields::*>>(
        {{"timestamp", &Fields::timestamp},
         {"input_length", &Fields::input_length},
         {"output_length", &Fields::output_length},
         {"hash_ids", &Fields::hash_ids},
         {"kind", &Fields::kind},
         {"session_id", &Fields::session_id},
         {"delay", &Fields::delay},
         {"context_mode", &Fields::context_mode},
         {"assistant_responses", &Fields::assistant_responses},
         {"has_last_reply", &Fields::has_last_reply},
         {"text_input", &Fields::text_input},
         {"messages", &Fields::messages},
         {"tools", &Fields::tools},
         {"payload", &Fields::payload},
         {"extra", &Fields::extra}});
    for (const auto& [known, member] : members) {
      if (known == name) return &(this->*member);
    }
    return nullptr;
  }
};

namespace {

using Mode = Content::Mode;

bool is_list_of_objects(Json list, std::string_view with_key = "") {
  bool all = static_cast<bool>(list.front());
  list.for_each_item(
      [&](Json item) { all &= item.is_object() && (with_key.empty() || item[with_key].string()); });
  return all;
}

}  // namespace

MooncakeReader::Fields MooncakeReader::find_fields(Json object) {
  Fields fields;
  object.for_each_field([&](std::string_view key, Json value) {
    if (!value) return;
    Json* field = fields.named(key);
    const std::string name = field != nullptr ? std::string(key) : canonical_name(key);
    if (field == nullptr) field = fields.named(name);
    if (field != nullptr) {
      if (*field && field->dump() != value.dump()) {
        builder_.fault(name, fmt::format("given twice, as {} and {};", shown(*field), shown(value)),
                       "keep one");
      }
      *field = value;
    } else if (name == "hash_id_scope") {
      builder_.fault(name,
                     "is a Weka trace's, but the first row is not one; keep a file to one format");
    } else if (name == "chat_id" || name == "parent_chat_id") {
      builder_.fault(name,
                     "is Bailian's, but the first row has no chat_id; keep a file to one format");
    } else if (name != "type") {
      builder_.ignore(key);
    } else if (value.text() != "mooncake_trace") {
      builder_.fault(name, shown(value), R"(is not "mooncake_trace"; for a label, use kind)");
    }
  });
  return fields;
}

Content MooncakeReader::read_content(const Fields& fields, Row& row) {
  Content content;
  const auto require = [&](bool holds, std::string_view field, std::string_view remedy) {
    if (!holds) builder_.fault(field, remedy);
  };
  const auto choose = [&](Mode mode, std::string_view field) {
    require(!fields.input_length && content.mode == Mode::generated, field,
            "a row has only one of input_length, text_input, messages and payload; keep one");
    content.mode = mode;
  };
  if (fields.text_input) {
    choose(Mode::text, "text_input");
    require(!fields.text_input.text().empty(), "text_input",
            "is not a text; give the prompt as a string");
    content.json = fields.text_input.dump();
  }
  if (fields.messages) {
    choose(Mode::messages, "messages");
    require(is_list_of_objects(fields.messages, "role"), "messages",
            R"(is not a list of messages; write it as [{"role": "user", "content": "..."}])");
    const std::string list = fields.messages.dump();
    content.json = list.substr(1, list.size() - 2);
  }
  if (fields.payload) {
    choose(Mode::payload, "payload");
    add_fields(fields.payload, content.fields);
    require(!content.fields.empty(), "payload",
            "is not a request; give the whole body as an object");
  }
  if (fields.tools) {
    require(content.mode == Mode::messages, "tools",
            "goes only with messages; remove it, or give them");
    require(is_list_of_objects(fields.tools), "tools",
            "is not a list of objects; give one tool or more");
    content.fields.push_back({"tools", fields.tools.dump()});
  }
  if (content.mode == Mode::generated) {
    builder_.read_input("input_length", fields.input_length);
    builder_.read_ids(fields.hash_ids);
  } else {
    require(!fields.hash_ids.front(), "hash_ids", "goes only with input_length; remove it");
    row.input_length = guess_tokens(content);
  }
  require(!fields.extra || fields.extra.is_object(), "extra",
          R"(is not an object; write it as {"temperature": 0})");
  require(!fields.extra["messages"] && !fields.extra["prompt"], "extra",
          "cannot set the prompt; give the row messages or a payload");
  add_fields(fields.extra, content.fields);
  return content;
}

void MooncakeReader::read_session(const Fields& fields, Mode mode, const Row& row) {
  if (mode == Mode::text) mode = Mode::generated;  // These two may be mixed.
  session_modes_.resize(std::max<size_t>(session_modes_.size(), row.session + 1), mode);
  if (session_modes_[row.session] != mode) {
    builder_.fault(
        "session_id",
        "a session may not mix messages, payloads and other rows; use one form for all its turns");
  }
  std::optional<bool>& appends = builder_.trace().sessions[row.session].appends;
  if (mode != Mode::generated && !appends) appends = false;
  if (fields.assistant_responses.text() == "live" && mode == Mode::messages) appends = true;
  if (fields.context_mode && mode == Mode::generated)
    appends = fields.context_mode.text().starts_with("deltas");
}

void MooncakeReader::read(Json object, Row& row) {
  const Fields fields = find_fields(object);
  const auto check_choice = [&](std::string_view field, Json value, std::string_view first,
                                std::string_view second) {
    if (!value || value.text() == first || value.text() == second) return;
    builder_.fault(field, shown(value),
                   fmt::format("is not supported; use {} or {}", first, second));
  };
  check_choice("assistant_responses", fields.assistant_responses, "recorded", "live");
  check_choice("context_mode", fields.context_mode, "message_array_with_responses",
               "deltas_without_responses");

  const Json id = fields.session_id;
  const std::string session = session_name(id);
  if (id && !id.string() && !id.number())
    builder_.fault("session_id", shown(id), "is not a name; use a string or a number");
  const bool is_later_turn = !session.empty() && !builder_.join_session(session);
  builder_.read_time("timestamp", fields.timestamp, is_later_turn);
  builder_.read_delay(fields.delay);

  Content content = read_content(fields, row);
  if (content.mode != Mode::payload) builder_.read_output("output_length", fields.output_length);
  row.has_last_reply = fields.has_last_reply.boolean() == true;
  if (fields.has_last_reply &&
      (!fields.has_last_reply.boolean() || content.mode != Mode::generated))
    builder_.fault("has_last_reply",
                   "takes true or false, and goes only with input_length; correct or remove it");
  builder_.read_kind("kind", fields.kind);
  if (!session.empty()) read_session(fields, content.mode, row);
  builder_.set_content(std::move(content));
}

}  // namespace replay
