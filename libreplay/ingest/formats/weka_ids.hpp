#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/json_reader.hpp"
#include "ingest/rows/decode.hpp"
#include "trace/prefix_index.hpp"

namespace replay {

/// Takes the hash_ids out of a Weka trace's text while it is read. They are 99% of its bytes, and
/// mostly repeat those of an earlier request, so only what is new in a list is parsed. That reads
/// the 1.85 GB of AgentX in seconds, and never holds a whole trace's text.
class IdLists {
 public:
  struct List {
    PrefixTree::Path ids;
    std::optional<std::string> bad_item;
  };

  /// Gives `text` with "[N]" in place of the Nth list. Each piece ends before the next list is
  /// taken, and `skip_lines` is told of the line ends that went with that. Throws Unreadable.
  Pieces filter(Pieces text, std::function<void(uint32_t)> skip_lines);

  /// Null for a value that `filter` did not put there.
  [[nodiscard]] const List* find(Json placeholder) const;
  [[nodiscard]] const PrefixIndex& index() const { return ids_->index; }
  /// Forgets all lists, for the next trace.
  void clear();

 private:
  struct Ids {
    PrefixTree tree;
    PrefixIndex index{tree};
  };

  /// A recent list, without its brackets.
  struct Recent {
    std::string text;
    std::vector<PrefixTree::Node> nodes;
    size_t last_use = 0;
  };

  std::string_view next_piece();
  void take_list();
  List parse_list();
  /// The recent list to replace, cut back to the ids with which `text_` begins too.
  Recent& reusable_start();

  Pieces source_;
  std::function<void(uint32_t)> skip_lines_;
  std::string_view rest_;    // Of the source's piece.
  std::string recent_text_;  // The last bytes that `filter` gave, without white space.
  std::string text_;
  std::string placeholder_;

  JsonParser parser_;
  std::unique_ptr<Ids> ids_ = std::make_unique<Ids>();
  std::vector<List> lists_;
  std::array<Recent, 16> recent_;
};

}  // namespace replay
