#pragma once

#include <string>
#include <string_view>

namespace replay {

/// A parsed event with a gap where its token's text was. Nearly every event of a stream is the one
/// before it with another text, and comparing the two costs a fraction of parsing.
class EventPattern {
 public:
  /// `event` is strict JSON, in which `text` is the value of a string. Where it is not certain
  /// which bytes those are, it returns false and the pattern stays as it was.
  bool learn(std::string_view event, std::string_view text);

  /// The text of an event that would parse as the learnt one did, but for that text. For any other
  /// event it is empty.
  [[nodiscard]] std::string_view text_in(std::string_view event) const;

 private:
  std::string around_;  // The event without the text.
  size_t gap_ = 0;
};

}  // namespace replay
