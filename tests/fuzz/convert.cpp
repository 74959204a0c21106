// Any bytes are an Error or a log, and the trace of a log is one that the other commands read.

#include <cstdlib>
#include <utility>

#include "base/text.hpp"
#include "ingest/block_size.hpp"
#include "ingest/formats/formats.hpp"
#include "ingest/logs/conversion.hpp"

namespace {

replay::Pieces all_of(std::string_view bytes) {
  return [bytes]() mutable { return std::exchange(bytes, {}); };
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  // A few digits can ask for millions of small blocks.
  ConvertOptions options{.block_size = contains({data, size}, "000") ? 16384 : 4,
                         .turns = static_cast<ConvertOptions::Turns>(size % 3),
                         .skips_bad_rows = size % 2 == 0};
  if (size % 4 != 1) options.rate = 2;
  if (size % 5 == 0) {
    for (const char* field : {"timestamp=t", "input_length=u.in+u.cached", "prompt=m", "kind=k"})
      options.map.set(field);
  }
  std::string text;
  Conversion conversion;
  try {
    conversion = convert_logs({{"log", [&] { return all_of({data, size}); }}}, options,
                              [&](std::string_view piece) { text += piece; });
  } catch (const Error&) {
    return 0;
  }
  Findings findings;
  Trace trace = read_trace(all_of(text), {.time_unit = 1ms}, findings).trace;
  trace.block_size = conversion.block_size;
  check_blocks(trace, findings);
  const bool spans_too_long = conversion.span > longest_time;
  if (!spans_too_long && (findings.fault_count > 0 || trace.rows.size() != conversion.requests))
    std::abort();
  return 0;
}
