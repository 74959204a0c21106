#pragma once

#include <map>
#include <string>
#include <vector>

#include "ingest/formats/builder.hpp"
#include "ingest/rows/reader.hpp"

namespace replay {

struct ReadTrace {
  Trace trace;
  std::optional<TableCounts> table;
};

/// Reads a trace in any format that we know, from a file's bytes. Its rows are in the file's order,
/// and the turns of a session are not linked yet.
ReadTrace read_trace(Pieces bytes, const ReadOptions& options, Findings& findings);

// A reader for each format. `read` fills the row that TraceBuilder::begin_row has returned.

class MooncakeReader {
 public:
  explicit MooncakeReader(TraceBuilder& builder) : builder_(builder) {}
  void read(Json object, Row& row);

 private:
  struct Fields;

  Fields find_fields(Json object);
  Content read_content(const Fields& fields, Row& row);
  void read_session(const Fields& fields, Content::Mode mode, const Row& row);

  TraceBuilder& builder_;
  std::vector<Content::Mode> session_modes_{Content::Mode::generated};
};

/// Qwen's Bailian traces.
class BailianReader {
 public:
  explicit BailianReader(TraceBuilder& builder) : builder_(builder) {}
  static bool knows(Json first_row) { return static_cast<bool>(first_row["chat_id"]); }
  void read(Json object, Row& row);
  /// Follows the parents to make sessions.
  void finish();

 private:
  TraceBuilder& builder_;
  std::vector<int64_t> chat_ids_;  // By the rows' index.
  std::map<int64_t, int64_t> parents_;
};

/// AIPerf's single_turn and multi_turn files.
class TurnsReader {
 public:
  explicit TurnsReader(TraceBuilder& builder) : builder_(builder) {}
  /// AIPerf's name for the format of this row, if it is one of the two.
  static std::optional<std::string_view> format_of(Json first_row);
  /// A line of multi_turn ends this row, and begins one for each further turn.
  void read(Json object, Row& row);

 private:
  void read_conversation(Json object, Row& row);
  void read_turn(Json turn, Row& row, bool is_later, const std::string& system);
  std::string content_of(Json turn);

  TraceBuilder& builder_;
};

/// The keys by which the heading of a table is found.
std::vector<std::string> known_columns();
/// BurstGPT's and Azure's tables, which have counts, and tables with Mooncake's fields.
std::optional<TableCounts> read_csv(RowReader& rows, const Heading& heading, TraceBuilder& builder);

}  // namespace replay
