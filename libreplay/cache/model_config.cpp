#include "cache/model_config.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {
namespace {

std::string read_config_text(const fs::path& path) {
  File file = File::open(path);
  std::string text;
  try {
    const Pieces pieces = decoded_text([&] { return file.read(); });
    for (std::string_view piece; !(piece = pieces()).empty();) {
      if (text.append(piece).size() > limits::model_config_bytes)
        throw Unreadable("the file is over 16 MiB; give the model's config.json");
    }
  } catch (const Unreadable& error) {
    fail("{}: {}", path.string(), error.what());
  }
  return text;
}

/// The first of these fields that the config has.
std::optional<uint64_t> size_in(Json config, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!config[name]) continue;
    const double size = config[name].number().value_or(to_number(config[name].text()).value_or(0));
    if (size < 1 || size > 100'000 || size != std::floor(size))
      fail("{}: {} is not a whole number from 1 to 100,000", name,
           printable(config[name].dump(), 40));
    return static_cast<uint64_t>(size);
  }
  return std::nullopt;
}

uint64_t required_size(Json config, std::initializer_list<std::string_view> names) {
  const auto size = size_in(config, names);
  if (!size) fail("{}: missing", *names.begin());
  return *size;
}

/// Sliding-window, linear-attention and state-space layers keep no entry for each token.
uint64_t layers_that_cache(Json config, uint64_t layers) {
  uint64_t full = 0;
  if (const Json types = config["layer_types"]; types.is_array()) {
    types.for_each_item([&](Json type) {
      if (type.text() == "full_attention" || type.text() == "attention") ++full;
    });
  } else if (const auto every = size_in(config, {"full_attention_interval", "attn_layer_period",
                                                 "sliding_window_pattern"})) {
    full = layers / *every;
  } else {
    full = static_cast<uint64_t>(std::ranges::count(config["hybrid_override_pattern"].text(), '*'));
  }
  return full > 0 ? std::min(full, layers) : layers;
}

uint32_t bytes_of_own_dtype(Json config, Json whole) {
  for (const Json owner : {config, whole}) {
    for (const char* name : {"dtype", "torch_dtype"}) {
      if (!owner[name]) continue;
      // Engines serve a float32 checkpoint in 16 bits unless they are told otherwise.
      try {
        return std::min(bytes_of_dtype(owner[name].text()), 2U);
      } catch (const Error& error) {
        fail("{}: {}", name, error.what());
      }
    }
  }
  return 2;
}

KvBytes kv_bytes_of(Json whole, std::optional<uint32_t> bytes_per_value) {
  Json config = whole;
  for (const char* part : {"text_config", "llm_config", "language_config"}) {
    if (whole[part].is_object()) config = whole[part];
  }
  const uint64_t all_layers = required_size(config, {"num_hidden_layers", "n_layer", "num_layers"});
  const uint64_t layers = layers_that_cache(config, all_layers);
  const std::string of_layers =
      layers == all_layers ? count_of(layers, "layer")
                           : fmt::format("{} full-attention layers of {}", layers, all_layers);
  const uint32_t bytes = bytes_per_value ? *bytes_per_value : bytes_of_own_dtype(config, whole);
  // Multi-head latent attention keeps one compressed vector for both keys and values.
  if (const auto latent = size_in(config, {"kv_lora_rank"})) {
    const uint64_t values = *latent + required_size(config, {"qk_rope_head_dim"});
    return {layers * values * bytes,
            fmt::format("{} x {} latent values x {}", of_layers, values, count_of(bytes, "byte"))};
  }
  const uint64_t heads = required_size(config, {"num_attention_heads", "n_head"});
  uint64_t kv_heads =
      size_in(config, {"num_key_value_heads", "num_kv_heads", "multi_query_group_num"})
          .value_or(heads);
  if (config["multi_query"].boolean() == true &&
      config["new_decoder_architecture"].boolean() != true)
    kv_heads = 1;
  const auto given = size_in(config, {"head_dim", "kv_channels"});
  const uint64_t values = given ? *given : required_size(config, {"hidden_size", "n_embd"}) / heads;
  if (values == 0) fail("hidden_size: less than num_attention_heads");
  return {2 * layers * kv_heads * values * bytes,
          fmt::format("2 x {} x {} x {} values x {}", of_layers, count_of(kv_heads, "KV head"),
                      values, count_of(bytes, "byte"))};
}

}  // namespace

uint32_t bytes_of_dtype(std::string_view name) {
  const std::string type = lower_case(trim(name));
  if (type == "float32" || type == "fp32") return 4;
  if (type == "bfloat16" || type == "bf16" || type == "float16" || type == "fp16") return 2;
  if (type.starts_with("fp8") || type.starts_with("float8") || type == "int8") return 1;
  fail("{} is not a known type; use fp8, bf16, fp16 or fp32", in_quotes(name));
}

KvBytes read_kv_bytes(const fs::path& path, std::optional<uint32_t> bytes_per_value) {
  const fs::path file = is_folder(path) ? path / "config.json" : path;
  const std::string text = read_config_text(file);
  JsonParser parser;
  try {
    const auto config = parser.parse(text);
    if (!config) fail("the file is {}", parser.problem());
    return kv_bytes_of(*config, bytes_per_value);
  } catch (const Error& error) {
    fail("{}: {}; give the model's config.json as it was published, or use --kv-bytes-per-token",
         file.string(), error.what());
  }
}

}  // namespace replay
