#include "ingest/logs/transcript.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace replay {

void Transcript::note_line(std::string_view speaker, Nanos time) {
  line_time_ = time;
  line_is_output_ = is_one_of(speaker, {"assistant", "reasoning"}) || speaker.ends_with("_call");
  if (line_is_output_) replied_ = time;
  if (is_one_of(speaker, {"user", "user_message"}) || speaker.ends_with("_output"))
    (replied_ ? asked_again_ : asked_) = time;
}

Transcript::CallTimes Transcript::note_usage(uint64_t id) {
  if (last_call_ && id != 0 && id == last_id_) {
    if (line_is_output_) {
      last_call_->end = std::max(last_call_->end, line_time_);
      replied_.reset();
    }
    return *last_call_;
  }
  const Nanos end = std::exchange(replied_, std::nullopt).value_or(line_time_);
  Nanos start = std::exchange(asked_, std::exchange(asked_again_, std::nullopt)).value_or(end);
  if (last_call_) start = std::max(start, last_call_->end);
  last_id_ = id;
  return last_call_.emplace(CallTimes{std::min(start, end), end});
}

}  // namespace replay
