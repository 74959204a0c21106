#include "datasets/hub.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/system.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

std::string escaped_path(std::string_view path, std::string_view kept) {
  std::string escaped;
  for (const char c : path) {
    const bool plain = std::isalnum(static_cast<unsigned char>(c)) != 0 ||
                       contains("-._~", {&c, 1}) || contains(kept, {&c, 1});
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

/// A path in a variable may begin with "~/" where no shell has set it, as in a Dockerfile.
std::optional<fs::path> path_variable(const char* name) {
  const auto value = environment(name);
  const auto home = environment("HOME");
  if (value && home && value->starts_with("~/")) return fs::path(*home) / value->substr(2);
  return value;
}

std::optional<fs::path> below_hub_home(const char* name) {
  if (const auto folder = path_variable("HF_HOME")) return *folder / name;
  if (const auto cache = path_variable("XDG_CACHE_HOME")) return *cache / "huggingface" / name;
  if (const auto home = path_variable("HOME")) return *home / ".cache/huggingface" / name;
  return std::nullopt;
}

std::optional<fs::path> saved_token_file() {
  if (auto file = path_variable("HF_TOKEN_PATH")) return file;
  return below_hub_home("token");
}

std::optional<fs::path> hub_cache() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (auto folder = path_variable(name)) return folder;
  }
  return below_hub_home("hub");
}

}  // namespace

std::string hub_address(const LockEntry& entry) {
  std::string hub = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (hub.ends_with('/')) hub.pop_back();
  return fmt::format("{}/datasets/{}/resolve/{}/{}", hub, escaped_path(entry.repo, "/"),
                     escaped_path(entry.revision, ""), escaped_path(entry.repo_file, "/"));
}

std::vector<fs::path> copies_in_hub_cache(const LockEntry& entry) {
  const auto cache = hub_cache();
  if (!cache || entry.repo.empty()) return {};
  std::string name = "datasets--" + entry.repo;
  replace_all(name, "/", "--");
  std::vector<fs::path> copies;
  std::error_code ignored;
  for (const auto& snapshot : fs::directory_iterator(*cache / name / "snapshots", ignored)) {
    if (is_present(snapshot.path() / entry.repo_file))
      copies.push_back(snapshot.path() / entry.repo_file);
  }
  std::ranges::sort(copies, {}, [&](const fs::path& copy) {
    return std::pair(!claims_to_be(entry, copy), copy);
  });
  return copies;
}

bool claims_to_be(const LockEntry& entry, const fs::path& copy) {
  // A snapshot's file is a link to a blob, and the blob of a large file is named by its sha256.
  return std::count(copy.begin(), copy.end(), entry.revision) > 0 ||
         fs::canonical(copy).filename() == entry.sha256;
}

std::optional<std::string> hub_token() {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (auto token = unless_empty(printable(environment(name).value_or("")))) return token;
  }
  const std::string refusal = lower_case(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN").value_or(""));
  if (refusal == "1" || refusal == "on" || refusal == "yes" || refusal == "true")
    return std::nullopt;
  const auto file = saved_token_file();
  if (!file || !is_present(*file)) return std::nullopt;
  return unless_empty(printable(read_file(*file)));
}

std::optional<Nanos> rate_limit_reset(std::string_view header) {
  std::optional<Nanos> longest;
  for (const std::string_view quota : split(header, ',')) {
    const auto parameter = [&](std::string_view name) -> std::optional<double> {
      for (const std::string_view part : split(quota, ';')) {
        const auto sides = split(part, '=');
        if (trim(sides.front()) == name) return to_number(trim(sides.back()));
      }
      return std::nullopt;
    };
    const auto seconds = parameter("t");
    if (parameter("r") > 0.0 || !seconds || *seconds < 0) continue;
    // The header counts whole seconds, so one more is sure to be past the reset.
    const Nanos wait = scaled(1s, std::min(*seconds + 1, to_seconds(longest_time)));
    longest = std::max(longest.value_or(0ns), wait);
  }
  return longest;
}

}  // namespace replay
