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

/// Fills in "~/", $NAME and ${NAME}, which a Dockerfile or a pod's manifest leaves as they are. A
/// name that is not set stays.
std::optional<fs::path> path_variable(const char* name) {
  auto value = environment(name);
  if (!value) return std::nullopt;
  if (value == "~" || value->starts_with("~/")) value->replace(0, 1, "${HOME}");
  std::string path;
  for (std::string_view rest = *value; !rest.empty();) {
    const bool is_braced = rest.starts_with("${") && contains(rest, "}");
    const auto is_name = [](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
    };
    size_t length = 1;
    if (rest.starts_with('$'))
      length = is_braced
                   ? rest.find('}') + 1
                   : static_cast<size_t>(std::find_if_not(rest.begin() + 1, rest.end(), is_name) -
                                         rest.begin());
    const std::string inner(is_braced ? rest.substr(2, length - 3) : rest.substr(1, length - 1));
    path += environment(inner.c_str()).value_or(std::string(rest.substr(0, length)));
    rest.remove_prefix(length);
  }
  return path;
}

bool is_set_to_true(const char* name) {
  return is_one_of(lower_case(environment(name).value_or("")), {"1", "on", "yes", "true"});
}

std::optional<std::string> cleaned_token(std::string token) {
  std::erase_if(token, [](char c) { return c == '\r' || c == '\n'; });
  return unless_empty(printable(token));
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

std::optional<std::string_view> hub_offline_variable() {
  const char* name = environment("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
  return is_set_to_true(name) ? std::optional<std::string_view>(name) : std::nullopt;
}

std::optional<std::string> hub_token() {
  if (is_set_to_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return std::nullopt;
  const auto given = environment(environment("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN");
  if (auto token = cleaned_token(given.value_or(""))) return token;
  const auto file = saved_token_file();
  return file && is_present(*file) ? cleaned_token(read_file(*file)) : std::nullopt;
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
