#pragma once

#include <set>
#include <string>
#include <string_view>

namespace replay {

/// Whether the name of a header or a field suggests that its value is a credential.
bool names_a_secret(std::string_view name);

/// The same for the name of an engine's setting, in which "tokens" and "tokenizer" are common.
bool names_a_secret_setting(std::string_view name);
/// Whether a setting is safe to keep: its name suggests no credential, and its value is a short
/// word or path. A URL or a piece of JSON could hold one.
bool is_plain_setting(std::string_view name, std::string_view value);

/// Text that must reach no file and no message, such as an API key.
class Secrets {
 public:
  void add(std::string_view secret);
  /// `text` with "***" for each secret of `min_length` or more, also where a server has escaped it
  /// for JSON, HTML or a URL, or changed its case.
  [[nodiscard]] std::string redact(std::string text, size_t min_length = 0) const;

 private:
  std::set<std::string> forms_;
};

}  // namespace replay
