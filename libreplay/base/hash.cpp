#include "base/hash.hpp"

#include <array>
#include <bit>

#include <openssl/evp.h>
#include <xxhash.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {

uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

uint64_t hash_numbers(std::initializer_list<uint64_t> numbers) {
  static_assert(std::endian::native == std::endian::little, "seeds must mean the same everywhere");
  return XXH3_64bits(numbers.begin(), numbers.size() * sizeof(uint64_t));
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot compute SHA-256; check its configuration (OPENSSL_CONF)");
  }
}

void Sha256::update(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Sha256::finish() {
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

std::string parse_sha256(std::string_view text) {
  std::string hex = lower_case(trim(text));
  if (hex.size() != 64 || hex.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail("{} is not a sha256; give the 64 hex digits that sha256sum prints", in_quotes(text));
  }
  return hex;
}

}  // namespace replay
