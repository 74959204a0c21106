#pragma once

#include <memory>

#include "drive/workload.hpp"
#include "prompt/corpus.hpp"
#include "protocol/prompter.hpp"

namespace replay {

/// A run that has passed every check that needs no server.
struct PreparedRun {
  LoadedTrace loaded;
  std::unique_ptr<Corpus> corpus;
  RunInfo info;  // All but its start, and what the servers say.
  /// If rows have the reply before them: what the server's template adds for each.
  std::optional<uint32_t> turn_tokens;
  bool fresh_markers = false;
};

/// Uses no network, except to download a pinned trace. Throws an Error to refuse the run.
PreparedRun prepare_run(const RunSpec& spec);

/// For its measured requests.
std::unique_ptr<Prompter> make_prompter(const PreparedRun& run);

}  // namespace replay
