#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
bool contains(std::string_view text, std::string_view part);
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// Clauses as "a, b, and c".
std::string join_with_and(std::vector<std::string> parts);
/// Adds `value` to a list such as "a | b", unless it is empty or is there already.
void add_distinct(std::string& list, std::string_view value);
/// With a capital at its start, unless it begins with a URL.
std::string capitalized(std::string_view text);
/// The same, and with a full stop.
std::string as_sentence(std::string_view text);
void replace_all(std::string& text, std::string_view from, std::string_view to);

inline std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

/// `text` with U+FFFD for each sequence of bytes that is not a well-formed character.
std::string valid_utf8(std::string_view text);

/// Foreign text made safe to store and show: one line of valid UTF-8 with no control codes, cut
/// with "..." to at most `max_bytes`.
std::string printable(std::string_view text, size_t max_bytes = std::string::npos);

/// The start of `text`, printable and in quotes, for a message.
std::string in_quotes(std::string_view text);

/// `text` as one word of a shell command.
std::string shell_word(std::string text);

}  // namespace replay
