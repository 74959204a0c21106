#include "trace/trace.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {

void set_field(std::vector<ExtraField>& fields, ExtraField field) {
  std::erase_if(fields, [&](const ExtraField& old) { return old.name == field.name; });
  fields.push_back(std::move(field));
}

std::string_view field_named(const std::vector<ExtraField>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &ExtraField::name);
  return found != fields.end() ? found->json : std::string_view();
}

std::string_view Trace::field_of(const Row& row, std::string_view name) const {
  const Content& content = contents[row.content];
  std::string_view json = field_named(content.fields, name);
  if (content.mode == Content::Mode::payload) return json;  // It is sent as it stands.
  if (const auto own = kind_fields.find(row.kind); json.empty() && own != kind_fields.end())
    json = field_named(own->second, name);
  return json.empty() ? field_named(run_fields, name) : json;
}

std::optional<uint32_t> Trace::find_kind(std::string_view label) const {
  const auto found = std::ranges::find(kinds, label, kind_label);
  if (found == kinds.end()) return std::nullopt;
  return static_cast<uint32_t>(found - kinds.begin());
}

std::vector<uint32_t> Trace::kinds_in_use() const {
  std::set<uint32_t> numbers;
  for (const Row& row : rows) numbers.insert(row.kind);
  return {numbers.begin(), numbers.end()};
}

uint32_t Trace::kind_named(std::string_view label, std::string_view flag) const {
  std::vector<std::string> labels;
  for (const uint32_t number : kinds_in_use()) {
    if (labels.emplace_back(kind_label(kinds[number])) == label) return number;
  }
  fail("{}: no row has the kind {}; the kinds are {}", flag, in_quotes(label),
       printable(join(labels, ", "), 400));
}

std::span<const uint64_t> Trace::ids_of(const Row& row) const {
  return std::span(ids).subspan(row.first_id, row.id_count);
}

std::span<const uint64_t> Trace::take_ids(Row& row, std::span<const uint64_t> old_ids) const {
  return old_ids.subspan(std::exchange(row.first_id, ids.size()), row.id_count);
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
