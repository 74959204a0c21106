#include "http/target.hpp"

#include "base/secrets.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("a URL may end before, at or after the API's base") {
  const auto base = [](const char* text) {
    const Url url = parse_url(text);
    return url.origin() + api_base(url);
  };
  for (const char* text :
       {"h:8000", "http://h:8000/", "H:8000/v1", "h:8000/v1/", "h:8000/v1/models",
        "h:8000/v1/chat/completions", "h:8000/v1/completions"}) {
    CHECK(base(text) == "http://h:8000/v1");
  }
  CHECK(base("https://h:443/llm") == "https://h/llm/v1");
  CHECK(base("h/openai/chat/completions") == "http://h/openai");
  CHECK(base("[::1]:9") == "http://[::1]:9/v1");
}

TEST_CASE("a bad URL is refused without being repeated") {
  for (const char* text :
       {"", "ftp://u:hunter2@h", "u:hunter2@h:99999", "u:hunter2@h:0", "u:hunter2@h/a b",
        "::1:8000", "http://a%0d%0ab/", "http://127.0.0.1:8000x", "u:hunter2@h:8000v1/", "h:80:90",
        "h:port", "[::1]x", "h:8000,g:8000"}) {
    CAPTURE(text);
    const std::string message = error_of([&] { parse_url(text); });
    CHECK_FALSE(message.empty());
    CHECK_FALSE(contains(message, "hunter2"));
  }
}

TEST_CASE("a header cannot alter the request around it") {
  CHECK(parse_header("X-A:  \"b\": c ").value == "\"b\": c");
  for (const char* text : {"X-A: b\r\nX-B: c", "X A: b", "no colon", ": b", "Content-Length: 1"}) {
    CHECK_FALSE(error_of([&] { parse_header(text); }).empty());
  }
  CHECK(error_of([] { parse_api_key("a\nb"); }) == Has{"line break"});
}

TEST_CASE("the user's headers replace ours, and the key replaces the user's") {
  const auto targets =
      make_targets({parse_url("h:1/?v=2")},
                   {.api_key = "k", .headers = {{"accept", "x"}, {"authorization", "old"}}});
  const std::string head = targets.at(0).request_head("POST", "/p", {{"Accept", "y"}}, 3);
  CHECK(head.starts_with("POST /p?v=2 HTTP/1.1\r\nHost: h:1\r\nUser-Agent: replay/"));
  CHECK(head.ends_with("\r\naccept: x\r\nAuthorization: Bearer k\r\nContent-Length: 3\r\n\r\n"));
  CHECK_FALSE(contains(head, "Accept:"));
  CHECK(contains(head, "\r\nAccept-Encoding: identity\r\n"));
}

TEST_CASE("keys, passwords and tokens in queries are secrets") {
  const auto targets = make_targets(
      {parse_url("me:pa%40ss@h/?sig=abc&n=1")},
      {.headers = {{"X-Api-Key", "k1"}, {"X-Priority", "1"}, {"Cookie", "id=c00kie; b=2"}}});
  Secrets secrets;
  add_secrets(targets.at(0), secrets);
  CHECK(secrets.redact("pa@ss bWU6cGFAc3M= abc k1 c00kie 1") == "*** *** *** *** *** 1");
}

}  // namespace replay::test
