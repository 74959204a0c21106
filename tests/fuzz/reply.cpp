// Any bytes from a server end in a record, and in the same one however they are cut, and
// whether or not every event is parsed, as it is when the text is kept. As a request through the
// proxy, they give a record that can be read, or none.

#include <cstdlib>

#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "http/transport_error.hpp"
#include "protocol/reply_reader.hpp"
#include "proxy/observer.hpp"
#include "record/measure.hpp"

namespace {

using namespace replay;

void require_readable(const Record& record) {
  std::string line;
  write_record(line, record, "run");
  JsonParser parser;
  if (!read_record(parser.parse(line).value_or(Json()))) std::abort();
}

/// Each line is a body, so that they are compared with each other.
void record_as_request(std::string_view bytes, Endpoint endpoint) {
  using Kind = Sighting::Kind;
  const std::string reply = plain_response(
      200,
      R"({"choices":[{"text":"a"}],"content":[],"output":[],"usage":{"input_tokens":99,"cached_tokens":40,"output_tokens":1}})");
  Observer observer(
      false, [](const Record& record, std::string_view /*row*/) { require_readable(record); });
  uint64_t call = 0;
  for (const std::string_view body : split(bytes, '\n')) {
    observer.read({Kind::request_head, ++call, Clock::now(), endpoint, bytes.size() % 2}, "");
    observer.read({Kind::request_body, call}, body);
    observer.read({Kind::request_end, call}, "");
    observer.read({Kind::response, call, Clock::now()}, reply);
    observer.read({Kind::end, call, Clock::now()}, "");
  }
}

std::optional<size_t> chunks_of_success(std::string_view bytes, Endpoint endpoint, size_t step,
                                        bool keep_text) {
  ReplyReader reader(endpoint);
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
  require_readable(record);
  return record.failure ? std::nullopt : std::optional(record.chunks.size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto endpoint = static_cast<Endpoint>(size % 4);
  record_as_request({data, size}, endpoint);
  chunks_of_success({data, size}, endpoint, 5, false);
  const std::string stream = "HTTP/1.1 200 OK\r\n\r\n" + std::string(data, size);
  if (chunks_of_success(stream, endpoint, stream.size(), false) !=
      chunks_of_success(stream, endpoint, 3, true)) {
    std::abort();
  }
  return 0;
}
