#include "http/message.hpp"

#include <vector>

#include "http/transport_error.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// The body of a chunked response whose first chunk, "a", has been read, and then how it ended.
std::string body_after_first_chunk(const std::vector<std::string_view>& reads) {
  MessageParser parser(MessageParser::Kind::response);
  std::string body;
  const auto keep = [&](std::string_view piece) { body += piece; };
  parser.feed("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", keep);
  try {
    for (const std::string_view bytes : reads) parser.feed(bytes, keep);
  } catch (const TransportError&) {
    return body + " [not HTTP]";
  }
  return body + (parser.is_done() ? " [done]" + std::string(parser.rest()) : " [open]");
}

}  // namespace

TEST_CASE("whole chunks, which bypass the HTTP parser, give what any other cut gives") {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"2\r\nbc\r\nA\r\n0123456789\r\n0\r\n\r\n", "abc0123456789 [done]"},
      {"001\r\nb\r\n1;name=value\r\nc\r\n1\r\nd\r\n0\r\nTrailer: x\r\n\r\n", "abcd [done]"},
      {"1\r\nb\r\n0\r\n\r\n1\r\nc\r\n", "ab [done]1\r\nc\r\n"},
      {"8\r\n\r\n1\r\nb\r\n\r\n1\r\nc\r\n", "a\r\n1\r\nb\r\nc [open]"},  // A chunk in a chunk.
      {"100000001\r\nb\r\n", "ab\r\n [open]"},
      {"1\r\nb\r\n-1\r\nc\r\n", "ab [not HTTP]"},
      {"1\r\nbxx1\r\nc\r\n", "ab [not HTTP]"}};
  for (const auto& [bytes, expected] : cases) {
    for (size_t i = 0; i <= bytes.size(); ++i) {
      for (size_t j = i; j <= bytes.size(); ++j) {
        REQUIRE(body_after_first_chunk(
                    {bytes.substr(0, i), bytes.substr(i, j - i), bytes.substr(j)}) == expected);
      }
    }
  }
}

}  // namespace replay::test
