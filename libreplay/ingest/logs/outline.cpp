#include "ingest/logs/outline.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/hash.hpp"
#include "base/limits.hpp"

namespace replay {
namespace {

uint32_t common_length(const auto& a, const auto& b) {
  return static_cast<uint32_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

/// Hashes of the text's start and of its end, the longest first.
std::array<uint64_t, 6> keys_of_ends(std::string_view text) {
  std::array<uint64_t, 6> keys{};
  size_t place = 0;
  for (const size_t wanted : {1024U, 128U, 32U}) {
    const size_t length = std::min(wanted, text.size());
    keys.at(place++) = hash_text(text.substr(0, length));
    keys.at(place++) = ~hash_text(text.substr(text.size() - length));
  }
  return keys;
}

}  // namespace

Outline Outlines::add(std::span<const TextPiece> pieces, bool system_is_apart) {
  constexpr size_t template_bytes = 24;  // As much as the five tokens around a message.
  Outline outline{.has_tools_first = pieces.front().is_tool};
  system_.clear();
  uint16_t system_messages = 0;
  std::optional<std::string_view> role;  // Of the open message, past the system prompt.
  uint64_t hash = 0;
  size_t bytes = 0;
  for (const TextPiece& piece : pieces) {
    if (piece.is_tool) {
      const PartKey tool(hash_text(piece.text), false, piece.text.size() + piece.cut_before);
      outline.tools = index_.extend(outline.tools, tool.bits());
      outline.tool_set += tool.bits();
    } else if (piece.opens_message && !role && is_system_role(piece.text)) {
      ++system_messages;
    } else if (piece.opens_message) {
      if (role)
        outline.messages =
            index_.extend(outline.messages, PartKey(hash, role == "assistant", bytes).bits());
      role = piece.text;
      hash = hash_text(piece.text);
      bytes = template_bytes;
    } else if (role) {
      hash = hash_numbers({hash, hash_text(piece.text), piece.cut_before});
      bytes += piece.text.size() + piece.cut_before;
    } else {
      system_.append(std::min<size_t>(piece.cut_before, limits::mebibyte), '.').append(piece.text);
    }
  }
  outline.first_message = static_cast<uint16_t>(system_messages - (system_is_apart ? 1 : 0));
  outline.system = hash_text(system_);
  outline.system_bytes = static_cast<uint32_t>(system_.size());
  outline.system_text = keep_system(system_, outline.system);
  return outline;
}

std::optional<Outlines::SystemText> Outlines::as_variant(std::string_view text,
                                                         uint64_t end_key) const {
  constexpr size_t longest_change = 256;
  const auto found = bases_by_end_.find(end_key);
  if (found == bases_by_end_.end()) return std::nullopt;
  const std::string_view base = systems_[found->second].middle;
  const uint32_t head = common_length(text, base);
  const uint32_t tail = common_length(text.substr(head) | std::views::reverse,
                                      base.substr(head) | std::views::reverse);
  const size_t changed = std::max(text.size(), base.size()) - head - tail;
  if (changed > std::min<size_t>(longest_change, head + tail)) return std::nullopt;
  return SystemText{found->second, head, tail,
                    std::string(text.substr(head, text.size() - head - tail))};
}

uint32_t Outlines::keep_system(std::string_view text, uint64_t hash) {
  constexpr size_t overhead = 128;
  if (const auto known = by_hash_.find(hash); known != by_hash_.end()) return known->second;
  const auto number = static_cast<uint32_t>(systems_.size());
  const auto keys = keys_of_ends(text);
  std::optional<SystemText> kept;
  for (const uint64_t key : keys) {
    if (!kept) kept = as_variant(text, key);
  }
  if (!kept) {
    if (text_bytes_ + text.size() > limits::system_text_bytes) return Outline::not_kept;
    kept = {.base = number, .middle = std::string(text)};
    for (const uint64_t key : keys) bases_by_end_[key] = number;
    text_bytes_ += overhead;
  }
  text_bytes_ += overhead + kept->middle.size();
  systems_.push_back(std::move(*kept));
  return by_hash_[hash] = number;
}

std::string Outlines::text_of(uint32_t number) const {
  const SystemText& text = systems_[number];
  const std::string& base = systems_[text.base].middle;
  return base.substr(0, text.head) + text.middle + base.substr(base.size() - text.tail);
}

std::vector<PartKey> Outlines::parts_of(PrefixTree::Path path) const {
  std::vector<PartKey> parts;
  parts.reserve(path.length);
  for (const PrefixTree::Node node : tree_.nodes_of(path)) parts.emplace_back(index_.key_of(node));
  return parts;
}

uint64_t Outlines::family_of(const Outline& outline) const {
  return outline.system_text != Outline::not_kept ? systems_[outline.system_text].base
                                                  : outline.system;
}

std::optional<uint32_t> Outlines::first_different_byte(const Outline& a, const Outline& b) const {
  if (a.system_text == Outline::not_kept || b.system_text == Outline::not_kept) return std::nullopt;
  return common_length(text_of(a.system_text), text_of(b.system_text));
}

}  // namespace replay
