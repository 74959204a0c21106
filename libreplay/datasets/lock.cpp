#include "datasets/lock.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "base/yaml.hpp"

namespace replay {
namespace {

void read_field(LockEntry& entry, const std::string& field, const YAML::Node& node) {
  if (node.IsNull()) return;
  if (!node.IsScalar()) fail("holds a list or a map; give a single value");
  const std::string& value = node.Scalar();
  if (field == "path") {
    entry.path = value;
  } else if (field == "sha256") {
    entry.sha256 = parse_sha256(value);
  } else if (field == "entries") {
    entry.entries = parse_count(value, 1, limits::rows);
  } else if (field == "block_size") {
    entry.block_size = static_cast<uint32_t>(parse_count(value, 1, limits::tokens));
  } else if (field == "url") {
    if (!value.starts_with("https://") && !value.starts_with("http://"))
      fail("begin it with https:// or http://");
    entry.url = value;
  } else if (field == "repo" || field == "revision" || field == "file") {
    (field == "repo" ? entry.repo : (field == "file" ? entry.repo_file : entry.revision)) = value;
  } else {
    fail(
        "unknown field; an entry has sha256 and path, url, or repo with revision and file, and may "
        "have entries and block_size");
  }
}

LockEntry read_entry(const fs::path& file, const YAML::Node& name, const YAML::Node& fields) {
  LockEntry entry{.name = name.Scalar(), .lock_file = file, .line = line_of(name.Mark())};
  const std::string subject = fmt::format("{}: {}", entry.place(), printable(entry.name, 80));
  if (!fields.IsMap()) fail("{}: not an entry; indent its path and sha256 below the name", subject);
  std::vector<std::string> seen;
  for (const auto& field : fields) {
    const std::string& key = field.first.Scalar();
    try {
      if (std::ranges::count(seen, key) > 0) fail("given twice; keep one");
      seen.push_back(key);
      read_field(entry, key, field.second);
    } catch (const Error& error) {
      fail("{}:{}: {}: {}", file.string(), line_of(field.first.Mark()), printable(key, 80),
           error.what());
    }
  }
  if (entry.sha256.empty()) fail("{}: sha256 is missing; add what sha256sum prints", subject);
  const bool on_hub = !(entry.repo + entry.revision + entry.repo_file).empty();
  if (on_hub && (entry.repo.empty() || entry.revision.empty() || entry.repo_file.empty())) {
    fail("{}: a Hugging Face entry needs all of repo, revision and file; add the missing one",
         subject);
  }
  if (std::ranges::count(std::array{on_hub, !entry.path.empty(), !entry.url.empty()}, true) > 1)
    fail("{}: has more than one of path, url and repo; keep one", subject);
  if (entry.path.empty() && entry.url.empty() && !on_hub) {
    fail("{}: path is missing; add the trace's path, from the lock file's folder, or its url",
         subject);
  }
  return entry;
}

std::vector<LockEntry> parse_lock(const fs::path& file, const std::string& text) {
  std::vector<LockEntry> entries;
  for (const YAML::Node& document : parse_yaml(file, text)) {
    if (!document.IsMap() && !document.IsNull()) {
      fail("{}:{}: not a lock file; it should map each name to a path and a sha256", file.string(),
           line_of(document.Mark()));
    }
    for (const auto& item : document) {
      LockEntry entry = read_entry(file, item.first, item.second);
      const auto twin = std::ranges::find(entries, entry.name, &LockEntry::name);
      if (twin != entries.end()) {
        fail("{}: {} is already on line {}; rename or remove one", entry.place(),
             in_quotes(entry.name), twin->line);
      }
      entries.push_back(std::move(entry));
    }
  }
  return entries;
}

/// Bare where every YAML reader takes the text as a string, and in quotes elsewhere.
std::string yaml_string(const std::string& text) {
  const std::string lower = lower_case(text);
  const bool plain =
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_./-") == std::string::npos &&
      lower.find_first_not_of("0123456789_.-e") != std::string::npos && !lower.starts_with('-') &&
      !contains(" null true false yes no on off y n ", fmt::format(" {} ", lower));
  return plain ? text : json_string(text);
}

}  // namespace

std::string LockEntry::place() const { return fmt::format("{}:{}", lock_file.string(), line); }

std::optional<fs::path> LockEntry::find_file() const {
  for (fs::path folder = fs::weakly_canonical(fs::absolute(lock_file).parent_path());;
       folder = folder.parent_path()) {
    const fs::path file = folder / path;
    if (!path.empty() && may_hold_trace(file)) return fs::canonical(file);
    if (folder == folder.root_path()) return std::nullopt;
  }
}

std::vector<LockEntry> read_lock(const fs::path& file) { return parse_lock(file, read_file(file)); }

void append_to_lock(const LockEntry& entry) {
  const fs::path& file = entry.lock_file;
  std::string text = is_present(file) ? read_file(file) : "";
  const size_t entries_before = parse_lock(file, text).size();

  std::string block = fmt::format("{}:\n  path: {}\n  sha256: {}\n", yaml_string(entry.name),
                                  yaml_string(entry.path), yaml_string(entry.sha256));
  if (entry.entries) block += fmt::format("  entries: {}\n", *entry.entries);
  if (entry.block_size) block += fmt::format("  block_size: {}\n", *entry.block_size);
  std::string addition = text.empty() || text.ends_with('\n') ? "" : "\n";
  addition += text.empty() ? block : "\n" + block;
  if (contains(text, "\r\n")) replace_all(addition, "\n", "\r\n");
  text += addition;

  // Other YAML readers take one document only, and text after "{...}" would start a second.
  const auto reads_back = [&] {
    try {
      return YAML::Load(text).size() == entries_before + 1;
    } catch (const YAML::Exception&) {
      return false;
    }
  };
  if (!reads_back()) {
    fail("{} is not plain block-style YAML in UTF-8, so it is left alone; add this to it:\n{}",
         file.string(), block);
  }
  replace_file(file, text);
}

std::vector<fs::path> traces_in(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> files(fs::directory_iterator(folder, ignored), {});
  std::erase_if(files, [](const fs::path& file) {
    return file.extension() != ".json" || file.filename().string().starts_with('.') ||
           is_folder(file);
  });
  std::ranges::sort(files);
  return files;
}

bool may_hold_trace(const fs::path& path) {
  return is_folder(path) ? !traces_in(path).empty() : is_present(path);
}

std::string_view HashedFile::next_piece() {
  const std::string_view piece = ended_ ? "" : file_.read();
  digest_.update(piece);
  ended_ = piece.empty();
  return piece;
}

std::string HashedFile::sha256(bool is_needed) {
  while (!ended_ && is_needed) next_piece();
  return ended_ ? digest_.finish() : "";
}

std::string sha256_of_folder(const fs::path& folder,
                             const std::function<std::string(const fs::path&)>& sha256_of_file) {
  Sha256 digest;
  for (const fs::path& file : traces_in(folder))
    digest.update(fmt::format("{}  {}\n", sha256_of_file(file), file.filename().string()));
  return digest.finish();
}

std::string sha256_of(const fs::path& path) {
  return is_folder(path) ? sha256_of_folder(path, sha256_of) : HashedFile(path).sha256();
}

}  // namespace replay
