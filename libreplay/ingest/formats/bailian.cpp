#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "ingest/formats/formats.hpp"

namespace replay {
namespace {

constexpr uint32_t bailian_block_size = 16;
constexpr int64_t no_parent = -1;

}  // namespace

void BailianReader::read(Json object, Row& row) {
  builder_.expect_times_as(TimeFormat::seconds);
  std::map<std::string, Json> fields;
  object.for_each_field(
      [&](std::string_view key, Json value) { fields[canonical_name(key)] = value; });
  const auto take = [&](const std::string& name) {
    const auto found = fields.extract(name);
    return found ? found.mapped() : Json();
  };
  const auto take_integer = [&](const std::string& name, std::optional<int64_t> if_absent) {
    const Json value = take(name);
    const auto number = whole_number(value);
    if (value.integer()) return value.integer().value_or(0);
    if (number && std::abs(*number) < 0x1p53) return static_cast<int64_t>(*number);
    if (value) {
      builder_.fault(name, shown(value), "is not a whole number; give an integer");
    } else if (!if_absent) {
      builder_.missing(name, "give an integer");
    }
    return if_absent.value_or(no_parent);
  };
  const int64_t id = take_integer("chat_id", std::nullopt);
  if (!parents_.emplace(id, take_integer("parent_chat_id", no_parent)).second && id != no_parent) {
    builder_.fault("chat_id", std::to_string(id),
                   "is on an earlier row too; give each row its own");
  }
  chat_ids_.resize(row.index + 1, id);
  row.turn = static_cast<uint32_t>(std::clamp<int64_t>(take_integer("turn", 1), 0, Row::none));
  builder_.read_time("timestamp", take("timestamp"));
  builder_.read_input("input_length", take("input_length"));
  builder_.read_output("output_length", take("output_length"));
  builder_.read_ids(take("hash_ids"));
  builder_.read_kind("type", take("type"));
  for (const auto& [name, value] : fields) builder_.ignore(name);
}

void BailianReader::finish() {
  Trace& trace = builder_.trace();
  trace.block_size = bailian_block_size;
  std::map<int64_t, uint32_t> sessions;  // By chat id, for every chat that has been visited.
  for (Row& row : trace.rows) {
    // Follows the parents up to a chat that has a session, to the root, or to a parent that the
    // file lacks. Giving each chat on the way a session also ends a cycle.
    const auto fresh = static_cast<uint32_t>(trace.sessions.size());
    std::vector<int64_t> path;
    int64_t id = chat_ids_[row.index];
    for (; id != no_parent && sessions.emplace(id, fresh).second;
         id = parents_.try_emplace(id, no_parent).first->second)
      path.push_back(id);
    row.session = id == no_parent ? fresh : sessions[id];
    for (const int64_t on_the_way : path) sessions[on_the_way] = row.session;
    // Each row's length and ids cover its whole history.
    if (row.session == fresh)
      trace.sessions.push_back({std::to_string(path.empty() ? id : path.back()), false});
  }
}

}  // namespace replay
