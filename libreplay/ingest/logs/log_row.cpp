#include "ingest/logs/log_row.hpp"

#include <algorithm>
#include <cctype>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

/// Whether a field's name is safe to show. A key, id, address or sentence that stands as a name has
/// digits, other marks or many words.
bool looks_like_name(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("_. ()", {&c, 1});
  };
  const std::string_view plain = name.starts_with('@') ? name.substr(1) : name;
  return !plain.empty() && plain.size() <= 40 && !is_digit(plain.front()) &&
         std::ranges::all_of(plain, is_allowed) && std::ranges::count_if(plain, is_digit) <= 2 &&
         std::ranges::count(plain, ' ') <= 2;
}

void list_paths(const std::string& path, Json value, int depth, std::vector<std::string>& paths) {
  const size_t before = paths.size();
  value.for_each_field([&](std::string_view name, Json inner) {
    // Below the top, only the way to a number helps to write a --map.
    if (depth > 0 && looks_like_name(name) && (inner.number() || inner.is_object()))
      list_paths(fmt::format("{}.{}", path, name), inner, depth - 1, paths);
  });
  if (paths.size() == before) paths.push_back(path);
}

/// Writes an OTLP AnyValue as the plain JSON that it stands for.
void write_any_value(JsonWriter& json, Json value) {
  if (const Json list = value.either("arrayValue", "array_value")) {
    json.array(
        [&] { list["values"].for_each_item([&](Json item) { write_any_value(json, item); }); });
  } else if (const Json map = value.either("kvlistValue", "kvlist_value")) {
    json.object([&] {
      map["values"].for_each_item(
          [&](Json entry) { write_any_value(json.key(entry["key"].text()), entry["value"]); });
    });
  } else {
    Json plain;
    value.for_each_field([&](std::string_view /*type*/, Json inner) { plain = inner; });
    const auto integer = to_number(value.either("intValue", "int_value").text());
    integer ? json.value(*integer) : json.raw(plain.dump());
  }
}

}  // namespace

bool LogValue::is_empty() const {
  if (json.is_array()) return !json.front();
  if (json.is_object()) {
    bool has_field = false;
    json.for_each_field([&](std::string_view /*name*/, Json /*value*/) { has_field = true; });
    return !has_field;
  }
  if (json && !json.string()) return false;
  return text().empty() || text() == "{}" || text() == "[]";
}

void LogRow::clear() {
  fields_.clear();
  parsed_.clear();
  separator_.reset();
  kept_.clear();
  may_show_names_ = true;
}

void LogRow::read_object(Json object) {
  clear();
  object.for_each_field(
      [&](std::string_view name, Json value) { fields_.emplace_back(name, LogValue{value}); });
}

void LogRow::read_cells(const Heading& heading, const Cells& cells) {
  clear();
  separator_ = heading.separator;
  may_show_names_ = heading.is_certain;
  for (size_t i = 0; i < std::min(cells.size(), heading.names.size()); ++i) {
    fields_.emplace_back(heading.names[i],
                         is_blank(cells[i]) ? LogValue() : LogValue{.cell = cells[i]});
  }
}

void LogRow::read_span(Json span) {
  read_object(span);
  const Json attributes = span["attributes"];
  attributes.for_each_field(
      [&](std::string_view name, Json value) { fields_.emplace_back(name, LogValue{value}); });
  span["tags"].for_each_item(
      [&](Json tag) { fields_.emplace_back(tag["key"].text(), LogValue{tag["value"]}); });
  // OTLP has a list of {"key": ..., "value": {"intValue": ...}}.
  attributes.for_each_item([&](Json attribute) {
    attribute["value"].for_each_field([&](std::string_view /*type*/, Json value) {
      LogValue plain{value};
      if (value.is_object()) {
        JsonWriter json(kept_.emplace_back());
        write_any_value(json, attribute["value"]);
        plain = {.cell = kept_.back()};
      }
      fields_.emplace_back(attribute["key"].text(), plain);
    });
  });
}

void LogRow::add_canonical_names() {
  for (size_t i = 0, count = fields_.size(); i < count; ++i) {
    const Field field = fields_[i];
    if (std::string name = canonical_name(field.first); name != field.first)
      fields_.emplace_back(kept_.emplace_back(std::move(name)), field.second);
  }
}

Json LogRow::structure_of(const LogValue& value) {
  if (value.json.is_object() || value.json.is_array()) return value.json;
  const std::string_view text = trim(value.text());
  if (!text.starts_with('{') && !text.starts_with('[')) return {};
  const auto known = std::ranges::find(parsed_, text.data(), &std::pair<const char*, Json>::first);
  if (known != parsed_.end()) return known->second;
  if (parsers_.size() == parsed_.size()) parsers_.emplace_back();
  const Json json = parsers_[parsed_.size()].parse_generated(text).value_or(Json());
  parsed_.emplace_back(text.data(), json);
  return json;
}

/// What `path` leads to, if it begins with this field.
LogValue LogRow::below(std::string_view name, const LogValue& value, std::string_view path) {
  if (path == name) return value;
  if (path.size() <= name.size() || path[name.size()] != '.' || !path.starts_with(name)) return {};
  path.remove_prefix(name.size() + 1);
  const Json inner = structure_of(value);
  LogValue found;
  inner.for_each_field([&](std::string_view key, Json field) {
    if (!found.json) found = below(key, {field}, path);
  });
  size_t place = 0;
  inner.for_each_item([&](Json item) {
    if (!found.json) found = below(std::to_string(place++), {item}, path);
  });
  return found;
}

LogValue LogRow::at(std::string_view path) {
  for (const auto& [name, value] : fields_) {
    if (name.empty() || name.size() > path.size() || name.front() != path.front()) continue;
    if (const LogValue found = below(name, value, path); !found.is_empty()) return found;
  }
  return {};
}

std::string LogRow::describe_fields() const {
  if (!may_show_names_)
    return "no heading above its values (add a first line that names the columns)";
  std::vector<std::string> paths;
  uint64_t others = 0;
  for (const auto& [name, value] : fields_) {
    if (looks_like_name(name)) {
      list_paths(std::string(name), value.json, 3, paths);
    } else if (!name.empty()) {
      ++others;
    }
  }
  if (others > 0) paths.push_back(format_count(others) + " whose names may be data");
  if (paths.empty()) return "no field";
  return (separator_ ? "the columns " : "the fields ") + printable(join(paths, ", "), 600);
}

}  // namespace replay
