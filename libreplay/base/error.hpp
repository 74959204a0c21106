#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <fmt/format.h>

namespace replay {

inline constexpr int exit_valid = 0;
inline constexpr int exit_invalid = 1;  // It ran and a check failed, or `validate` found faults.
inline constexpr int exit_refused = 2;  // Bad usage, bad input or a refusal; no row was sent.

/// Bad usage, bad input or a refusal. The message is for the user: it names the place and a remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

inline std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace replay
