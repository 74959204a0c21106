#include "ingest/logs/prompt_change.hpp"

#include <algorithm>
#include <array>

namespace replay {
namespace {

double bytes_of(std::span<const PartKey> parts) {
  uint64_t bytes = 0;
  for (const PartKey part : parts) bytes += part.bytes();
  return static_cast<double>(bytes);
}

/// The model, the system prompt, the tools or the messages of the earlier of two prompts.
struct ComparedPart {
  double bytes = 0;
  double equal_bytes = 0;          // Before its first difference.
  std::optional<Miss> difference;  // Without its tokens.
};

ComparedPart compare_systems(const Outlines& outlines, const Outline& a, const Outline& b) {
  const double bytes = a.system_bytes;
  if (a.system == b.system) return {bytes, bytes};
  const auto place = outlines.first_different_byte(a, b);
  return {bytes, static_cast<double>(place.value_or(0)),
          Miss{MissReason::system_changed, 0, place}};
}

ComparedPart compare_lists(const Outlines& outlines, PrefixTree::Path a, PrefixTree::Path b,
                           bool differ, MissReason reason, uint32_t first) {
  const std::vector<PartKey> parts = outlines.parts_of(a);
  const uint32_t equal = differ ? outlines.tree().shared_length(a, b) : a.length;
  return {bytes_of(parts), bytes_of(std::span(parts).first(equal)),
          differ ? std::optional(Miss{reason, 0, first + equal}) : std::nullopt};
}

/// The messages that a request has from earlier turns: all before its last reply.
std::span<const PartKey> history_in(std::span<const PartKey> messages) {
  const auto reply = std::ranges::find_if(messages.rbegin(), messages.rend(), &PartKey::is_reply);
  if (reply == messages.rend()) return messages;  // A summary stands for all of them.
  return {messages.begin(),
          std::ranges::find_if_not(reply, messages.rend(), &PartKey::is_reply).base()};
}

/// Replies are not counted, as their reasoning may be an item of its own, which clients drop.
MissReason history_reason(std::span<const PartKey> earlier, std::span<const PartKey> history) {
  const auto asked = [](std::span<const PartKey> parts) {
    return std::ranges::count(parts, false, &PartKey::is_reply);
  };
  return asked(history) < asked(earlier) ? MissReason::history_shortened
                                         : MissReason::history_rewritten;
}

}  // namespace

PromptChange find_change(const Outlines& outlines, const LoggedRequest& earlier,
                         const LoggedRequest& later, Kinship kinship, uint32_t block_size) {
  const Outline& a = earlier.prompt.outline;
  const Outline& b = later.prompt.outline;
  const std::vector<PartKey> messages = outlines.parts_of(b.messages);
  const std::span<const PartKey> history = history_in(messages);
  const bool history_differs =
      kinship != Kinship::chained &&
      outlines.tree().shared_length(a.messages, b.messages) < a.messages.length;
  std::array parts{
      ComparedPart{.difference = earlier.model != later.model
                                     ? std::optional(Miss{MissReason::model_changed})
                                     : std::nullopt},
      compare_systems(outlines, a, b),
      compare_lists(
          outlines, a.tools, b.tools, a.tools.last != b.tools.last,
          a.tool_set == b.tool_set ? MissReason::tools_reordered : MissReason::tools_changed, 0),
      compare_lists(outlines, a.messages, b.messages, history_differs,
                    history_reason(outlines.parts_of(a.messages), history), b.first_message)};
  if (a.has_tools_first || b.has_tools_first) std::swap(parts[1], parts[2]);

  // In bytes of the earlier prompt: where the two part, and where they would without that change.
  std::optional<Miss> miss;
  std::optional<double> mended_end;
  double parting = 0;
  double whole = 0;
  for (const auto& [bytes, equal_bytes, difference] : parts) {
    if (difference && miss && !mended_end) mended_end = whole + equal_bytes;
    if (difference && !miss) {
      miss = difference;
      parting = whole + equal_bytes;
    }
    whole += bytes;
  }
  if (!miss) return {.is_none = true};

  double could_hit = earlier.placed.tokens;
  double at_most = could_hit;  // A bound in which the errors of two estimates do not add up.
  if (miss->reason == MissReason::history_rewritten ||
      miss->reason == MissReason::history_shortened) {
    if (kinship == Kinship::same_program) return {};
    const double header = whole - parts.back().bytes;
    const double tokens_a_byte = later.placed.tokens / (header + bytes_of(messages));
    could_hit = std::min(could_hit, tokens_a_byte * (header + bytes_of(history)));
    at_most = could_hit - (tokens_a_byte * parting) + block_size;
  } else if (mended_end) {
    at_most = (could_hit * (*mended_end - parting) / whole) + block_size;
    could_hit *= *mended_end / whole;
  }
  // A trace's blocks may be shared across models, but a cache is not.
  const uint32_t had = std::max(miss->reason == MissReason::model_changed ? 0 : later.placed.shared,
                                later.usage.cached.value_or(0));
  const uint32_t blocks = std::min(whole_tokens(could_hit), later.placed.tokens) / block_size;
  const double lost = std::min(static_cast<double>(blocks * block_size) - had, at_most);
  constexpr double fewest_tokens = 32;
  if (lost < fewest_tokens) return {};
  miss->tokens = whole_tokens(lost);
  return {.miss = miss};
}

}  // namespace replay
