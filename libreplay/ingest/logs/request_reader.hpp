#pragma once

#include <map>
#include <optional>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "ingest/logs/logged_requests.hpp"
#include "ingest/logs/mapped_row.hpp"

namespace replay {

/// Turns the rows of a log into requests, and counts what it had to estimate.
class RequestReader {
 public:
  RequestReader(LogRow& row, MappedRow& fields, const ConvertOptions& options,
                Conversion& conversion)
      : row_(row), fields_(fields), options_(options), conversion_(conversion) {}

  /// Adds the requests of the row, or says why it has none. Throws a BadRow, or Unreadable for what
  /// would be wrong with every row.
  std::optional<Skip> read();

  LoggedRequests take() { return std::move(log_); }

 private:
  void collect_prompt();
  void collect_messages(Json messages);
  void collect_numbered_messages();
  bool collect_token_ids(const LogValue& value, std::vector<uint64_t>& ids);
  void collect_hashes();

  LoggedRequest begin_request();
  std::optional<Skip> add_conversation(LoggedRequest request);
  SharedPrefixes::Prompt place_prompt(LoggedRequest& request, std::optional<uint32_t> tokens);
  SharedPrefixes::Prompt place_hashes(std::optional<uint32_t> tokens);
  uint32_t output_without_usage();
  uint16_t kind_of_row();
  SharedPrefixes& prefixes(std::optional<uint32_t> block_size_of_log = std::nullopt);
  void keep(LoggedRequest request);

  LogRow& row_;
  MappedRow& fields_;
  const ConvertOptions& options_;
  Conversion& conversion_;
  LoggedRequests log_;

  // Of the row.
  PromptText prompt_, reply_;
  std::vector<uint64_t> token_ids_, hashes_, scratch_;

  std::optional<bool> is_timed_;
  boost::unordered_flat_map<uint64_t, uint32_t> sessions_;  // By the hash of their ids.
  uint32_t session_count_ = 0;
  boost::unordered_flat_map<uint32_t, PrefixTree::Path> last_blocks_;  // By session.
  boost::unordered_flat_set<uint64_t> models_;
  std::map<std::string, uint16_t> kinds_{{"", 0}};
};

}  // namespace replay
