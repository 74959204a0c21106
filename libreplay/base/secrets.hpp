#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// Whether the name of a header or a field suggests that its value is a credential.
bool names_a_secret(std::string_view name);

/// Text that must reach no file and no message, such as an API key.
class Secrets {
 public:
  /// Also hides the forms in which a server would echo `secret` inside JSON, HTML or a URL.
  void add(std::string_view secret);
  [[nodiscard]] std::string redact(std::string text, size_t min_length = 0) const;

 private:
  std::vector<std::string> forms_;  // Longest first, so that no part of a longer one survives.
};

}  // namespace replay
