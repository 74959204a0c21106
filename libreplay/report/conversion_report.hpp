#pragma once

#include <string>

#include "ingest/logs/conversion.hpp"

namespace replay {

/// What was read, skipped and estimated, and what to do about it.
std::string conversion_text(const Conversion& conversion, const ConvertOptions& options);
std::string conversion_json(const Conversion& conversion);

}  // namespace replay
