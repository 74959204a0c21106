#include <algorithm>
#include <array>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "ingest/formats/formats.hpp"

namespace replay {
namespace {

constexpr auto turn_fields = std::to_array<std::string_view>(
    {"type", "text", "texts", "image", "images", "video", "videos", "timestamp", "delay", "role",
     "session_id", "output_length", "extra"});

/// `text` is one string. `texts` is a list of strings, or of objects that have them as `contents`.
std::vector<Json> values_in(Json turn, const std::string& name) {
  std::vector<Json> values;
  if (turn[name]) values.push_back(turn[name]);
  const Json list = turn[name + 's'];
  if (list && !list.is_array()) values.push_back(list);
  list.for_each_item([&](Json item) {
    if (!item["contents"].is_array()) values.push_back(item);
    item["contents"].for_each_item([&](Json content) { values.push_back(content); });
  });
  return values;
}

std::string message_of(std::string_view role, std::string_view content) {
  return fmt::format(R"({{"role":{},"content":{}}})", json_string(role), content);
}

}  // namespace

std::optional<std::string_view> TurnsReader::format_of(Json first_row) {
  for (const char* name : {"input_length", "text_input", "messages", "payload"}) {
    if (first_row[name]) return std::nullopt;
  }
  if (first_row["turns"].front().is_object()) return "multi_turn";
  for (const std::string name : {"text", "image", "audio", "video"}) {
    if (!values_in(first_row, name).empty()) return "single_turn";
  }
  return std::nullopt;
}

/// As JSON: one text is a string, and anything else a list of parts.
std::string TurnsReader::content_of(Json turn) {
  const std::vector<Json> texts = values_in(turn, "text");
  std::vector<std::string> parts;
  for (const Json text : texts) {
    if (text.text().empty()) builder_.fault("text", shown(text), "is not a text; give a string");
    parts.push_back(fmt::format(R"({{"type":"text","text":{}}})", text.dump()));
  }
  for (const std::string medium : {"image", "video"}) {
    for (const Json url : values_in(turn, medium)) {
      if (!url.text().starts_with("data:") && !contains(url.text(), "://"))
        builder_.fault(medium, shown(url),
                       "is not a URL, and no file that a row names is read; give a URL that the "
                       "server can reach, or a data: URL");
      parts.push_back(
          fmt::format(R"({{"type":"{0}_url","{0}_url":{{"url":{1}}}}})", medium, url.dump()));
    }
  }
  if (!values_in(turn, "audio").empty()) {
    builder_.fault("audio", "is not supported; remove it, or give the row as messages");
  } else if (parts.empty()) {
    builder_.missing("text", "give the turn's text");
  }
  return texts.size() == 1 && parts.size() == 1 ? texts.front().dump()
                                                : '[' + join(parts, ",") + ']';
}

void TurnsReader::read_turn(Json turn, Row& row, bool is_later, const std::string& system) {
  builder_.set_object(turn);
  turn.for_each_field([&](std::string_view name, Json value) {
    if (value && std::ranges::count(turn_fields, name) == 0) builder_.ignore(name);
  });
  builder_.read_time("timestamp", turn["timestamp"], is_later);
  builder_.read_delay(turn["delay"]);
  builder_.read_output("output_length", turn["output_length"]);
  builder_.read_kind("kind", {});

  Content content{Content::Mode::text, content_of(turn)};
  const std::string_view role = turn["role"].string().value_or("user");
  if (role != "user" || !system.empty() || !content.json.starts_with('"')) {
    content.mode = Content::Mode::messages;
    content.json = (system.empty() ? "" : system + ',') + message_of(role, content.json);
  }
  const Json extra = turn["extra"];
  if ((extra && !extra.is_object()) || extra["messages"] || extra["prompt"])
    builder_.fault("extra", R"(is not an object of other fields; write it as {"temperature": 0})");
  add_fields(extra, content.fields);
  row.input_length = guess_tokens(content);
  builder_.set_content(std::move(content));
}

void TurnsReader::read_conversation(Json object, Row& row) {
  std::vector<Json> turns;
  object["turns"].for_each_item([&](Json turn) { turns.push_back(turn); });
  if (turns.empty()) {
    builder_.fault("turns", R"(is not a list of turns; write it as [{"text": "..."}])");
    return;
  }
  // As in AIPerf, a leading system turn is no request of its own.
  std::string system;
  const Json first = turns.front();
  if (turns.size() > 1 && first["role"].text() == "system" && !first["output_length"] &&
      !first["timestamp"] && !first["delay"] && !first["extra"]) {
    system = message_of("system", content_of(first));
    turns.erase(turns.begin());
  }
  std::string session = session_name(object["session_id"]);
  if (session.empty()) session = fmt::format("session_{:06}", row.index);
  const uint32_t line = row.line;
  for (const Json& turn : turns) {
    const bool begins_row = &turn != turns.data();
    if (begins_row) builder_.end_row();
    Row& current = begins_row ? builder_.begin_row(line) : row;
    const bool is_later = !builder_.join_session(session);
    builder_.trace().sessions[current.session].appends = true;
    read_turn(turn, current, is_later, begins_row ? "" : system);
  }
}

void TurnsReader::read(Json object, Row& row) {
  if (object["turns"]) {
    read_conversation(object, row);
    return;
  }
  const std::string session = session_name(object["session_id"]);
  const bool is_later = !session.empty() && !builder_.join_session(session);
  // A session of single turns only keeps them in order.
  if (!session.empty()) builder_.trace().sessions[row.session].appends = false;
  read_turn(object, row, is_later, "");
}

}  // namespace replay
