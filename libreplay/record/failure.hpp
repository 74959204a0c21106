#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace replay {

/// Why a request did not succeed, in the order of `cause_names`. docs/troubleshooting.md has a row
/// for each.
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

inline constexpr auto cause_names = std::to_array<std::string_view>(
    {"http_status", "context_overflow", "stream_error", "cut_stream", "bad_reply", "over_limit",
     "timeout", "connect", "client_resources", "cancelled", "other"});

constexpr std::string_view name_of(Cause cause) {
  return cause_names.at(static_cast<size_t>(cause));
}

struct Failure {
  Cause cause = Cause::other;
  std::string message;
  std::optional<int> code;  // The HTTP status, or the code of an error inside a stream.
  std::string type;         // The status as text. If empty, the cause stands for it.

  [[nodiscard]] std::string_view type_name() const { return type.empty() ? name_of(cause) : type; }
};

}  // namespace replay
