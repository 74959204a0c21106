#include "protocol/event_pattern.hpp"

#include <algorithm>

namespace replay {
namespace {

constexpr size_t nowhere = std::string_view::npos;
/// Each open stream keeps a pattern.
constexpr size_t longest_pattern = 1024;

bool stands_for_itself(char byte) {
  return byte != '"' && byte != '\\' && static_cast<unsigned char>(byte) >= ' ';
}

/// Where `text` stands between quotes, if that is in just one place.
size_t only_place_of(std::string_view text, std::string_view event) {
  size_t place = nowhere;
  for (size_t at = 0; (at = event.find(text, at + 1)) != nowhere;) {
    if (event[at - 1] != '"' || !event.substr(at + text.size()).starts_with('"')) continue;
    if (place != nowhere) return nowhere;
    place = at;
  }
  return place;
}

}  // namespace

bool EventPattern::learn(std::string_view event, std::string_view text) {
  // Without escapes the text stands in the event as it is, so its only place is the right one.
  if (text.empty() || event.size() > longest_pattern || event.find('\\') != nowhere) return false;
  const size_t place = only_place_of(text, event);
  if (place == nowhere) return false;
  around_.assign(event).erase(place, text.size());
  gap_ = place;
  return true;
}

std::string_view EventPattern::text_in(std::string_view event) const {
  const std::string_view around = around_;
  if (around.empty() || event.size() <= around.size() ||
      !event.starts_with(around.substr(0, gap_)) || !event.ends_with(around.substr(gap_)))
    return {};
  const std::string_view text = event.substr(gap_, event.size() - around.size());
  return std::ranges::all_of(text, stands_for_itself) ? text : std::string_view();
}

}  // namespace replay
