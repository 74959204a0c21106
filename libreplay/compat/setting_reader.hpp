#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "compat/settings.hpp"

namespace replay {

/// AIPerf takes a choice in any case, and with hyphens for underscores.
std::string as_choice(std::string_view text);
/// Throws an Error for a word that is neither true nor false.
bool as_switch(std::string_view text);
/// Also "inf".
Nanos as_seconds(std::string_view text);
uint32_t as_tokens(std::string_view text);
/// A number from 0 to the limit on tokens.
double as_amount(std::string_view text);
/// From 1 to the limit on rows.
uint32_t as_number_of(std::string_view text);

/// "1,2,4".
bool is_list_of_numbers(std::string_view text);

/// Reads settings, and puts their places into what their parsers throw.
struct SettingReader {
  const AiperfSettings& settings;

  void each(std::string_view key, const auto& use) const {
    const auto found = settings.find(key);
    if (found == settings.end()) return;
    try {
      for (const std::string& value : found->second.values) use(std::string_view(value));
    } catch (const Error& error) {
      fail("{}: {}", found->second.place, error.what());
    }
  }
  /// Lists may also have commas between their items.
  void each_item(std::string_view key, const auto& use) const {
    each(key, [&](std::string_view text) {
      for (const std::string_view item : split(text, ',')) {
        if (!trim(item).empty()) use(trim(item));
      }
    });
  }
  void operator()(std::string_view key, auto& target, const auto& parse) const {
    size_t count = 0;
    each(key, [&](std::string_view value) {
      if (++count > 1) fail("several are not supported; give one");
      if (is_list_of_numbers(value))
        fail(
            "{} is a list, and only `replay profile --concurrency` takes one; give one number, "
            "with no comma",
            in_quotes(value));
      target = parse(value);
    });
  }
  /// Refuses any other value.
  void allow(std::string_view key, const std::vector<std::string>& supported) const {
    each(key, [&](std::string_view value) {
      if (std::ranges::count(supported, as_choice(value)) == 0)
        fail("{} is not supported; use {}", in_quotes(value), join(supported, " or "));
    });
  }
  [[nodiscard]] bool has(std::string_view key) const { return settings.contains(key); }
  /// Of a setting that it has.
  [[nodiscard]] const std::string& place_of(std::string_view key) const {
    return settings.find(key)->second.place;
  }
};

}  // namespace replay
