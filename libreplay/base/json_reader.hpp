#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <simdjson.h>

namespace replay {

/// A view of a parsed value that may be absent, so that lookups chain: `event["usage"]["total"]`.
/// `null` counts as absent, and a value of the wrong type reads as nothing.
class Json {
 public:
  Json() = default;
  explicit Json(simdjson::dom::element element) : element_(element), present_(!element.is_null()) {}

  explicit operator bool() const { return present_; }
  [[nodiscard]] bool is_object() const { return present_ && element_.is_object(); }
  [[nodiscard]] bool is_array() const { return present_ && element_.is_array(); }

  Json operator[](std::string_view key) const {
    return present_ ? found(element_.at_key(key)) : Json();
  }
  /// A field that has two spellings.
  [[nodiscard]] Json either(std::string_view key, std::string_view other) const {
    const Json first = (*this)[key];
    return first ? first : (*this)[other];
  }
  /// The first item of an array.
  [[nodiscard]] Json front() const { return present_ ? found(element_.at(0)) : Json(); }

  [[nodiscard]] std::optional<std::string_view> string() const { return as<std::string_view>(); }
  [[nodiscard]] std::optional<double> number() const { return as<double>(); }
  [[nodiscard]] std::optional<int64_t> integer() const { return as<int64_t>(); }
  [[nodiscard]] std::optional<uint64_t> unsigned_integer() const { return as<uint64_t>(); }
  [[nodiscard]] std::optional<bool> boolean() const { return as<bool>(); }
  /// The string, or "" for anything else.
  [[nodiscard]] std::string_view text() const { return string().value_or(""); }

  void for_each_item(const auto& visit) const {
    if (!is_array()) return;
    const simdjson::dom::array items = element_.get_array().value_unsafe();
    for (const simdjson::dom::element item : items) visit(Json(item));
  }
  void for_each_field(const auto& visit) const {
    if (!is_object()) return;
    const simdjson::dom::object fields = element_.get_object().value_unsafe();
    for (const auto field : fields) visit(field.key, Json(field.value));
  }

  /// The value as compact JSON.
  [[nodiscard]] std::string dump() const;

 private:
  static Json found(const simdjson::simdjson_result<simdjson::dom::element>& result) {
    return result.error() == simdjson::SUCCESS ? Json(result.value_unsafe()) : Json();
  }
  template <typename T>
  [[nodiscard, gnu::always_inline]] std::optional<T> as() const {  // Once for each token.
    T value{};
    if (present_ && element_.get(value) == simdjson::SUCCESS) return value;
    return std::nullopt;
  }

  simdjson::dom::element element_;
  bool present_ = false;
};

/// Parses one document at a time: the next parse ends the life of every Json from the last.
class JsonParser {
 public:
  JsonParser();

  std::optional<Json> parse_strictly(std::string_view text);
  /// Strict JSON, but for what Python writes as a matter of course: NaN and Infinity read as null,
  /// and an integer beyond 64 bits as a string of its digits.
  std::optional<Json> parse(std::string_view text);
  /// The same for text that a model wrote, in which half a character does not spoil the rest.
  std::optional<Json> parse_generated(std::string_view text);

  /// Why the last parse gave nothing.
  [[nodiscard]] std::string problem() const;

 private:
  simdjson::dom::parser parser_;
  simdjson::error_code error_ = simdjson::SUCCESS;
};

}  // namespace replay
