#include "report/misses.hpp"

#include <array>

#include <fmt/format.h>

#include "base/units.hpp"

namespace replay {
namespace {

struct MissWords {
  std::string_view what;
  std::string_view unit;  // Of its place.
  std::string_view remedy;
};

/// By MissReason.
constexpr auto miss_words = std::to_array<MissWords>({
    {"the system prompt changes", "byte",
     "move what changes, such as a clock or a billing line, to the last message"},
    {"the tools change", "tool", "send the same tools in every turn, with their keys in one order"},
    {"the tools are reordered", "tool", "sort the tools before sending them"},
    {"the history is rewritten", "message",
     "leave earlier messages as they were sent, with their reasoning and tool results"},
    {"the history is shortened", "message",
     "shorten it seldom and by much, not a little in every turn"},
    {"the model or the cache salt changes", "", "keep a conversation on one model"},
    {"another request was still prefilling the prefix", "",
     "let one request get its first token before others that begin alike are sent"},
    {"the prefix had gone to another server", "", "route by prefix or by session"},
    {"nothing changed, but the server had not kept the prefix", "",
     "see its cache's size, lifetime and routing, and that caching is on"},
});
static_assert(miss_words.size() == enum_names<MissReason>.size());

const MissWords& words_for(MissReason reason) { return miss_words.at(static_cast<size_t>(reason)); }

/// "byte 14".
std::optional<std::string> place_in_words(const MissGroup& group) {
  if (!group.place) return std::nullopt;
  return fmt::format("{} {}", words_for(group.reason).unit, format_count(*group.place));
}

}  // namespace

std::vector<std::string> describe_misses(const Misses& misses) {
  std::vector<std::string> lines;
  for (const MissGroup& group : misses.groups) {
    const MissWords& words = words_for(group.reason);
    const auto place = place_in_words(group);
    lines.push_back(
        fmt::format("{}{} in {} of {} ({} lost); without that, {} would hit, not {}", words.what,
                    place ? " at " + *place : "", format_count(group.requests),
                    count_of(misses.requests, "request"), count_of(group.tokens, "token"),
                    format_percent(group.mended_hit_rate), format_percent(misses.hit_rate)));
    lines.push_back(fmt::format("to mend it, {}", words.remedy));
  }
  return lines;
}

void write_misses(JsonWriter& json, const std::optional<Misses>& misses) {
  if (!misses) return json.value(std::nullopt);
  json.objects(misses->groups, [&](const MissGroup& group) {
    json.field("reason", name_of(group.reason));
    json.field("requests", group.requests);
    json.field("tokens", group.tokens);
    json.field("place", group.place);
    json.field("where", place_in_words(group));
    json.field("hit_rate_if_mended", group.mended_hit_rate);
  });
}

}  // namespace replay
