// Any value of an option is accepted or refused with a message, and none can alter a request.

#include "ingest/rows/values.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "datasets/synth.hpp"
#include "http/target.hpp"
#include "protocol/body.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  const std::string_view text(data, size);
  const auto attempt = [](const auto& action) {
    try {
      action();
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  const auto require_lines = [](const Target& target, size_t count) {
    const std::string head = target.request_head("GET", api_base(target.url), {}, std::nullopt);
    if (split(head, '\n').size() != count || split(head, '\r').size() != count) std::abort();
  };
  attempt([&] { format_duration(parse_duration(text)); });
  attempt([&] { parse_count(text, 0, UINT64_MAX); });
  attempt([&] { parse_fraction(text); });
  attempt([&] { parse_mix(text); });
  attempt([&] {
    require_lines(
        make_targets({parse_url(text)}, {.api_key = "", .tls = {.insecure = true}}).front(), 6);
  });
  attempt([&] {
    Target target;
    target.headers.push_back(parse_header("X" + std::string(text)));
    require_lines(target, 7);
  });
  if (const auto stamp = parse_timestamp(text)) time_between({}, *stamp, 1ms);

  BodyOptions options{.model = std::string(text)};
  attempt([&] { merge_extra(options.extra, text); });
  if (!JsonParser().parse(BodyMaker(options).make("a", 1))) std::abort();
  return 0;
}
