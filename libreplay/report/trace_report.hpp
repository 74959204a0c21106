#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/load.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"

namespace replay {

/// What `replay validate` found.
struct Validation {
  LoadedTrace loaded;  // The preflight's objections are among its faults.
  Pacing pacing;
  bool readable = false;              // The trace itself has no fault, so it can be described.
  std::optional<Selection> selected;  // If options were given that select or pace rows.
};

Page validation_page(const Validation& validation);
std::string validation_json(const Validation& validation);

}  // namespace replay
