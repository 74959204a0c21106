#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "ingest/logs/conversion.hpp"
#include "ingest/logs/mapped_row.hpp"
#include "ingest/logs/outline.hpp"
#include "ingest/logs/prompt_index.hpp"
#include "trace/trace.hpp"

namespace replay {

/// What a row holds of its prompt.
struct LoggedPrompt {
  enum class Form : uint8_t { absent, text, keys, contradicted };

  PromptIndex::Entry entry;  // In LoggedRequests::index, as is the next.
  PrefixTree::Path header;   // The instructions and tools of a request of the Responses API.
  Outline outline;           // Of a chat.
  uint32_t unit_tokens = 0;  // Of each key. 0: to be inferred.
  // A usage outside these bounds contradicts the text.
  uint32_t least_tokens = 0;
  uint32_t most_tokens = 0;
  Form form = Form::absent;
  bool is_chat = false;  // Its whole units reach to its very end.
  bool is_cut = false;
};

/// A request of a log, without its text. Ids and names are hashes, and 0 where there is none.
struct LoggedRequest {
  enum class OutputSource : uint8_t { logged, text, limit, unknown };

  Nanos start{};  // From the log's first time, so it may be negative.
  Nanos end{};    // The start, if the log does not say.
  LoggedUsage usage;
  LoggedPrompt prompt;
  uint32_t output_length = 0;  // Of one choice. 0: unknown.
  uint32_t choices = 1;
  std::optional<uint32_t> prefix_length;  // Shared with the request before it in its session.
  uint64_t session = 0;
  uint64_t id = 0;           // The response's.
  uint64_t previous_id = 0;  // Of the response that the prompt goes on from.
  uint64_t span = 0;
  uint32_t model = 0;
  uint32_t server = 0;
  uint32_t operation = 0;
  uint32_t place = 0;  // Among the requests, as they were read.
  uint32_t line = 0;
  uint32_t file = 0;  // Into LoggedRequests::files.
  uint16_t kind = 0;  // Into LoggedRequests::kinds.
  OutputSource output_source = OutputSource::logged;

  bool is_timed = false;
  bool is_of_transcript = false;   // Further lines may report its call, with more output.
  bool counts_one_choice = false;  // As a trace's output_length does, unlike a usage.
  std::optional<Skip> skip;  // It is kept until it has been joined with other reports of its call.

  // Of a trace's row, whose session means what it does to `run`.
  bool is_of_trace = false;
  bool is_bound = false;        // It stays a turn of its session, whatever --turns says.
  std::optional<bool> appends;  // It is sent after the earlier turns and their replies.
  bool has_last_reply = false;  // As in Row.
  Nanos delay{};

  // Set by the steps below.
  uint32_t follows = Row::none;  // The bound turn or the response before it. Into `requests`.
  PlacedPrompt placed;

  [[nodiscard]] std::optional<uint32_t> logged_length() const {
    return usage.input > 0 ? std::optional(usage.input) : std::nullopt;
  }
};

struct LoggedRequests {
  std::deque<LoggedRequest> requests;
  PromptIndex index;
  Outlines outlines;
  boost::unordered_flat_map<uint64_t, uint64_t> span_parents;
  std::vector<std::string> files;
  std::vector<std::string> kinds{""};
  bool keeps_order = false;  // Requests with equal times stay as they were read.
  /// The rows are bodies just as a server got them. A log may have reordered their keys.
  bool is_verbatim = false;
  PrefixTree blocks;
};

// The steps of a conversion after reading, in their order.

/// Settles what the sessions of a trace mean, and the size of its blocks, as `run` does.
void settle_trace(LoggedRequests& log, const ConvertOptions& options);

/// Makes one request of all the rows and spans that report one call, and drops those to skip.
/// Sets `output_length` from the usage, and leaves the requests sorted by time.
void merge_reports(LoggedRequests& log, Conversion& conversion);

/// Sets `follows`, and gives chained responses the session of their first.
void follow_chains(LoggedRequests& log);

/// Gives each prompt its length and its blocks, and checks both against the log's usage.
void find_sharing(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion);

/// Ranks the reasons for which the prompts miss a cache, if the log has their text.
void find_misses(const LoggedRequests& log, Conversion& conversion);
/// Makes `session` the number of each request's conversation, or 0 if it is to have no session_id.
void link_requests(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion);

/// Writes Mooncake JSON lines.
void write_requests(const LoggedRequests& log, const ConvertOptions& options,
                    Conversion& conversion, const WriteText& write);

// What a recording shares with those steps.

/// Places a request of the Responses API that holds only what is new since `before`.
PlacedPrompt place_in_chain(BlockPlacer& placer, const PromptIndex& index,
                            const LoggedRequest& request, const LoggedRequest& before);
/// Appends one row of a trace. A row with no `time` follows the turn before it.
void write_row(std::string& out, std::optional<Nanos> time, const LoggedRequest& request,
               const PrefixTree& blocks, std::string_view kind);

}  // namespace replay
