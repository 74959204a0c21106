#pragma once

#include <cstddef>
#include <cstdint>

/// Sizes past which input is refused rather than allowed to exhaust the machine.
namespace replay::limits {

inline constexpr size_t kibibyte = 1024;
inline constexpr size_t mebibyte = 1024 * kibibyte;

inline constexpr size_t row_bytes = 64 * mebibyte;
inline constexpr size_t json_depth = 256;
inline constexpr uint32_t tokens = 16'000'000;
inline constexpr size_t rows = 50'000'000;
inline constexpr uint32_t rate = 1'000'000;   // Conversations begun a second.
inline constexpr uint32_t slots = 1'000'000;  // The concurrency of a loop or a ramp.
inline constexpr uint32_t lanes = 50'000;
inline constexpr uint32_t workers = 4096;  // Of a simulated deployment.
inline constexpr uint64_t pool_tokens = 1'000'000'000'000;
inline constexpr uint32_t page_size = 65'536;
inline constexpr uint32_t draft_tokens = 64;
inline constexpr uint32_t gpus_per_worker = 1024;
inline constexpr size_t measurements = 200;  // The runs and rows of curves in one calibration.
inline constexpr size_t curve_bytes = mebibyte;
inline constexpr uint64_t curve_requests = 100'000;  // Of all rows together, as are the next.
inline constexpr uint64_t curve_tokens = 2'000'000'000;
inline constexpr uint64_t curve_output_tokens = 200'000'000;
inline constexpr size_t model_bytes = 64 * kibibyte;
inline constexpr size_t tree_requests = 100'000;  // Of one Weka trace.
inline constexpr size_t streams = 10'000;         // That one list of its requests falls into.
inline constexpr size_t edges = 10'000'000;       // Of all agent trees together.
inline constexpr size_t logged_turns = 2000;      // Of one conversation in a file of whole ones.
inline constexpr size_t logged_kinds = 1000;
inline constexpr size_t system_text_bytes = 32 * mebibyte;  // Kept to tell where prompts differ.
inline constexpr size_t kinds = 64;  // That --for names, or that the matrix of interference has.
inline constexpr uint32_t loras = 4096;  // In a batch.
inline constexpr size_t kind_bytes = 200;
inline constexpr uint32_t synthetic_turns = 1000;
inline constexpr uint32_t repeats = 100;  // Of one run.
inline constexpr uint32_t points = 1000;  // That the lists of a sweep give.
inline constexpr size_t model_config_bytes = 16 * mebibyte;
inline constexpr size_t label_bytes = 120;
inline constexpr size_t engine_settings = 1000;
inline constexpr size_t event_bytes = 16 * mebibyte;
inline constexpr size_t reply_bytes = 64 * mebibyte;  // A reply that is not a stream.
/// Beyond these three limits and its index, the proxy's memory grows by 16 bytes a request. The
/// report at the end takes about 1.2 KB a request, as for any run.
inline constexpr size_t proxy_connections = 4096;
inline constexpr size_t recorded_body_bytes = 32 * mebibyte;
inline constexpr size_t recording_backlog_bytes = 64 * mebibyte;
inline constexpr size_t error_bytes = 4 * kibibyte;
inline constexpr size_t tool_calls = 256;  // Of one reply, in a history.

inline constexpr uint32_t export_windows = 256;

}  // namespace replay::limits
