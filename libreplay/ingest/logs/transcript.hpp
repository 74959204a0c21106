#pragma once

#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace replay {

/// Finds when the calls of an agent's session began and ended. Its transcript has only the times
/// of its lines: a call lasts from the last input before it to its own last output.
class Transcript {
 public:
  struct CallTimes {
    Nanos start{};
    Nanos end{};
  };

  /// For every line. `speaker` is a role, or the type of an item of the Responses API.
  void note_line(std::string_view speaker, Nanos time);
  /// For the last line, if it has a call's usage. Several lines may repeat that, under one `id`.
  CallTimes note_usage(uint64_t id);

 private:
  Nanos line_time_{};
  bool line_is_output_ = false;
  // Since the last usage.
  std::optional<Nanos> asked_, replied_;
  std::optional<Nanos> asked_again_;  // A tool's result may come before the usage of its call.
  uint64_t last_id_ = 0;
  std::optional<CallTimes> last_call_;
};

}  // namespace replay
