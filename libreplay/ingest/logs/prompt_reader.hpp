#pragma once

#include <span>
#include <vector>

#include "ingest/logs/logged_requests.hpp"
#include "ingest/logs/mapped_row.hpp"

namespace replay {

/// Reads the prompt of a log's row, as text, token ids or block hashes, into the log's index.
class PromptReader {
 public:
  PromptReader(LogRow& row, MappedRow& fields, const ConvertOptions& options, LoggedRequests& log)
      : row_(row), fields_(fields), options_(options), log_(log), text_(log.is_verbatim) {}

  /// Lays out the row's prompt. The other functions are about that row. Throws a BadRow.
  void collect();

  [[nodiscard]] bool has_prompt() const {
    return text_.has_text() || !token_ids_.empty() || !hashes_.empty();
  }
  [[nodiscard]] const PromptText& text() const { return text_; }

  /// Indexes the whole prompt. Token ids give `usage` its length if it has none.
  LoggedPrompt index(LoggedUsage& usage);
  /// Indexes some of its text, from the start.
  LoggedPrompt index_text(std::span<const TextPiece> pieces);

  /// Returns false if `value` is no list of numbers.
  bool read_token_ids(const LogValue& value, std::string_view path, std::vector<uint64_t>& ids);

 private:
  void collect_text(const LogValue& value);
  void collect_hashes();
  void add_system();
  void add_tools();
  void add_numbered_messages();
  void add_numbered_tools();
  LoggedPrompt index_hashes(uint32_t tokens);
  LoggedPrompt index_token_ids(uint32_t tokens);

  LogRow& row_;
  MappedRow& fields_;
  const ConvertOptions& options_;
  LoggedRequests& log_;

  PromptText text_;
  size_t header_pieces_ = 0;
  bool has_added_tools_ = false;
  bool has_tools_ = false;
  bool system_is_apart_ = false;
  std::vector<uint64_t> token_ids_, hashes_, keys_;
};

}  // namespace replay
