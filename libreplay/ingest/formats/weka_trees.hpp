#pragma once

#include "ingest/formats/options.hpp"
#include "ingest/formats/weka_chains.hpp"
#include "trace/prefix_index.hpp"
#include "trace/trace.hpp"

namespace replay {

/// A fault that shows only once a trace is split into streams.
struct TreeFault {
  std::string field;
  std::string message;
  std::string place;  // Such as "requests[3]".
};

/// Adds recordings to a trace, each as one session whose rows are not linked yet.
class TreeBuilder {
 public:
  TreeBuilder(Trace& trace, TreeOptions options);

  /// `ids` has the recording's hash ids. The root must have a request, and no sub-agent may come
  /// before it. After a fault the trace is unfit for use.
  std::optional<TreeFault> add(const Recording& recording, const PrefixIndex& ids);
  void finish();

 private:
  Trace& trace_;
  TreeOptions options_;
  PrefixTree global_blocks_;
  PrefixIndex global_ids_{global_blocks_};
};

}  // namespace replay
