#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drive/objections.hpp"
#include "ingest/load.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"

namespace replay {

Page validation_page(const Validation& validation);
std::string validation_json(const Validation& validation);

}  // namespace replay
