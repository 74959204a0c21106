#include "http/sse.hpp"

#include "base/limits.hpp"
#include "base/random.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// The events, each as "[data]" or "[!data]".
std::string parse(std::string_view stream, const std::function<size_t()>& piece_size) {
  std::string events;
  const SseParser::Visitor note = [&](const SseEvent& event) {
    events.append(event.is_error ? "[!" : "[").append(event.data).append("]");
  };
  SseParser parser;
  while (!stream.empty()) {
    const std::string_view piece = stream.substr(0, piece_size());
    if (!parser.feed(piece, note)) return "too long";
    stream.remove_prefix(piece.size());
  }
  parser.finish(note);
  return events;
}

std::string parse(std::string_view stream) {
  return parse(stream, [] { return std::string_view::npos; });
}

}  // namespace

TEST_CASE("events follow the standard, and the servers' own ways") {
  CHECK(parse("data: a\n\ndata:b\r\n\r\ndata:  c\r\r") == "[a][b][ c]");
  CHECK(parse("\xEF\xBB\xBF"
              "data: a\ndata: b\nid: 1\nretry: 5\n\n") == "[a\nb]");
  CHECK(parse(": keep-alive\n\n:\n\nevent: ping\n\n").empty());
  CHECK(parse("event: error\n: why\n\ndata: a\n\n") == "[!why][a]");
  CHECK(parse("error: {}\n\n") == "[!{}]");
  CHECK(parse("data: last") == "[last]");
}

TEST_CASE("any split of a stream parses alike") {
  constexpr std::array parts{"data:", "data: ", "x",    "\xC3\xA9", "\n",
                             "\n",    "\r",     "\r\n", ":",        "event: error"};
  Random random(3);
  size_t events = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string stream;
    for (uint32_t i = random.below(30); i > 0; --i) stream += parts.at(random.below(parts.size()));
    const std::string whole = parse(stream);
    REQUIRE(parse(stream, [&] { return 1 + random.below(4); }) == whole);
    events += whole.empty() ? 0U : 1U;
  }
  CHECK(events > 1000);
}

TEST_CASE("an event over 16 MiB is refused, in one line or in many") {
  const std::string line = "data: " + std::string(limits::mebibyte, 'x') + "\n";
  std::string many;
  for (int i = 0; i < 17; ++i) many += line;
  CHECK(parse(line).size() == limits::mebibyte + 2);
  CHECK(parse(many) == "too long");
  CHECK(parse(std::string(limits::event_bytes + 1, 'x'), [] { return 65'536; }) == "too long");
}

}  // namespace replay::test
