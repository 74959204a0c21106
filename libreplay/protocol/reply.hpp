#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/units.hpp"

namespace replay {

/// Why a request did not succeed. docs/troubleshooting.md has a row for each.
enum class Cause : uint8_t {
  http_status,
  context_overflow,
  stream_error,
  cut_stream,
  bad_reply,
  over_limit,
  timeout,
  connect,
  client_resources,
  cancelled,
  other,  // In another tool's records.
};
BOOST_DESCRIBE_ENUM(Cause, http_status, context_overflow, stream_error, cut_stream, bad_reply,
                    over_limit, timeout, connect, client_resources, cancelled, other)

struct Failure {
  Cause cause = Cause::other;
  std::string message;
  std::optional<int> code;  // The HTTP status, or the code of an error inside a stream.
  std::string type;         // The status as text. If empty, the cause stands for it.
  bool has_remedy = false;  // The message says what to do.

  [[nodiscard]] std::string_view type_name() const { return type.empty() ? name_of(cause) : type; }
};

/// The server's own counts.
struct Usage {
  std::optional<double> prompt, completion, total, reasoning, cached;
  std::optional<double> uncached, cache_written;  // The other parts of `prompt`, in Messages.
};

struct ToolCall {
  std::string id, name;
  std::string arguments;  // JSON, unless the call was cut short.
  uint64_t index = 0;
};

/// What came back for one request. Times count from its start. Of several choices, the chunks and
/// the text are those of the first.
struct Reply {
  std::optional<Nanos> headers;
  std::vector<Nanos> chunks;          // Events with text, reasoning, a tool call or a token more.
  std::optional<Nanos> first_answer;  // The first of those that is not reasoning.
  Nanos end{};
  bool streamed = false;
  bool garbled = false;              // An event was broken JSON, and was skipped.
  std::string answer, reasoning;     // Only if the text was to be kept.
  std::vector<ToolCall> tool_calls;  // Likewise.
  Usage usage;
  uint64_t response_id = 0;  // A hash of it, in the Responses API.
  /// About how many tokens the chunks showed, by their text or by the usage that came with them.
  double tokens_shown = 0;
  double tokens_shown_first = 0;  // The tokens of the first chunk.
  /// Events after the first chunk that had no text, as those of special tokens have none.
  uint32_t empty_events = 0;
  uint32_t empty_events_at_end = 0;
  bool shows_reasoning = false;
  bool calls_tools = false;
  bool begins_with_call = false;
  bool counts_each_chunk = false;  // Usage came with the chunks, so `tokens_shown` is exact.
  bool reached_limit = false;
  /// The chunks of further choices or, in a reply that is not streamed, those choices.
  uint32_t other_chunks = 0;
  Nanos last_other_chunk{};
  std::optional<Nanos> retry_after;  // How long a server that refused the request asks us to wait.
  std::optional<Failure> failure;    // Its message is as the server sent it.

  // How the client got it.
  bool resent = false;
  uint32_t first_read_chunks = 0;   // How many chunks came in the same read as the first.
  std::optional<Nanos> read_delay;  // How long that read may have waited for the client.
  /// Later chunks that got the time of one after them, in a read that waited for the client.
  uint32_t late_chunks = 0;
};

}  // namespace replay
