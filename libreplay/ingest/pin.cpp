#include "ingest/pin.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "datasets/catalog.hpp"
#include "datasets/lock.hpp"

namespace replay {

Pinned pin_trace(TraceOptions options, const std::string& name) {
  fs::path file = options.trace;
  if (is_folder(file)) file = fs::proximate(file);  // So that it ends in its name.
  if (file == "." || file.filename() == "..") file = fs::canonical(file);
  if (name.empty() || name.starts_with('-') || printable(name) != name) {
    fail("--name: {} cannot be typed as a trace name; use one like my-trace-1h", in_quotes(name));
  }
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) && traces_in(file).empty()) {
    fail("{} is not a file, nor a folder of Weka traces; give the path of the trace to pin",
         file.string());
  }
  const auto locks = lock_files_for(file, options.lock);
  const fs::path lock = locks.empty() ? file.parent_path() / "lock.yaml" : locks.front();
  const auto entries = is_present(lock) ? read_lock(lock) : std::vector<LockEntry>();

  options.lock = is_present(lock) ? lock : "/dev/null";  // A lock yet to be made pins nothing.
  options.timestamps = Timestamps::optional;
  const LoadedTrace loaded = load_trace(options);
  loaded.require_sound();
  loaded.findings.log_remarks();

  LockEntry entry{
      .name = name,
      .path = fs::relative(fs::canonical(fs::absolute(file).parent_path()),
                           fs::absolute(lock).parent_path()) /
              file.filename(),
      .sha256 = loaded.identity.sha256,
      .entries = loaded.conversations,
      .lock_file = lock,
  };
  entry.path = fs::path(entry.path).lexically_normal();
  // An inferred size follows from the pinned bytes, and InferenceX refuses locks that state one.
  entry.block_size = options.block_size;

  const auto old = std::ranges::find(entries, name, &LockEntry::name);
  if (old == entries.end()) {
    append_to_lock(entry);
    return {entry, true};
  }
  if (old->sha256 != entry.sha256 || old->find_file() != entry.find_file() ||
      (entry.block_size && old->block_size != entry.block_size)) {
    fail(
        "{}: {} is already pinned differently (path {}, sha256 {}); choose another --name, or "
        "remove that entry first",
        old->place(), in_quotes(name), printable(old->path), old->sha256);
  }
  return {*old, false};
}

}  // namespace replay
