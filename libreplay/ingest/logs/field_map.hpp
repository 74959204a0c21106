#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// What a conversion looks for in each row of a log.
enum class LogField : uint8_t {
  timestamp,
  end_time,
  input_length,
  output_length,
  max_tokens,
  prompt,  // A text, messages or token ids.
  system,
  tools,
  response,
  hash_ids,
  block_size,
  prefix_length,  // The tokens that it shares with the request before it in its session.
  session_id,
  kind,
  model,
  status,
  error,
  operation,
  cache_hit,  // A gateway answered it by itself.
};

inline constexpr auto log_field_names = std::to_array<std::string_view>(
    {"timestamp", "end_time", "input_length", "output_length", "max_tokens", "prompt", "system",
     "tools", "response", "hash_ids", "block_size", "prefix_length", "session_id", "kind", "model",
     "status", "error", "operation", "cache_hit"});

/// Where each field stands in a row. Of several paths, the first that has a value counts.
struct FieldMap {
  std::array<std::vector<std::string>, log_field_names.size()> paths;

  /// "FIELD=PATH" or "FIELD=PATH|PATH". Throws an Error for anything else.
  void set(std::string_view assignment);
  /// Takes over the fields that `other` has.
  void override_with(const FieldMap& other);

  [[nodiscard]] const std::vector<std::string>& operator[](LogField field) const {
    return paths.at(static_cast<size_t>(field));
  }
  [[nodiscard]] bool is_empty() const;
  /// The names of the columns that its paths could begin with.
  [[nodiscard]] std::vector<std::string> columns() const;
};

}  // namespace replay
