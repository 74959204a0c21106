#pragma once

#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/text.hpp"
#include "schedule/virtual_run.hpp"
#include "support.hpp"

namespace replay::test {

inline constexpr Nanos never_answers = 1000h;

/// A whole run on virtual time.
struct Played {
  std::vector<Dispatch> sent;
  Accounts accounts;
  Nanos end{};
  Closing closing = Closing::none;
};

inline Played play(const Trace& trace, const Pacing& pacing, const VirtualRun::Latency& latency,
                   SchedulerOptions options = {}) {
  Scheduler scheduler(trace, pacing, options);
  VirtualRun run(scheduler, latency);
  Played played;
  while (const auto dispatch = run.next()) played.sent.push_back(*dispatch);
  played.accounts = scheduler.accounts();
  played.end = run.now();
  played.closing = scheduler.check_deadline(Nanos::min());
  return played;
}

/// From words such as "a@0 a+50 b@10": a row of session a at 0 ms, a turn 50 ms after its reply,
/// and a row of session b at 10 ms.
inline std::string rows_text(std::string_view words) {
  std::string text;
  for (const std::string_view word : split(words, ' ')) {
    const size_t mark = word.find_first_of("@+");
    text += fmt::format(
        R"({{"session_id": "{}", "{}": {}, "input_length": 10, "output_length": 2}})",
        word.substr(0, mark), word[mark] == '@' ? "timestamp" : "delay", word.substr(mark + 1));
    text += '\n';
  }
  return text;
}

inline Trace trace_of(std::string_view words) { return load_text(rows_text(words)).trace; }

}  // namespace replay::test
