#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <string>

#include <boost/unordered/unordered_flat_map.hpp>

#include "ingest/logs/prompt_text.hpp"
#include "trace/prefix_index.hpp"

namespace replay {

/// A message or a tool, in 8 bytes: its size, whether the model wrote it, and a hash.
class PartKey {
 public:
  explicit PartKey(uint64_t bits) : bits_(bits) {}
  PartKey(uint64_t hash, bool is_reply, size_t bytes)
      : bits_((hash << 24U) | (is_reply ? reply_bit : 0) |
              std::min<uint64_t>(bytes, reply_bit - 1)) {}

  [[nodiscard]] uint64_t bits() const { return bits_; }
  [[nodiscard]] bool is_reply() const { return (bits_ & reply_bit) != 0; }
  [[nodiscard]] uint64_t bytes() const { return bits_ & (reply_bit - 1); }

 private:
  static constexpr uint64_t reply_bit = 1U << 23U;
  uint64_t bits_;
};

/// The parts of a chat prompt, so that two prompts can be compared part by part.
struct Outline {
  static constexpr uint32_t not_kept = UINT32_MAX;

  uint64_t system = 0;               // A hash of the system prompt.
  uint64_t tool_set = 0;             // A hash of the tools, whatever their order.
  PrefixTree::Path tools, messages;  // The messages are those after the system prompt.
  uint32_t system_bytes = 0;
  uint32_t system_text = not_kept;  // Its number in Outlines.
  uint16_t first_message = 0;       // Where `messages` begin in the request's own list.
  bool has_tools_first = false;
  bool has_summary = false;  // Its first message says that it stands for an earlier conversation.
};

/// Makes outlines, and holds what they point to. To tell at which byte two system prompts differ,
/// it keeps their text in memory, up to a limit.
class Outlines {
 public:
  Outlines() = default;
  Outlines(const Outlines&) = delete;
  Outlines& operator=(const Outlines&) = delete;
  ~Outlines() = default;

  /// `pieces` end with the opening of the reply. `system_is_apart`: it is not among the messages.
  Outline add(std::span<const TextPiece> pieces, bool system_is_apart);

  [[nodiscard]] const PrefixTree& tree() const { return tree_; }
  [[nodiscard]] std::vector<PartKey> parts_of(PrefixTree::Path path) const;
  /// Equal for system prompts that differ only a little, as by a clock.
  [[nodiscard]] uint64_t family_of(const Outline& outline) const;
  /// Nothing if either system prompt is past the limit.
  [[nodiscard]] std::optional<uint32_t> first_different_byte(const Outline& a,
                                                             const Outline& b) const;
  [[nodiscard]] size_t memory() const { return text_bytes_ + (sizeof(uint64_t) * tree_.size()); }

 private:
  /// The first `head` bytes of the text `base`, then `middle`, then the last `tail` bytes of that
  /// text. The first of a family is its own base, and all middle.
  struct SystemText {
    uint32_t base = 0;
    uint32_t head = 0;
    uint32_t tail = 0;
    std::string middle;
  };

  uint32_t keep_system(std::string_view text, uint64_t hash);
  [[nodiscard]] std::optional<SystemText> as_variant(std::string_view text, uint32_t number) const;
  [[nodiscard]] std::string text_of(uint32_t number) const;

  PrefixTree tree_;
  BasicPrefixIndex<std::deque<uint64_t>> index_{tree_};
  std::deque<SystemText> systems_;
  boost::unordered_flat_map<uint64_t, uint32_t> by_hash_;
  boost::unordered_flat_map<uint64_t, uint32_t> bases_;  // By hashes of some stretches of them.
  size_t text_bytes_ = 0;
  std::string system_;  // Of the prompt that is being added.
};

}  // namespace replay
