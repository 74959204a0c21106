#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/units.hpp"

namespace replay {

/// Why a request did not succeed. `cause_table` explains each.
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
  other,
};
BOOST_DESCRIBE_ENUM(Cause, http_status, context_overflow, stream_error, cut_stream, bad_reply,
                    over_limit, timeout, connect, client_resources, cancelled, other)

struct CauseHelp {
  Cause cause = Cause::other;
  std::string_view meaning;
  std::string_view remedy;
};

inline constexpr auto cause_table = std::to_array<CauseHelp>({
    {Cause::http_status,
     "The status was not 200. 429, 503 and 529 mean overload, and 413 a gateway's limit on bodies. "
     "A redirect is not followed",
     "Lower the load, or raise that limit (nginx: `client_max_body_size`)"},
    {Cause::context_overflow, "The request was longer than the server takes",
     "Raise the server's limit. `replay validate --max-context N` counts such rows, and "
     "`--max-context-length` leaves out such agent trees"},
    {Cause::stream_error,
     "A reply with the status 200 held an error, or a `finish_reason` such as `abort`, "
     "`cancelled`, `timeout` or `error`",
     "Read the error's message and the server's log"},
    {Cause::cut_stream, "The reply ended with no `finish_reason`, or the connection broke",
     "Look for a crashed worker, or a proxy's timeout (nginx: `proxy_read_timeout`)"},
    {Cause::bad_reply,
     "The reply was not a completion, as with a sign-in page, or it had no token, was compressed "
     "or was over a size limit",
     "Check what stands between the client and the server"},
    {Cause::over_limit,
     "The stream went on past twice its token limit and 128 more, so the client cut it",
     "Add `--legacy-max-tokens`"},
    {Cause::timeout, "The reply was not complete within `--timeout`",
     "Raise `--timeout`, or lower the load"},
    {Cause::connect, "The connection or its TLS handshake failed",
     "Check that the server is up, and that its accept queue is not full"},
    {Cause::client_resources,
     "The client's machine ran out of file descriptors, ports or memory. The server is not at "
     "fault",
     "Raise the hard limit of `ulimit -n`, or set `--concurrency`"},
    {Cause::cancelled, "The request was in flight when the grace period or the run ended",
     "Raise `--grace-period`"},
    {Cause::other, "Another tool recorded the failure, and it is none of the above",
     "Read the error's message"},
});
static_assert(cause_table.size() == enum_names<Cause>.size());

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
