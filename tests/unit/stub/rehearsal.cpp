#include "rehearsal.hpp"

#include "base/json_reader.hpp"
#include "protocol/body.hpp"
#include "protocol/reply_reader.hpp"
#include "record/measure.hpp"
#include "scrape/scrape_log.hpp"
#include "stub/handler.hpp"

namespace replay::test {
namespace {

constexpr Nanos rehearsal_timeout = 60s;

Reply reply_to(StubHandler& handler, const BodyOptions& options, const Asked& row,
               uint64_t number) {
  const Clock::time_point sent(row.due);
  const std::string body = BodyMaker(options).make(
      PromptSpec{.tokens = row.input_length, .block_size = 16, .row = number}, row.output_length);
  Answer answer = handler.answer({.method = "POST", .target = "/v1/chat/completions"}, body, sent);
  ReplyReader reader;
  reader.expect_at_most(row.output_length);
  for (Clock::time_point now = sent; now - sent < rehearsal_timeout; now = answer.next_due()) {
    std::string bytes;
    answer.append_due(bytes, now);
    if (!bytes.empty()) reader.feed(bytes, now - sent);
    if (!answer.is_done() && !reader.is_over()) continue;
    reader.close();
    return reader.finish(std::nullopt, now - sent);
  }
  return reader.finish(Failure{Cause::timeout, "no reply"}, rehearsal_timeout);
}

}  // namespace

RunData rehearse(const std::vector<Asked>& rows, const StubOptions& options, RunInfo info) {
  info.seed_pinned = false;
  RunData run{
      .info = std::move(info), .end = RunEnd{.started = rows.size()}, .scrapes = {History()}};
  run.selected = {.rows = rows.size(),
                  .last_due = rows.back().due,
                  .duration = rows.back().due,
                  .output_tokens = 0};
  StubHandler handler(options);
  ScrapeEncoder encoder(0);
  const auto scrape = [&](ScrapePhase phase, Nanos time) {
    std::string response;
    handler.answer({.method = "GET", .target = "/metrics"}, "", Clock::time_point(time))
        .append_due(response, {});
    const std::string line =
        encoder.encode(parse_exposition(response.substr(response.find("\r\n\r\n"))), {phase, time});
    JsonParser parser;
    read_scrape(parser.parse(line).value_or(Json()), run.scrapes);
  };
  scrape(ScrapePhase::baseline, 0ns);
  Nanos end{};
  for (uint32_t number = 0; const Asked& row : rows) {
    Record record{.index = number,
                  .input_length = row.input_length,
                  .output_length = row.output_length,
                  .due = row.due,
                  .start = row.due};
    record.metrics.set(Metric::lateness, 0);
    record.metrics.set(Metric::ideal_cached, 0);
    measure(reply_to(handler, run.info.load.body, row, number++), record);
    end = std::max(end, record.end);
    run.selected.input_tokens += row.input_length;
    run.selected.output_tokens = run.selected.output_tokens.value_or(0) + row.output_length;
    run.add(std::move(record));
  }
  scrape(ScrapePhase::last, end);
  run.info.plan.whole = run.info.plan.selected = run.selected;
  run.index();
  return run;
}

}  // namespace replay::test
