#pragma once

#include <map>
#include <set>
#include <string>

#include "ingest/formats/builder.hpp"
#include "ingest/formats/weka_ids.hpp"
#include "ingest/formats/weka_trees.hpp"
#include "ingest/rows/reader.hpp"

namespace replay {

/// Reads Weka traces, from one file or from several.
class WekaReader {
 public:
  WekaReader(const ReadOptions& options, Findings& findings);

  void read(RowReader& rows);
  /// One file of a folder, which its faults name.
  void read(Pieces bytes, std::string file);
  Trace finish();

 private:
  void read_trace(std::string_view text);
  void report_syntax(std::string_view text);
  Recording read_recording(Json object);
  void read_block_size(Json object, Recording& recording);
  void read_list(Json list, Recording& recording);
  RecordedAgent read_subagent(Json object, uint32_t index);
  RecordedRequest read_request(Json object, uint32_t index);
  std::string read_name(Json object, std::string_view field);
  uint32_t read_tokens(std::string_view field, Json value);
  uint32_t read_system_tokens(Json object);
  std::optional<Nanos> read_time(Json object, std::string_view field, Nanos unit = 1s);
  Nanos read_start(Json object);
  void note_unknown_fields(Json object, std::string_view known);
  void fault(std::string_view field, std::string_view found, std::string_view rule);

  const ReadOptions& options_;
  Findings& findings_;
  Trace trace_;
  TreeBuilder trees_;
  IdLists id_lists_;
  JsonParser parser_;

  // Where the reader is.
  std::string file_;
  uint32_t line_ = 0;
  std::string trace_id_;
  std::string place_;

  std::set<std::string> trace_ids_;
  std::map<std::string, uint32_t, std::less<>> models_;
  std::optional<uint32_t> block_size_;  // Of the first trace.
  UnknownFields unknown_fields_;
  uint64_t early_subagents_ = 0;
  uint64_t empty_prompts_ = 0;
  uint64_t empty_outputs_ = 0;
};

}  // namespace replay
