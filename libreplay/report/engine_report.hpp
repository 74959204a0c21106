#pragma once

#include <string>
#include <vector>

#include "record/run_info.hpp"

// The engine that was tested, and its settings, in words.

namespace replay {

/// "vLLM 0.10.2", "simulated SGLang", or "n/a".
std::string describe_engine(const RunInfo& info, const EngineInfo& engine);

struct ShownSetting {
  std::string key;
  std::string label;  // "KV pool" for a main one, and otherwise its key.
  std::string value;
  bool is_main = false;
};

/// The main ones first.
std::vector<ShownSetting> show_settings(const EngineInfo& engine);

/// "16,384 tokens" or "on" for a main setting, and otherwise the value as it is.
std::string setting_in_words(std::string_view key, const std::string& value);

}  // namespace replay
