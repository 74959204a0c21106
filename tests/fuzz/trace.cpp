// Any bytes are a trace or a list of faults, and the same one however they are read.

#include <cstdlib>
#include <utility>

#include "ingest/block_size.hpp"
#include "ingest/formats/formats.hpp"
#include "trace/conversations.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  const auto read = [&](size_t step) {
    std::string_view rest(data, size);
    size_t piece_size = 512;  // The first piece tells the format.
    const auto next_piece = [&] {
      const std::string_view piece = rest.substr(0, std::exchange(piece_size, step));
      rest.remove_prefix(piece.size());
      return piece;
    };
    Findings findings;
    Trace trace = read_trace(next_piece, {}, findings).trace;
    trace.block_size = infer_block_size(trace).value_or(default_block_size);
    check_blocks(trace, findings);
    order_and_link(trace);
    decide_history(trace, std::nullopt, findings);
    count_history(trace, findings);
    return findings.fault_count > 0 ? 0 : trace.rows.size() + trace.ids.size();
  };
  if (read(size) != read(7)) std::abort();
  return 0;
}
