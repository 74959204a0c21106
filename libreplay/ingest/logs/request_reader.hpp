#pragma once

#include <map>
#include <optional>
#include <vector>

#include <boost/unordered/unordered_flat_set.hpp>

#include "ingest/logs/prompt_reader.hpp"
#include "ingest/logs/transcript.hpp"

namespace replay {

/// Turns the rows of a log into requests. What a row gives does not depend on any other row, but
/// for the later turns of a trace.
class RequestReader {
 public:
  RequestReader(LogRow& row, MappedRow& fields, const ConvertOptions& options, LoggedRequests& log)
      : row_(row), fields_(fields), options_(options), log_(log) {}

  /// Adds the requests of the row, or says why it has none. Throws a BadRow, or Unreadable for what
  /// would be wrong with every row.
  std::optional<Skip> read(uint32_t line);

  /// Whether requests were refused for lack of a time, and none has had one.
  [[nodiscard]] bool lacks_times() const { return has_untimed_ && !has_timed_; }

 private:
  uint64_t hash_of(LogField field);
  uint16_t kind_of_row();
  uint64_t note_span();
  void read_turn_of_trace(LoggedRequest& request);
  Transcript* note_line_of_transcript();
  uint64_t session_of_row();
  void read_times(LoggedRequest& request);
  void read_output(LoggedRequest& request);
  bool holds_its_replies(const LoggedUsage& usage);
  std::optional<Skip> add_conversation(LoggedRequest request);
  void keep(LoggedRequest request);

  LogRow& row_;
  MappedRow& fields_;
  const ConvertOptions& options_;
  LoggedRequests& log_;
  PromptReader prompt_{row_, fields_, options_, log_};
  PromptText reply_;
  std::vector<uint64_t> reply_ids_;

  bool has_timed_ = false;
  bool has_untimed_ = false;
  boost::unordered_flat_set<uint64_t> trace_sessions_;
  std::map<std::pair<size_t, uint64_t>, Transcript> transcripts_;  // By file and session.
  std::map<std::string, uint16_t> kinds_{{"", 0}};
};

}  // namespace replay
