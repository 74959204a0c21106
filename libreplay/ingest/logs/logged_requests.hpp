#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "ingest/logs/conversion.hpp"
#include "ingest/logs/prompts.hpp"

namespace replay {

/// A request of a log, without its text.
struct LoggedRequest {
  Nanos start{};  // From the log's first request, so it may be negative.
  Nanos end{};    // The start, if the log does not say.
  SharedPrefixes::Prompt prompt;
  uint32_t output_length = 0;  // 0: unknown.
  uint32_t session = 0;        // 0: none.
  uint32_t place = 0;          // In the log.
  uint16_t kind = 0;           // Into LoggedRequests::kinds.
  bool is_chat = false;        // Its units reach to its very end.
};

struct LoggedRequests {
  std::deque<LoggedRequest> requests;
  std::unique_ptr<SharedPrefixes> prefixes;  // From the first request on.
  std::vector<std::string> kinds{""};
};

/// Puts the requests in order of time, and makes `session` the number of each one's conversation,
/// or 0 if it is to have no session_id.
void link_requests(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion);

/// Writes Mooncake JSON lines. Blocks and sessions are numbered in order of first use.
void write_requests(const LoggedRequests& log, const ConvertOptions& options,
                    Conversion& conversion, const WriteText& write);

}  // namespace replay
