#include "ingest/load.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "datasets/catalog.hpp"
#include "datasets/lock.hpp"
#include "ingest/block_size.hpp"
#include "ingest/formats/formats.hpp"
#include "ingest/formats/weka.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

TraceFile find_source(const TraceOptions& options) {
  if (options.trace == "-" || options.inline_rows) return {options.trace, {}};
  if (options.hub_repo) return find_hub_trace(*options.hub_repo, options.lock);
  return find_trace(options.trace, options.lock);
}

ReadOptions reading_of(const TraceFile& source, const TraceOptions& options) {
  ReadOptions reading{.time_unit = options.time_unit,
                      .needs_timestamps = options.timestamps == Timestamps::required,
                      .format = options.format,
                      .table_sessions = options.table_sessions,
                      .block_size = options.block_size,
                      .trees = options.trees,
                      .file = shell_word(printable(source.file.string()))};
  if (options.timestamps == Timestamps::as_first_row) reading.needs_timestamps.reset();
  if (!reading.block_size && options.infer_block_size && !source.pins.empty())
    reading.block_size = source.pins.front().block_size;
  return reading;
}

void read_folder(const fs::path& folder, const ReadOptions& reading, LoadedTrace& loaded) {
  WekaReader reader(reading, loaded.findings);
  loaded.identity.sha256 = sha256_of_folder(folder, [&](const fs::path& path) {
    HashedFile file(path);
    reader.read([&] { return file.next_piece(); }, printable(path.string()));
    return file.sha256();
  });
  loaded.trace = reader.finish();
}

void read_rows(const TraceFile& source, const TraceOptions& options, LoadedTrace& loaded) {
  const ReadOptions reading = reading_of(source, options);
  const auto read = [&](Pieces bytes) {
    auto [trace, table] = read_trace(std::move(bytes), reading, loaded.findings);
    loaded.trace = std::move(trace);
    loaded.table = table;
  };
  if (options.inline_rows) {
    std::string_view text = *options.inline_rows;
    read([&] { return std::exchange(text, {}); });
    Sha256 digest;
    digest.update(*options.inline_rows);
    loaded.identity.sha256 = digest.finish();
  } else if (is_folder(source.file)) {
    if (const fs::path recorded = source.file / "trace.jsonl";
        is_present(recorded) && is_present(source.file / "run.json"))
      fail("{} is the folder of a run; give its trace, {}", source.file.string(),
           recorded.string());
    read_folder(source.file, reading, loaded);
  } else {
    HashedFile file(source.file);
    read([&] { return file.next_piece(); });
    loaded.identity.sha256 = file.sha256(options.sha256 || !source.pins.empty());
  }
  if (options.time_unit && loaded.trace.has_trees())
    loaded.findings.warnings.emplace_back(
        "--time-unit has no effect, as a Weka trace counts in seconds");
  if (loaded.trace.rows.empty() && loaded.findings.fault_count == 0) {
    const bool all_failed = loaded.table.value_or(TableCounts()).failed > 0;
    loaded.findings.add({0, "",
                         all_failed
                             ? "every row logs a failed request, with 0 tokens in or out; give a "
                               "table with some that succeeded"
                             : "the file is empty of requests; a trace has one on each line"});
  }
  if (options.table_sessions && loaded.trace.sessions.size() == 1)
    loaded.findings.warnings.emplace_back("--sessions has no effect, as no row has a Session ID");
}

void settle_block_size(const TraceFile& source, const TraceOptions& options, LoadedTrace& loaded) {
  Trace& trace = loaded.trace;
  std::optional<uint32_t> given = options.block_size;
  loaded.block_size_origin = "from --block-size";
  const auto fall_back = [&](std::optional<uint32_t> size, const char* origin) {
    if (given || !size || *size == 0) return;
    given = size;
    loaded.block_size_origin = origin;
  };
  if (options.infer_block_size && !source.pins.empty())
    fall_back(source.pins.front().block_size, "from the lock file");
  fall_back(trace.block_size, "the format's own");
  if (!options.infer_block_size) fall_back(default_block_size, "AIPerf's default");
  const auto inferred = infer_block_size(trace);
  trace.block_size = given.value_or(inferred.value_or(default_block_size));
  if (trace.has_trees()) return;
  if (given) {
    check_blocks(trace, loaded.findings);
    if (inferred && *inferred > 2 * *given && !trace.ids.empty()) {
      loaded.findings.warnings.push_back(fmt::format(
          "the ids fit blocks of {} tokens; at {} ({}) they cover only the start of each prompt",
          *inferred, *given, loaded.block_size_origin));
    }
  } else if (inferred) {
    loaded.block_size_origin = trace.ids.empty() ? "unused: no row has ids" : "inferred";
  } else {
    loaded.block_size_origin = "assumed";
    assume_block_size(trace, loaded.findings);
  }
}

void put_rows_in_order(LoadedTrace& loaded) {
  Trace& trace = loaded.trace;
  Nanos latest{};
  const auto early = std::ranges::find_if(trace.rows, [&](const Row& row) {
    return row.session == 0 && row.timed && row.time < std::exchange(latest, row.time);
  });
  if (early != trace.rows.end()) {
    loaded.findings.notices.push_back(
        fmt::format("the rows are not in time order (first at line {}); they are sorted, and each "
                    "is sent at its own time",
                    early->line));
  }
  order_and_link(trace);
  loaded.conversations = loaded.table ? loaded.table->with_prompt : count_conversations(trace);
}

/// If the hash differs, returns false and makes that the only fault: the rest are of the wrong
/// file.
bool check_hash(LoadedTrace& loaded, const std::string& expected, std::string_view pinned_by,
                bool is_download = false) {
  loaded.identity.verified = loaded.identity.sha256 == expected;
  if (loaded.identity.verified) return true;
  loaded.findings = {};
  loaded.findings.add(
      {0, "sha256",
       fmt::format("the file has {}, but {} expects {}; restore the pinned file, or "
                   "update the pin if the change is meant{}",
                   loaded.identity.sha256, pinned_by, expected,
                   is_download ? "; `replay fetch` downloads it again" : "")});
  return false;
}

void check_pins(const TraceFile& source, const TraceOptions& options, LoadedTrace& loaded) {
  if (options.sha256 && !check_hash(loaded, *options.sha256, "--sha256")) return;
  for (const LockEntry& pin : source.pins) {
    const bool is_download = pin.path.empty() && source.file.filename() == pin.sha256;
    if (!check_hash(loaded, pin.sha256, pin.place(), is_download)) return;
    const uint64_t rows = loaded.conversations;
    if (loaded.findings.fault_count == 0 && pin.entries && *pin.entries != rows) {
      loaded.findings.add({0, "entries",
                           fmt::format("the file has {}, but {} expects {}; correct the lock entry",
                                       rows, pin.place(), *pin.entries)});
    }
  }
}

/// What the reader of a table changed is part of the load too, and so goes into a run's results.
Shaped changes_in_reading(const LoadedTrace& loaded) {
  if (!loaded.table) return {};
  Shaped shaped{.dropped_rows = loaded.table->failed};
  if (shaped.dropped_rows > 0)
    shaped.changes.push_back(
        fmt::format("left out {} with 0 tokens in or out, as a failed request is logged",
                    count_of(shaped.dropped_rows, "row")));
  if (const size_t sessions = loaded.trace.sessions.size() - 1; sessions > 0)
    shaped.changes.push_back(
        fmt::format("took the rows of {} as turns, each with its history in its own length",
                    count_of(sessions, "session")));
  return shaped;
}

LoadedTrace make_synthetic(const FixedLoad& load) {
  LoadedTrace loaded{.trace = make_rows(load), .block_size_origin = "synthetic"};
  // Not in the braces above: GCC 12 destroys a braced member twice if a later one throws.
  loaded.identity = {load.name(), load.name(), load.sha256()};
  loaded.is_synthetic = true;
  put_rows_in_order(loaded);
  return loaded;
}

LoadedTrace read_and_check(const TraceOptions& options) {
  const TraceFile source = find_source(options);
  LoadedTrace loaded;
  loaded.identity.file = source.file == "-" ? "(standard input)" : printable(source.file.string());
  loaded.identity.name =
      source.pins.empty() ? loaded.identity.file : printable(source.pins.front().name);
  read_rows(source, options, loaded);
  settle_block_size(source, options, loaded);
  put_rows_in_order(loaded);
  check_pins(source, options, loaded);
  loaded.shaped = changes_in_reading(loaded);
  return loaded;
}

/// All that `read_and_check` depends on.
auto options_of_reading(const TraceOptions& o) {
  return std::tuple(o.trace, o.inline_rows, o.lock, o.sha256, o.block_size, o.time_unit, o.format,
                    o.infer_block_size, o.timestamps, o.table_sessions, o.trees, o.hub_repo);
}

}  // namespace

struct TraceMemo {
  std::mutex mutex;
  std::optional<decltype(options_of_reading({}))> options;
  LoadedTrace loaded;
};

std::shared_ptr<TraceMemo> make_trace_memo() { return std::make_shared<TraceMemo>(); }

std::string LoadedTrace::place_of(const Row& row) const {
  const auto added = added_files.find(row.kind);
  return fmt::format("{}:{}", added != added_files.end() ? added->second : identity.file, row.line);
}

void LoadedTrace::require_sound() const {
  if (findings.fault_count == 0) return;
  const std::string faults = findings.list_faults(identity.file);
  if (findings.fault_count == 1) throw Error(faults);
  fail("the trace has {}:\n{}", count_of(findings.fault_count, "fault"), faults);
}

LoadedTrace read_checked_trace(const TraceOptions& options) {
  if (options.synthetic.is_wanted()) return make_synthetic(options.synthetic);
  if (!options.memo) return read_and_check(options);
  TraceMemo& memo = *options.memo;
  const std::scoped_lock lock(memo.mutex);
  if (memo.options != options_of_reading(options)) {
    memo.loaded = read_and_check(options);
    memo.options = options_of_reading(options);
  }
  return memo.loaded;
}

void apply_options(const TraceOptions& options, LoadedTrace& loaded) {
  Trace& trace = loaded.trace;
  std::vector<std::string>& notices = loaded.findings.notices;
  const uint32_t block_size = trace.block_size;
  loaded.shaped = shape(trace, options.shaping, loaded.shaped);
  if (trace.block_size != block_size)
    loaded.block_size_origin = fmt::format("scaled from {}", block_size);
  std::ranges::copy(loaded.shaped.changes, std::back_inserter(notices));
  decide_history(trace, options.append_history, loaded.findings);
  count_history(trace, loaded.findings);

  uint64_t unlimited = 0;
  uint64_t literal = 0;
  for (const Row& row : trace.rows) {
    const bool is_payload = trace.contents[row.content].mode == Content::Mode::payload;
    if (row.output_length == 0 && !is_payload) ++unlimited;
    if (trace.is_literal(row)) ++literal;
  }
  if (unlimited > 0) {
    notices.push_back(
        fmt::format("output_length is absent on {}: sent with no limit and without ignore_eos",
                    count_of(unlimited, "row")));
  }
  if (literal > 0) {
    notices.push_back(
        fmt::format("the prompts of {} are the trace's own text: their lengths are guessed at 4 "
                    "bytes a token, their ideal hits are unknown, and a second run may find them "
                    "cached",
                    count_of(literal, "row")));
  }
}

LoadedTrace load_trace(const TraceOptions& options) {
  LoadedTrace loaded = read_checked_trace(options);
  if (loaded.findings.fault_count == 0) apply_options(options, loaded);
  return loaded;
}

size_t check_rows(const fs::path& file, Findings& findings) {
  File opened = File::open(file);
  return read_trace([&] { return opened.read(); },
                    {.needs_timestamps = false, .format = "mooncake_trace"}, findings)
      .trace.rows.size();
}

}  // namespace replay
