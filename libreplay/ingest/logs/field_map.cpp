#include "ingest/logs/field_map.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ingest/formats/builder.hpp"

namespace replay {

void FieldMap::set(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos)
    fail("{} is not FIELD=PATH; write it as input_length=usage.prompt_tokens",
         in_quotes(assignment));
  std::string name = canonical_name(assignment.substr(0, equals));
  if (name == "messages" || name == "text_input" || name == "token_ids") name = "prompt";
  const auto* field = std::ranges::find(log_field_names, name);
  if (field == log_field_names.end())
    fail("{} is not a field; use one of {}", in_quotes(assignment.substr(0, equals)),
         fmt::join(log_field_names, ", "));
  std::vector<std::string>& list = paths.at(static_cast<size_t>(field - log_field_names.begin()));
  list.clear();
  for (const std::string_view given : split(assignment.substr(equals + 1), '|')) {
    // As jq and JSONPath write it: .choices[0].text
    std::string path(trim(given));
    replace_all(path, "[", ".");
    std::erase(path, ']');
    path.erase(0, path.starts_with("$.") ? 2 : path.find_first_not_of('.'));
    if (path.empty()) fail("{} has no path; name the log's own field after the =", name);
    list.push_back(path);
  }
}

void FieldMap::override_with(const FieldMap& other) {
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!other.paths.at(i).empty()) paths.at(i) = other.paths.at(i);
  }
}

bool FieldMap::is_empty() const {
  return std::ranges::all_of(paths, &std::vector<std::string>::empty);
}

std::vector<std::string> FieldMap::columns() const {
  std::vector<std::string> names;
  for (const std::vector<std::string>& list : paths) {
    for (const std::string& path : list) {
      for (const std::string_view term : split(path, '+')) {
        names.emplace_back(term);
        names.emplace_back(term.substr(0, term.find('.')));
      }
    }
  }
  return names;
}

}  // namespace replay
