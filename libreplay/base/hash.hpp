#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace replay {

// xxHash. The same arguments give the same value on every machine.
uint64_t hash_text(std::string_view text);
uint64_t hash_numbers(std::initializer_list<uint64_t> numbers);

/// The top 53 bits, which survive a JSON reader that holds every number in a double.
constexpr uint64_t json_safe(uint64_t bits) { return bits >> 11U; }

class Sha256 {
 public:
  Sha256();
  void update(std::string_view bytes);
  /// The digest in lower-case hex. Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// `text` in lower case if it is 64 hex digits; otherwise throws.
std::string parse_sha256(std::string_view text);

}  // namespace replay
