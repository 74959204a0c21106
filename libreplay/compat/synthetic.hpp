#pragma once

#include "compat/setting_reader.hpp"
#include "spec/run_spec.hpp"

namespace replay {

/// Whether the settings name no file, records or public dataset.
bool lacks_dataset(const AiperfSettings& settings);

/// Reads the synthetic dataset, if the settings ask for one. Beside any other, it refuses the
/// settings that shape synthetic rows.
void apply_synthetic(const SettingReader& read, RunSpec& spec);

}  // namespace replay
