#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.hpp"
#include "base/files.hpp"
#include "base/units.hpp"
#include "ingest/logs/layouts.hpp"
#include "trace/findings.hpp"
#include "trace/misses.hpp"

namespace replay {

struct ConvertOptions {
  /// What makes a request the next turn of a conversation.
  enum class Turns : uint8_t { session, prefix, none };
  BOOST_DESCRIBE_NESTED_ENUM(Turns, session, prefix, none)

  static constexpr uint32_t usual_block_size = 16;  // vLLM's.

  FieldMap map;  // Over the fields of the log's own layout.
  std::optional<uint32_t> block_size;
  std::optional<Nanos> time_unit;
  std::optional<std::string> model;  // Requests to others are skipped.
  Turns turns = Turns::session;
  std::optional<double> rate;  // Conversations a second, in place of the log's times.
  bool constant_arrivals = false;
  uint64_t seed = 0;  // Of the arrivals.
  bool skips_bad_rows = false;
};

/// Why a row of a log is not in the trace.
enum class Skip : uint8_t {
  failed,
  embeddings,
  media,
  gateway_cache,
  other_model,
  duplicate,
  other,
  bad_row
};
BOOST_DESCRIBE_ENUM(Skip, failed, embeddings, media, gateway_cache, other_model, duplicate, other,
                    bad_row)
inline constexpr auto skip_names = enum_names<Skip>;

/// What the prompts of a log share, and how far that can be trusted.
struct LogSharing {
  /// Requests whose logged counts contradict their text, and the tokens by each.
  struct Mismatch {
    uint64_t requests = 0;
    uint64_t logged = 0;
    uint64_t found = 0;
  };

  uint64_t prompt_tokens = 0;
  uint64_t shared_tokens = 0;             // In blocks that an earlier request had.
  std::optional<uint64_t> cached_tokens;  // As logged.

  // Counts of requests.
  uint64_t unknown_prompts = 0;
  uint64_t prompts_by_cached_tokens = 0;
  uint64_t cut_prompts = 0;     // Whose sharing comes from the text that is left.
  uint64_t appended_turns = 0;  // Of a trace.

  Mismatch too_little_text, too_much_text, too_many_cached;
  uint64_t contradicted_tokens = 0;  // Of prompts whose sharing is unknown for that reason.

  /// Whether the usage falls short of the text by so much that its sum means nothing.
  [[nodiscard]] bool lacks_tokens() const {
    return 20 * (too_much_text.found - too_much_text.logged) > prompt_tokens;
  }
  [[nodiscard]] bool is_contradicted() const {
    return lacks_tokens() || too_many_cached.requests > 0 ||
           20 * contradicted_tokens > prompt_tokens;
  }
};

/// What a conversion read, skipped and estimated. It holds nothing that the log's users wrote.
struct Conversion {
  struct Skipped {
    uint64_t rows = 0;
    std::string first_place;  // "log.jsonl:12"
  };

  std::string format;
  uint64_t requests = 0;
  uint64_t conversations = 0;
  uint64_t models = 0;
  Nanos span{};
  uint32_t block_size = 0;

  uint64_t output_tokens = 0;
  LogSharing sharing;
  std::optional<Misses> misses;  // Unknown if the log has no text, or contradicts it.
  std::array<Skipped, skip_names.size()> skipped;

  // Counts of requests.
  uint64_t estimated_inputs = 0;
  uint64_t estimated_outputs = 0;
  uint64_t outputs_from_limit = 0;
  uint64_t unknown_outputs = 0;
  uint64_t with_choices = 0;       // They ask for several replies.
  uint64_t unlinked_turns = 0;     // They extend an earlier request, and were not made its turn.
  uint64_t overlapping_turns = 0;  // They began before the last of their session had ended.

  Findings findings;

  void skip(Skip reason, std::string_view file, uint32_t line);
};

struct LogFile {
  std::string name;
  std::function<Pieces()> open;
};

/// "3 calls for embeddings".
std::string describe_skip(Skip reason, uint64_t rows);

/// Reads the logs as one, and only then gives `write` the trace, a piece at a time. Throws an Error
/// that names the file, line and field, and never a value.
Conversion convert_logs(const std::vector<LogFile>& logs, const ConvertOptions& options,
                        const WriteText& write);

}  // namespace replay
