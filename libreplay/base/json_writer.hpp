#pragma once

#include <array>
#include <charconv>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// Appends one JSON value to a string, placing the commas, line breaks and escapes. The string has
/// all of the value once it is complete, and until then may lack its last pieces.
class JsonWriter {
 public:
  enum class Layout : uint8_t { compact, indented };

  explicit JsonWriter(std::string& out, Layout layout = Layout::compact)
      : JsonWriter(out, layout, 0) {}

  /// A writer of one value that is to go where this one stands, with `raw`. So several threads can
  /// write the items of a long array.
  [[nodiscard]] JsonWriter for_item(std::string& out) const {
    return {out, layout_, indent_ + depth_};
  }

  JsonWriter& key(std::string_view name);

  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(bool flag) { raw(flag ? "true" : "false"); }
  void value(std::nullopt_t /*unknown*/) { raw("null"); }
  /// The shortest digits that read back exactly, always as a float; null if not finite.
  void value(double number);
  void value(std::integral auto number) {
    std::array<char, 24> digits{};
    raw({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
  }
  void value(std::chrono::nanoseconds time) { value(time.count()); }
  template <typename T>
  void value(const std::optional<T>& maybe) {
    maybe ? value(*maybe) : value(std::nullopt);
  }
  template <typename T>
  void value(const std::vector<T>& items) {
    array([&] {
      for (const T& item : items) value(item);
    });
  }
  template <typename T, typename Less>
  void value(const std::map<std::string, T, Less>& fields) {
    object([&] {
      for (const auto& entry : fields) field(entry.first, entry.second);
    });
  }
  /// An array of the gaps between these times, in ms, and never with an exponent.
  void gaps_in_ms(std::span<const std::chrono::nanoseconds> times);
  /// A value that is JSON already.
  void raw(std::string_view json);

  void field(std::string_view name, const auto& content) { key(name).value(content); }
  /// Leaves the field out when there is no value.
  void field_if(std::string_view name, const auto& maybe) {
    if (maybe) field(name, *maybe);
  }

  void object(const auto& write_fields) {
    open('{');
    write_fields();
    close('}');
  }
  void array(const auto& write_items) {
    open('[');
    write_items();
    close(']');
  }

  void object_or_null(const auto& maybe, const auto& write_fields) {
    maybe ? object([&] { write_fields(*maybe); }) : value(std::nullopt);
  }
  /// An array with an object for each item, whose fields `write_fields(item)` writes.
  void objects(const auto& items, const auto& write_fields) {
    array([&] {
      for (const auto& item : items) object([&] { write_fields(item); });
    });
  }

 private:
  // NOLINTNEXTLINE(*-member-init): `buffer_` is written before it is read
  JsonWriter(std::string& out, Layout layout, size_t indent)
      : out_(out), layout_(layout), indent_(indent) {}

  /// Where the next bytes go, with room for this many, which is no more than the buffer has.
  char* room(size_t bytes);
  void keep_up_to(const char* end) { used_ = static_cast<size_t>(end - buffer_.data()); }
  void put(char byte);
  void put(std::string_view bytes);
  void put_string(std::string_view text);
  void flush();
  void start_item();
  void end_item();
  void break_line();
  void open(char bracket);
  void close(char bracket);

  std::string& out_;
  Layout layout_;
  size_t indent_;  // The depth of the whole value in its document.
  size_t depth_ = 0;
  bool first_ = true;
  bool after_key_ = false;
  size_t used_ = 0;
  std::array<char, 2048> buffer_;  // It spares each small piece a call into std::string.
};

/// The text of a file that holds one indented object, whose fields `write_fields(json)` writes.
std::string json_document(const auto& write_fields) {
  std::string text;
  JsonWriter json(text, JsonWriter::Layout::indented);
  json.object([&] { write_fields(json); });
  return text + '\n';
}

}  // namespace replay
