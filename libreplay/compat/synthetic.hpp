#pragma once

#include "compat/setting_reader.hpp"
#include "drive/options.hpp"

namespace replay {

/// Whether the settings name no file, records or public dataset.
bool lacks_dataset(const Settings& settings);

/// Reads the synthetic dataset, if the settings ask for one. Beside any other, it refuses the
/// settings that shape synthetic rows.
void apply_synthetic(const SettingReader& read, RunOptions& options);

}  // namespace replay
