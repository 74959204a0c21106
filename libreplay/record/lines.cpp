#include "record/lines.hpp"

#include <exception>
#include <vector>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

struct FileLine {
  size_t number = 0;
  std::string text;
  bool has_end = true;
};

/// Returns false, and visits nothing, if the line was cut short.
bool visit_json_line(const fs::path& file, const FileLine& line, std::string_view remedy,
                     JsonParser& parser, const std::function<void(Json)>& visit) {
  std::string_view text = line.text;
  if (line.number == 1 && text.starts_with(byte_order_mark))
    text.remove_prefix(byte_order_mark.size());
  if (trim(text).empty()) return true;
  const auto json = parser.parse(text);
  if (!json && !line.has_end && !contains(trim(text), "\r"))
    return false;  // With CR alone, all is one line.
  try {
    if (!json) fail("the line is {}", parser.problem());
    visit(*json);
  } catch (const Error& error) {
    fail("{}:{}: {}; {}", file.string(), line.number, error.what(), remedy);
  }
  return true;
}

/// A line of profile_export.jsonl, and what it turns out to be.
struct RecordLine {
  FileLine line;
  bool is_cut = false;
  std::optional<Record> record;
  Nanos warmup_start{};
  Nanos warmup_end{};
  std::exception_ptr fault;  // Kept, so that the first in the file is the one that is thrown.

  void parse(const fs::path& file) try {
    thread_local JsonParser parser;
    constexpr std::string_view remedy =
        "restore the line, or remove it to count its row as unknown";
    is_cut = !visit_json_line(file, line, remedy, parser, [&](Json json) {
      record = read_record(json);
      if (record) return;
      warmup_start = Nanos(json["metadata"]["request_start_ns"].integer().value_or(0));
      warmup_end = Nanos(json["metadata"]["request_end_ns"].integer().value_or(0));
    });
  } catch (const Error&) {
    fault = std::current_exception();
  }
};

}  // namespace

bool read_json_lines(const fs::path& file, std::string_view remedy,
                     const std::function<void(Json)>& visit) {
  JsonParser parser;
  size_t number = 0;
  bool is_cut = false;
  for_each_line(file, [&](std::string_view text, bool has_end) {
    is_cut = !visit_json_line(file, {++number, std::string(text), has_end}, remedy, parser, visit);
  });
  return is_cut;
}

bool read_records(const fs::path& file, const std::function<void(Record)>& visit,
                  const std::function<void(Nanos, Nanos)>& note_warmup) {
  std::vector<RecordLine> batch;
  size_t bytes = 0;
  bool is_cut = false;
  const auto read_batch = [&] {
    in_parallel(batch.size(), [&](size_t place) { batch[place].parse(file); }, 4);
    for (RecordLine& read : batch) {
      if (read.fault) std::rethrow_exception(read.fault);
      is_cut = read.is_cut;
      if (read.record) visit(std::move(*read.record));
      if (read.warmup_start > 0ns && read.warmup_end >= read.warmup_start)
        note_warmup(read.warmup_start, read.warmup_end);
    }
    batch.clear();
    bytes = 0;
  };
  size_t number = 0;
  for_each_line(file, [&](std::string_view text, bool has_end) {
    batch.push_back({{++number, std::string(text), has_end}});
    bytes += sizeof(RecordLine) + text.size();
    if (bytes > limits::mebibyte) read_batch();
  });
  read_batch();
  return is_cut;
}

}  // namespace replay
