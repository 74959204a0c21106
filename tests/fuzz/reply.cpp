// Any bytes from a server end in a record, and in the same one however they are cut, and
// whether or not every event is parsed, as it is when the text is kept.

#include <cstdlib>

#include "base/json_reader.hpp"
#include "http/transport_error.hpp"
#include "protocol/reply_reader.hpp"
#include "record/measure.hpp"

namespace {

using namespace replay;

std::optional<size_t> chunks_of_success(std::string_view bytes, size_t step, bool keep_text) {
  ReplyReader reader;
  if (keep_text) reader.keep_text();
  try {
    for (size_t at = 0; at < bytes.size() && !reader.is_over(); at += step) {
      reader.feed(bytes.substr(at, step), Nanos(at));
    }
  } catch (const TransportError&) {
    return std::nullopt;
  }
  reader.close();
  Record record;
  measure(reader.finish(std::nullopt, Nanos(bytes.size())), record);
  std::string line;
  write_record(line, record, "run");
  JsonParser parser;
  if (!read_record(parser.parse(line).value_or(Json()))) std::abort();
  return record.failure ? std::nullopt : std::optional(record.chunks.size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chunks_of_success({data, size}, 5, false);
  const std::string stream = "HTTP/1.1 200 OK\r\n\r\n" + std::string(data, size);
  if (chunks_of_success(stream, stream.size(), false) != chunks_of_success(stream, 3, true)) {
    std::abort();
  }
  return 0;
}
