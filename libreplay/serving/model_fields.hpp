#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.hpp"
#include "serving/model.hpp"

// Each value of a model is listed once, for the model file, the flags and the JSON results.

namespace replay::serving {

/// One value of a struct, which must outlive it.
struct ModelField {
  std::string_view key;
  std::string value;  // How help calls it.
  std::string_view help;
  std::function<void(std::string_view)> set;  // Throws an Error for a bad value.
  std::function<std::string()> get;
  bool is_word = false;  // Otherwise `get` gives JSON.

  /// "--kv-tokens" for kv_tokens.
  [[nodiscard]] std::string flag() const;
};

using ModelFields = std::vector<ModelField>;

ModelFields fields_of(Deployment& deployment);
ModelFields fields_of(StepTime& step_time);
/// All but its lists.
ModelFields fields_of(Calibration& calibration);

/// As one object.
void write_fields(JsonWriter& json, const ModelFields& fields);

/// ModelFields of a deployment that the user gave, as text by key.
using Overrides = std::map<std::string, std::string, std::less<>>;

/// The keys that mean something only with prefill and decode pools.
inline constexpr auto pool_keys =
    std::to_array<std::string_view>({"prefill_kv_tokens", "transfer_rate", "local_prefill_tokens"});
/// Whether it is the flag of one of those.
bool is_pool_flag(std::string_view flag);

/// Sets `workers` to the sum of the two pools, if there are any. Throws an Error if the three
/// numbers contradict each other.
void count_workers(Deployment& deployment, bool total_was_given);
/// `workers` alone replaces prefill and decode pools. Throws an Error that names the flag.
void apply_overrides(const Overrides& overrides, Deployment& deployment);
/// Throws an Error, with the reason, for an override that has no effect on the deployment.
void refuse_unused(const Overrides& overrides, const Deployment& deployment);

}  // namespace replay::serving
