#include "record/record.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/random.hpp"
#include "base/text.hpp"
#include "record/folder.hpp"
#include "record/lines.hpp"
#include "record/recorder.hpp"
#include "record/run_info.hpp"
#include "spec/run_json.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

std::string line_of(const Record& record) {
  std::string line;
  write_record(line, record, "run");
  return line;
}

Record success() {
  Record record{.index = 7,
                .trace_line = 9,
                .input_length = 5,
                .output_length = 3,
                .resent = true,
                .kind = "a \"b\"",
                .due = 1'800'000'000'000'000'001ns,
                .start = 1'800'000'000'000'000'003ns,
                .end = 1'800'000'001'000'000'007ns,
                .chunks = {50'000'001ns, 170ms, 170ms}};
  record.metrics.set(Metric::ttft, 50.000001);
  record.metrics.set(Metric::output_tokens, 3);
  return record;
}

std::vector<Record> read_back(std::string_view lines, bool expect_cut = false) {
  const Scratch scratch;
  scratch.write(run_file::records, lines);
  std::vector<Record> records;
  const bool cut = read_records(scratch.path() / run_file::records,
                                [&](Record record) { records.push_back(std::move(record)); });
  CHECK(cut == expect_cut);
  return records;
}

}  // namespace

TEST_CASE("a record reads back to the nanosecond") {
  Record failed = success();
  failed.metrics = {};
  failed.failure = {Cause::stream_error, "boom", 500};
  for (const Record& record : {success(), failed}) {
    const Record read = read_back(line_of(record)).at(0);
    CHECK(read.chunks == record.chunks);
    CHECK(line_of(read) == line_of(record));
  }
  CHECK(line_of(success()) == Has{R"("output_sequence_length":{"value":3,"unit":"tokens"})"});
  CHECK(line_of(failed) == Has{R"("metrics":{},"error":{"code":500)"});
}

TEST_CASE("threads read many records in their order, and name the first damaged line") {
  std::vector<std::string> lines;
  for (Record record = success(); lines.size() < 1500; lines.push_back(line_of(record)))
    record.index = lines.size();
  const std::vector<Record> records = read_back(join(lines, ""));
  REQUIRE(records.size() == lines.size());
  CHECK(std::ranges::is_sorted(records, {}, &Record::index));
  std::fill(lines.begin() + 1200, lines.end(), "{}\n");
  CHECK(error_of([&] { read_back(join(lines, "")); }) == Has{":1201: metadata: missing"});
}

TEST_CASE("a cut last line is left out, and any other damage is named") {
  const std::string line = line_of(success());
  for (size_t cut = 1; cut < line.size() - 1; cut += 7) {
    CHECK(read_back(line + line.substr(0, cut), true).size() == 1);
  }
  CHECK(error_of([&] { read_back(line + "{\n" + line); }) ==
        Has{"profile_export.jsonl:2: the line is not"});
  CHECK(error_of([&] { read_back(R"({"metadata":{"request_start_ns":1}})"); }) ==
        Has{":1: request_end_ns: missing"});
}

TEST_CASE("adding records never waits for a disk that hangs, and loses none") {
  std::array<int, 2> ends{};  // Nobody reads the pipe at first, so the writing thread blocks.
  REQUIRE(pipe(ends.data()) == 0);
  File disk(ends[0], "pipe");
  Recorder recorder(File(ends[1], "pipe"), "run", [](Record& /*record*/) {});
  constexpr size_t count = 1000;
  for (size_t i = 0; i < count; ++i) recorder.add(success());
  pollfd written{.fd = ends[0], .events = POLLIN};
  REQUIRE(poll(&written, 1, 60'000) == 1);
  for (size_t i = 0; i < count; ++i) recorder.add(success());
  CHECK(recorder.backlog_bytes() > count * sizeof(Record));

  std::jthread finishing([&] { recorder.finish(); });
  size_t bytes = 0;
  for (auto piece = disk.read(); !piece.empty(); piece = disk.read()) bytes += piece.size();
  CHECK(bytes == 2 * count * line_of(success()).size());
  finishing.join();
  CHECK(recorder.backlog_bytes() == 0);
}

static std::string shortest(double number) {
  const std::string digits = fmt::to_string(number);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

TEST_CASE("a number is written with the fewest digits that read back as it") {
  Random random(2);
  for (int i = 0; i < 20'000; ++i) {
    const auto digits = static_cast<double>(random.next() >> random.below(64));
    const double number = (i % 3 == 0 ? -digits : digits) / std::pow(10, random.below(12));
    std::string text;
    JsonWriter(text).value(number);
    REQUIRE(text == shortest(number));
  }
}

TEST_CASE("a value of any length reaches the writer's string whole") {
  for (size_t length = 0; length < 4200; length += 7) {
    const std::string word(length, 'a');
    std::string text;
    JsonWriter json(text);
    json.object([&] { json.field(word, word + '"'); });
    REQUIRE(text == fmt::format(R"({{"{0}":"{0}\""}})", word));
  }
}

TEST_CASE("a gap between chunks is written as the number that its milliseconds are") {
  const auto text_of = [](Nanos time) {
    std::string text;
    JsonWriter(text).gaps_in_ms(std::array<Nanos, 2>{1h, 1h + time});
    return text.substr(1, text.size() - 2);
  };
  CHECK(text_of(0ns) == "0.0");
  CHECK(text_of(1ns) == "0.000001");
  CHECK(text_of(10ms) == "10.0");
  CHECK(text_of(-1050us) == "-1.05");
  Random random(1);
  for (int i = 0; i < 10'000; ++i) {
    const Nanos time(100 + (random.next() >> (16 + random.below(48))));
    REQUIRE(text_of(time) == shortest(to_ms(time)));
  }
}

TEST_CASE("run.json reads back, and one from a later release is refused") {
  const Scratch scratch;
  const RunInfo info{.seed = UINT64_MAX,
                     .load = {.body = {.endpoint = Endpoint::completions,
                                       .extra = {{"n", "[1]"}},
                                       .session_headers = {"X-A"}},
                              .pacing = {.timing = Timing::rate,
                                         .duration = 30s,
                                         .rate = 2.5,
                                         .concurrency = 4,
                                         .cap_unit = CapUnit::conversations,
                                         .order = Order::random,
                                         .seed = 7}},
                     .server = {.urls = {"a", "b"}, .template_tokens = -1}};
  CHECK(to_json(read_run_info(scratch.write("run.json", to_json(info)))) == to_json(info));
  CHECK(error_of([&] { read_run_info(scratch.write("run.json", R"({"format_version": 99})")); }) ==
        Has{"later release"});
  CHECK(error_of([&] { read_run_info(scratch.write("run.json", "{}")); }) == Has{"missing"});
}

}  // namespace replay::test
