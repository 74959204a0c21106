#include "trace/trace.hpp"

#include <algorithm>
#include <utility>

namespace replay {

void set_field(std::vector<ExtraField>& fields, ExtraField field) {
  std::erase_if(fields, [&](const ExtraField& old) { return old.name == field.name; });
  fields.push_back(std::move(field));
}

std::span<const uint64_t> Trace::ids_of(const Row& row) const {
  return std::span(ids).subspan(row.first_id, row.id_count);
}

Nanos Trace::last_timestamp() const {
  Nanos last{};
  for (const Row& row : rows) last = row.timed || row.turn == 0 ? std::max(last, row.time) : last;
  return last;
}

bool Trace::has_own_text() const {
  return std::ranges::any_of(rows, [&](const Row& row) { return is_literal(row); });
}

std::vector<PrefixTree::Node> Trace::blocks_of(const Row& row) const {
  return id_spaces[stream_of(row).id_space].blocks.nodes_of(turn_of(row).blocks);
}

std::vector<Message> Trace::messages_of(const Row& row) const {
  std::vector<Message> list{messages[turn_of(row).last_message]};
  while (const auto before = list.back().before) list.push_back(messages[*before]);
  std::ranges::reverse(list);
  return list;
}

}  // namespace replay
