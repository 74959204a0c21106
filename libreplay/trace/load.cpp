#include "trace/load.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "trace/block_size.hpp"
#include "trace/conversations.hpp"
#include "trace/formats/formats.hpp"
#include "trace/pins/download.hpp"

namespace replay {
namespace {

/// A file to read, and the lock entries that vouch for it.
struct Source {
  fs::path file;
  std::vector<LockEntry> pins;
};

std::vector<fs::path> present(std::vector<fs::path> files) {
  std::erase_if(files, [](const fs::path& file) { return !is_present(file); });
  return files;
}

std::optional<fs::path> chosen_lock(const std::optional<fs::path>& lock) {
  if (lock) return lock;
  return environment("REPLAY_LOCK");
}

/// The entries of `lock_files`, then those that ship with the program.
std::vector<LockEntry> entries_of(std::vector<fs::path> lock_files) {
  const fs::path bin = executable_path().parent_path();  // In a build, and installed.
  const auto shipped =
      present({bin / "traces/lock.yaml", bin.parent_path() / "share/replay/traces/lock.yaml"});
  const auto is_shipped = [&](const fs::path& file) {
    return is_present(file) && fs::equivalent(file, shipped.front());
  };
  if (!shipped.empty() && std::ranges::none_of(lock_files, is_shipped)) {
    lock_files.push_back(shipped.front());
  }
  std::vector<LockEntry> entries;
  for (const fs::path& file : lock_files) {
    std::ranges::move(read_lock(file), std::back_inserter(entries));
  }
  return entries;
}

Source find_by_path(const TraceOptions& options) {
  Source source{options.trace, entries_of(lock_files_for(options.trace, options.lock))};
  std::erase_if(source.pins, [&](const LockEntry& entry) {
    const auto pinned = entry.find_file();
    std::error_code ignored;
    return !pinned || !fs::equivalent(*pinned, source.file, ignored);
  });
  return source;
}

/// A download is made on its first use.
fs::path file_of(const LockEntry& entry) {
  if (entry.path.empty()) {
    if (!is_present(cached_file(entry))) download(entry);
    return cached_file(entry);
  }
  const auto file = entry.find_file();
  if (!file) {
    fail(
        "{}: path: {} is not in the lock file's folder or any above it; put the file there or "
        "correct the path",
        entry.place(), in_quotes(entry.path));
  }
  const fs::path relative = fs::proximate(*file);
  return relative.string().starts_with("..") ? *file : relative;
}

Source find_by_name(const TraceOptions& options) {
  const LockEntry entry = find_entry(options.trace, options.lock);
  return {file_of(entry), {entry}};
}

std::string sha256_of(const fs::path& path) {
  File file = File::open(path);
  Sha256 digest;
  for (auto piece = file.read(); !piece.empty(); piece = file.read()) digest.update(piece);
  return digest.finish();
}

Source find_source(const TraceOptions& options) {
  if (options.trace == "-") return {"-", {}};
  const bool is_file = is_present(options.trace) && !is_folder(options.trace);
  return is_file ? find_by_path(options) : find_by_name(options);
}

void read_rows(const Source& source, const TraceOptions& options, LoadedTrace& loaded) {
  File file = File::open(source.file);
  Sha256 digest;
  bool ended = false;
  const auto next_piece = [&] {
    const std::string_view piece = ended ? "" : file.read();
    digest.update(piece);
    ended = piece.empty();
    return piece;
  };
  ReadOptions reading{.time_unit = options.time_unit,
                      .format = options.format,
                      .table_sessions = options.table_sessions};
  reading.needs_timestamps = options.timestamps == Timestamps::required;
  if (options.timestamps == Timestamps::as_first_row) reading.needs_timestamps.reset();
  loaded.trace = read_trace(next_piece, reading, loaded.findings);
  if (loaded.trace.rows.empty() && loaded.findings.fault_count == 0) {
    const bool all_failed = loaded.trace.table.value_or(TableCounts()).failed > 0;
    loaded.findings.add({0, "",
                         all_failed
                             ? "every row logs a failed request, with 0 tokens in or out; give a "
                               "table with some that succeeded"
                             : "the file is empty of requests; a trace has one on each line"});
  }
  if (options.table_sessions && loaded.trace.sessions.size() == 1)
    loaded.findings.warnings.emplace_back("--sessions has no effect, as no row has a Session ID");
  // A file that the reader gave up on may be endless. Read on only to tell that it is the wrong
  // one.
  while (!ended && (options.sha256 || !source.pins.empty())) next_piece();
  if (ended) loaded.identity.sha256 = digest.finish();
}

void settle_block_size(const Source& source, const TraceOptions& options, LoadedTrace& loaded) {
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
  loaded.conversations = trace.table ? trace.table->with_prompt : count_conversations(trace);
}

/// Returns false for the wrong file, whose other faults are beside the point.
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

void check_pins(const Source& source, const TraceOptions& options, LoadedTrace& loaded) {
  if (options.sha256 && !check_hash(loaded, *options.sha256, "--sha256")) return;
  for (const LockEntry& pin : source.pins) {
    if (!check_hash(loaded, pin.sha256, pin.place(), pin.path.empty())) return;
    const uint64_t rows = loaded.conversations;
    if (loaded.findings.fault_count == 0 && pin.entries && *pin.entries != rows) {
      loaded.findings.add({0, "entries",
                           fmt::format("the file has {}, but {} expects {}; correct the lock entry",
                                       rows, pin.place(), *pin.entries)});
    }
  }
}

}  // namespace

void LoadedTrace::require_sound() const {
  if (findings.fault_count == 0) return;
  const std::string faults = findings.list_faults(identity.file);
  if (findings.fault_count == 1) throw Error(faults);
  fail("the trace has {}:\n{}", count_of(findings.fault_count, "fault"), faults);
}

LoadedTrace read_checked_trace(const TraceOptions& options) {
  const Source source = find_source(options);
  LoadedTrace loaded;
  loaded.identity.file = source.file == "-" ? "(standard input)" : printable(source.file.string());
  loaded.identity.name =
      source.pins.empty() ? loaded.identity.file : printable(source.pins.front().name);
  read_rows(source, options, loaded);
  settle_block_size(source, options, loaded);
  put_rows_in_order(loaded);
  check_pins(source, options, loaded);
  return loaded;
}

void apply_options(const TraceOptions& options, LoadedTrace& loaded) {
  Trace& trace = loaded.trace;
  std::vector<std::string>& notices = loaded.findings.notices;
  loaded.shaped = shape(trace, options.shaping);
  std::ranges::copy(loaded.shaped.changes, std::back_inserter(notices));
  settle_history(trace, options.append_history, loaded.findings);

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
      .rows.size();
}

LockEntry find_entry(const std::string& name, const std::optional<fs::path>& lock) {
  const auto chosen = chosen_lock(lock);
  const auto entries =
      entries_of(chosen ? std::vector{*chosen} : present({"lock.yaml", "traces/lock.yaml"}));
  const auto entry = std::ranges::find(entries, name, &LockEntry::name);
  if (entry != entries.end()) return *entry;
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &LockEntry::name);
  const char* what = is_present(name) ? "a file, not the name of" : "neither a file nor";
  fail("{} is {} a pinned trace; check the path, or name its lock file with --lock (pinned: {})",
       printable(name), is_folder(name) ? "a folder, not a trace file or" : what,
       names.empty() ? "none" : printable(join(names, ", "), 400));
}

Fetched fetch_entry(const LockEntry& entry) {
  if (entry.path.empty()) {
    const fs::path file = cached_file(entry);
    const bool is_here = is_present(file) && sha256_of(file) == entry.sha256;
    if (!is_here) download(entry);
    return {file, !is_here};
  }
  const fs::path file = file_of(entry);
  if (const std::string found = sha256_of(file); found != entry.sha256) {
    fail("{}: sha256: the file has {}, but {} expects {}; restore the pinned file", file.string(),
         found, entry.place(), entry.sha256);
  }
  return {file};
}

std::vector<fs::path> lock_files_for(const fs::path& trace_file,
                                     const std::optional<fs::path>& lock) {
  if (const auto chosen = chosen_lock(lock)) return {*chosen};
  const fs::path folder = fs::weakly_canonical(fs::absolute(trace_file).parent_path());
  return present({folder / "lock.yaml", folder.parent_path() / "lock.yaml"});
}

}  // namespace replay
