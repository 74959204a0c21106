#pragma once

#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/enums.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

// A file's fields are listed once, in a function that takes either of these two, so that what is
// written is what is read.

namespace replay {

struct FieldWriter {
  JsonWriter& json;

  void operator()(std::string_view name, const auto& value) { json.field(name, value); }
  void operator()(std::string_view name, const NamedEnum auto& value) {
    json.field(name, name_of(value));
  }
  void or_default(std::string_view name, const auto& value) { (*this)(name, value); }
  void choice(std::string_view name, auto value, std::span<const std::string_view> names) {
    json.field(name, names[static_cast<size_t>(value)]);
  }
  template <typename T>
  void optional_group(std::string_view name, const std::optional<T>& value,
                      const auto& list_fields) {
    json.key(name).object_or_null(value, [&](const T& known) { list_fields(*this, known); });
  }
  void group(std::string_view name, const auto& list_fields) {
    json.key(name).object([&] { list_fields(*this); });
  }
  template <typename T>
  void list(std::string_view name, const std::vector<T>& items, const auto& list_fields) {
    json.key(name).objects(items, [&](const T& item) { list_fields(*this, item); });
  }
};

struct FieldReader {
  Json object;

  void operator()(std::string_view name, auto& value) const {
    if (!read(object[name], value)) fail("{}: {}", name, object[name] ? "wrong value" : "missing");
  }
  /// For a field that not every folder has.
  void or_default(std::string_view name, auto& value) const {
    if (object[name]) (*this)(name, value);
  }
  template <typename Enum>
  void choice(std::string_view name, Enum& value, std::span<const std::string_view> names) const {
    const auto found = std::ranges::find(names, object[name].text());
    if (found == names.end()) fail("{}: {}", name, object[name] ? "wrong value" : "missing");
    value = static_cast<Enum>(found - names.begin());
  }
  template <typename T>
  void optional_group(std::string_view name, std::optional<T>& value,
                      const auto& list_fields) const {
    FieldReader inner{object[name]};
    if (inner.object) list_fields(inner, value.emplace());
  }
  void group(std::string_view name, const auto& list_fields) const {
    FieldReader inner{object[name]};
    list_fields(inner);
  }
  template <typename T>
  void list(std::string_view name, std::vector<T>& items, const auto& list_fields) const {
    object[name].for_each_item([&](Json item) {
      FieldReader inner{item};
      list_fields(inner, items.emplace_back());
    });
  }

 private:
  template <typename T>
  static bool assign(const std::optional<T>& found, auto& value) {
    if (found) value = static_cast<std::remove_reference_t<decltype(value)>>(*found);
    return found.has_value();
  }
  static bool read(Json json, bool& value) { return assign(json.boolean(), value); }
  static bool read(Json json, double& value) { return assign(json.number(), value); }
  static bool read(Json json, int64_t& value) { return assign(json.integer(), value); }
  static bool read(Json json, uint64_t& value) { return assign(json.unsigned_integer(), value); }
  static bool read(Json json, uint32_t& value) {
    return assign(json.unsigned_integer(), value) && json.unsigned_integer() == value;
  }
  static bool read(Json json, Nanos& value) {
    return assign(json.integer(), value) && value >= 0ns && value <= Nanos::max() / 2;
  }
  template <NamedEnum T>
  static bool read(Json json, T& value) {
    return assign(enum_named<T>(json.text()), value);
  }
  static bool read(Json json, std::string& value) {
    value = printable(json.text());
    return json.string().has_value();
  }
  template <typename T>
  static bool read(Json json, std::optional<T>& value) {
    value.reset();
    return !json || read(json, value.emplace());
  }
  template <typename T>
  static bool read(Json json, std::vector<T>& items) {
    bool all = json.is_array();
    items.clear();
    json.for_each_item([&](Json item) { all = read(item, items.emplace_back()) && all; });
    return all;
  }
  static bool read(Json json, std::map<std::string, std::string, std::less<>>& fields) {
    bool all = json.is_object();
    json.for_each_field([&](std::string_view name, Json value) {
      all = read(value, fields[printable(name)]) && all;
    });
    return all;
  }
};

/// Lets `read` take the fields of a JSON file, and names the file in what it throws. A format's
/// version is raised when an older release would misread the file; a new field alone does not.
void read_fields(const fs::path& file, int64_t format_version, const auto& read) {
  std::string text = read_file(file);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  JsonParser parser;
  const auto json = parser.parse(text);
  if (const auto version = json.value_or(Json())["format_version"].integer();
      version > format_version) {
    fail("{}: format_version: {} is from a later release; upgrade replay", file.string(),
         version.value_or(0));
  }
  try {
    if (!json) fail("the file is {}", parser.problem());
    FieldReader reader{*json};
    read(reader);
  } catch (const Error& error) {
    fail("{}: {}; restore the file as the run wrote it", file.string(), error.what());
  }
}

}  // namespace replay
