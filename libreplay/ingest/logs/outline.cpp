#include "ingest/logs/outline.hpp"

#include <algorithm>
#include <ranges>

#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

uint32_t common_length(const auto& a, const auto& b) {
  return static_cast<uint32_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

/// Whether a message calls itself a summary of earlier turns. Only English is recognised.
bool announces_summary(std::string_view message) {
  const std::string start = lower_case(message.substr(0, 400));
  const auto has_one = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return contains(start, word); });
  };
  return has_one({"summary:", "summary]", "summary>"}) ||
         (has_one({"summary", "summarized", "compacted"}) &&
          has_one({"conversation", "session", "so far", "earlier", "previous", "history"}));
}

/// Cuts a text about every 16 bytes, at places that the bytes just before them decide. A change
/// then alters the pieces around it, and moves no other cut.
std::vector<std::string_view> pieces_by_content(std::string_view text) {
  std::vector<std::string_view> pieces;
  uint64_t last_bytes = 0;
  size_t start = 0;
  for (size_t end = 1; end <= text.size(); ++end) {
    last_bytes = (last_bytes << 8U) | static_cast<unsigned char>(text[end - 1]);
    if ((last_bytes * 0x9E3779B97F4A7C15U) >> 60U != 0 && end < text.size()) continue;
    pieces.push_back(text.substr(start, end - start));
    start = end;
  }
  return pieces;
}

/// Hashes of the text's start and of its end, the longest first, and of a piece within it.
std::vector<uint64_t> keys_of_stretches(std::string_view text) {
  std::vector<uint64_t> keys;
  for (const size_t wanted : {1024U, 128U, 32U}) {
    const size_t length = std::min(wanted, text.size());
    keys.push_back(hash_text(text.substr(0, length)));
    keys.push_back(~hash_text(text.substr(text.size() - length)));
  }
  if (!text.empty())
    keys.push_back(hash_text(
        std::ranges::max(pieces_by_content(text.substr(0, 4096)), {}, &std::string_view::size)));
  return keys;
}

/// The bytes of the pieces that only one of the texts has.
size_t bytes_of_changed_pieces(std::string_view a, std::string_view b) {
  std::vector<std::string_view> ours = pieces_by_content(a);
  std::vector<std::string_view> theirs = pieces_by_content(b);
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  std::vector<std::string_view> changed;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(changed));
  size_t bytes = 0;
  for (const std::string_view piece : changed) bytes += piece.size();
  return bytes;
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
      if (outline.messages.length == 0 && bytes == template_bytes)
        outline.has_summary = announces_summary(piece.text);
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
                                                         uint32_t number) const {
  const size_t most = std::min<size_t>(256, text.size() / 4);  // Bytes that may differ.
  const std::string_view base = systems_[number].middle;
  if (std::max(text.size(), base.size()) - std::min(text.size(), base.size()) > most)
    return std::nullopt;
  const uint32_t head = common_length(text, base);
  const uint32_t tail = common_length(text.substr(head) | std::views::reverse,
                                      base.substr(head) | std::views::reverse);
  const std::string_view middle = text.substr(head, text.size() - head - tail);
  const std::string_view replaced = base.substr(head, base.size() - head - tail);
  if (std::max(middle.size(), replaced.size()) > most &&
      bytes_of_changed_pieces(middle, replaced) > 2 * most)
    return std::nullopt;
  return SystemText{number, head, tail, std::string(middle)};
}

uint32_t Outlines::keep_system(std::string_view text, uint64_t hash) {
  constexpr size_t overhead = 128;
  if (const auto known = by_hash_.find(hash); known != by_hash_.end()) return known->second;
  const auto number = static_cast<uint32_t>(systems_.size());
  const auto keys = keys_of_stretches(text);
  std::optional<SystemText> kept;
  uint32_t tried = Outline::not_kept;
  for (const uint64_t key : keys) {
    const auto base = bases_.find(key);
    if (!kept && base != bases_.end() && std::exchange(tried, base->second) != base->second)
      kept = as_variant(text, base->second);
  }
  if (text_bytes_ + (kept ? kept->middle.size() : text.size()) > limits::system_text_bytes)
    return Outline::not_kept;
  if (!kept) {
    kept = {.base = number, .middle = std::string(text)};
    for (const uint64_t key : keys) bases_[key] = number;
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
