#include "ingest/load.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "datasets/download.hpp"
#include "datasets/hub.hpp"
#include "datasets/stored.hpp"
#include "ingest/formats/formats.hpp"
#include "ingest/formats/weka.hpp"
#include "trace/block_size.hpp"
#include "trace/conversations.hpp"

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

/// A copy of a remote entry's file that is on this machine already, in the Hugging Face cache.
std::optional<fs::path> hub_copy(const LockEntry& entry) {
  for (const fs::path& copy : copies_in_hub_cache(entry)) {
    if (claims_to_be(entry, copy) || sha256_of(copy) == entry.sha256) return copy;
  }
  return std::nullopt;
}

/// A download is made on its first use.
fs::path file_of(const LockEntry& entry) {
  if (entry.path.empty()) {
    if (is_present(cached_file(entry))) return cached_file(entry);
    if (const auto copy = hub_copy(entry)) return *copy;
    download(entry);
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

Source find_by_repo(const std::string& repo, const std::optional<fs::path>& lock) {
  const std::vector<LockEntry> entries = known_entries(lock);
  if (const auto pin = std::ranges::find(entries, repo, &LockEntry::repo); pin != entries.end())
    return {file_of(*pin), {*pin}};
  const auto copies = copies_in_hub_cache({.repo = repo, .repo_file = "traces.jsonl"});
  if (copies.size() == 1) return {copies.front(), {}};
  fail("{} is not pinned, and the Hugging Face cache has {}; {}pin it in a lock file",
       printable(repo), copies.empty() ? "no traces.jsonl of it" : "several revisions of it",
       copies.empty()
           ? fmt::format("run `hf download --repo-type dataset {}`, or ", printable(repo))
           : "");
}

Source find_source(const TraceOptions& options) {
  if (options.trace == "-" || options.inline_rows) return {options.trace, {}};
  if (options.hub_repo) return find_by_repo(*options.hub_repo, options.lock);
  // A pinned name goes before a folder of that name.
  const bool is_path =
      may_hold_trace(options.trace) &&
      (!is_folder(options.trace) ||
       std::ranges::count(known_entries(options.lock), options.trace, &LockEntry::name) == 0);
  return is_path ? find_by_path(options) : find_by_name(options);
}

/// Hashes a file while it is read.
class HashedFile {
 public:
  explicit HashedFile(const fs::path& path) : file_(File::open(path)) {}

  std::string_view next_piece() {
    const std::string_view piece = ended_ ? "" : file_.read();
    digest_.update(piece);
    ended_ = piece.empty();
    return piece;
  }

  /// A file that the reader gave up on may be endless, so the rest is read only if `is_needed`.
  std::string sha256(bool is_needed) {
    while (!ended_ && is_needed) next_piece();
    return ended_ ? digest_.finish() : "";
  }

 private:
  File file_;
  Sha256 digest_;
  bool ended_ = false;
};

ReadOptions reading_of(const Source& source, const TraceOptions& options) {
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
    return file.sha256(true);
  });
  loaded.trace = reader.finish();
}

void read_rows(const Source& source, const TraceOptions& options, LoadedTrace& loaded) {
  const ReadOptions reading = reading_of(source, options);
  if (options.inline_rows) {
    std::string_view text = *options.inline_rows;
    loaded.trace = read_trace([&] { return std::exchange(text, {}); }, reading, loaded.findings);
    Sha256 digest;
    digest.update(*options.inline_rows);
    loaded.identity.sha256 = digest.finish();
  } else if (is_folder(source.file)) {
    read_folder(source.file, reading, loaded);
  } else {
    HashedFile file(source.file);
    loaded.trace = read_trace([&] { return file.next_piece(); }, reading, loaded.findings);
    loaded.identity.sha256 = file.sha256(options.sha256 || !source.pins.empty());
  }
  if (options.time_unit && loaded.trace.has_trees())
    loaded.findings.warnings.emplace_back(
        "--time-unit has no effect, as a Weka trace counts in seconds");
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

LoadedTrace make_synthetic(const FixedLoad& load) {
  LoadedTrace loaded{.trace = make_rows(load), .block_size_origin = "synthetic"};
  // Not in the braces above: GCC 12 destroys a braced member twice if a later one throws.
  loaded.identity = {load.name(), load.name(), load.sha256()};
  loaded.is_synthetic = true;
  put_rows_in_order(loaded);
  return loaded;
}

}  // namespace

void LoadedTrace::require_sound() const {
  if (findings.fault_count == 0) return;
  const std::string faults = findings.list_faults(identity.file);
  if (findings.fault_count == 1) throw Error(faults);
  fail("the trace has {}:\n{}", count_of(findings.fault_count, "fault"), faults);
}

LoadedTrace read_checked_trace(const TraceOptions& options) {
  if (options.synthetic.is_wanted()) return make_synthetic(options.synthetic);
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
  const uint32_t block_size = trace.block_size;
  loaded.shaped = shape(trace, options.shaping);
  if (trace.block_size != block_size)
    loaded.block_size_origin = fmt::format("scaled from {}", block_size);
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

std::vector<LockEntry> known_entries(const std::optional<fs::path>& lock) {
  const auto chosen = chosen_lock(lock);
  return entries_of(chosen ? std::vector{*chosen} : present({"lock.yaml", "traces/lock.yaml"}));
}

LockEntry find_entry(const std::string& name, const std::optional<fs::path>& lock) {
  const std::vector<LockEntry> entries = known_entries(lock);
  const auto entry = std::ranges::find(entries, name, &LockEntry::name);
  if (entry != entries.end()) return *entry;
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &LockEntry::name);
  const char* what = is_present(name) ? "a file, not the name of" : "neither a file nor";
  fail("{} is {} a pinned trace; check the path, or name its lock file with --lock (pinned: {})",
       printable(name), is_folder(name) ? "a folder with no *.json file, and not" : what,
       names.empty() ? "none" : printable(join(names, ", "), 400));
}

Fetched fetch_entry(const LockEntry& entry) {
  if (entry.path.empty()) {
    const fs::path file = cached_file(entry);
    const bool is_here = is_present(file) && sha256_of(file) == entry.sha256;
    if (const auto copy = is_here ? std::nullopt : hub_copy(entry);
        copy && sha256_of(*copy) == entry.sha256)
      return {*copy};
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
  const fs::path folder = is_folder(trace_file)
                              ? fs::canonical(trace_file).parent_path()
                              : fs::weakly_canonical(fs::absolute(trace_file).parent_path());
  return present({folder / "lock.yaml", folder.parent_path() / "lock.yaml"});
}

}  // namespace replay
