#pragma once

#include <string>

#include "ingest/logs/conversion.hpp"
#include "page/page.hpp"

namespace replay {

/// What was read, skipped and estimated, and what to do about it.
Page conversion_page(const Conversion& conversion, const ConvertOptions& options);
std::string conversion_json(const Conversion& conversion);

}  // namespace replay
