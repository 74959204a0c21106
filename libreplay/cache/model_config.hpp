#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace replay {

/// What a token takes in a model's KV cache, over all the GPUs of one replica.
struct KvBytes {
  uint64_t per_token = 0;
  std::string working;  // "2 x 36 layers x 8 KV heads x 128 values x 2 bytes".
};

/// The bytes of one value of this type, such as "bfloat16" or "fp8". Throws an Error for another.
uint32_t bytes_of_dtype(std::string_view name);

/// From a Hugging Face config.json, or a folder that has one. Without `bytes_per_value` the cache
/// has the model's own type. Throws an Error that names the file and the field.
KvBytes read_kv_bytes(const fs::path& path, std::optional<uint32_t> bytes_per_value);

}  // namespace replay
