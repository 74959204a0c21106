// Any Weka text is a list of faults, or trees that lanes play to their end with whole bodies.

#include "ingest/formats/weka.hpp"

#include <cstdlib>
#include <utility>

#include "protocol/prompter.hpp"
#include "schedule/assumed_order.hpp"
#include "trace/conversations.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  const auto read = [&](size_t step) {
    std::string_view rest(data, size);
    size_t piece_size = 512;  // The first piece tells the encoding.
    Findings findings;
    const ReadOptions options;
    WekaReader reader(options, findings);
    reader.read(
        [&] {
          const std::string_view piece = rest.substr(0, std::exchange(piece_size, step));
          rest.remove_prefix(piece.size());
          return piece;
        },
        "");
    Trace trace = reader.finish();
    return findings.fault_count > 0 ? Trace() : trace;
  };
  Trace trace = read(size);
  if (trace.rows.size() != read(7).rows.size()) std::abort();
  if (!trace.has_trees()) return 0;
  order_and_link(trace);

  size_t sent = 0;
  const LaneOptions lanes{.count = 1, .earliest_start = 0, .latest_start = 0, .warmup_requests = 2};
  for (AssumedOrder order(trace, {.timing = Timing::lanes, .loop = true, .lanes = lanes});
       order.next();)
    ++sent;
  if (sent != trace.rows.size()) std::abort();

  static const BlockTexts texts(0, nullptr);
  JsonParser parser;
  for (const Row& row : trace.rows) {
    if (row.input_length > 10'000) continue;
    const TreeBody body(texts, trace, row, {.ending = "}"});
    std::string text;
    if (body.append(text, 0, SIZE_MAX) != body.steps() || text.size() != body.size() ||
        !parser.parse_strictly(text))
      std::abort();
  }
  return 0;
}
