#pragma once

#include <string>

#include "results/result.hpp"

namespace replay {

/// The fields of data.json: all that the report shows. Several runs go into a list `runs`.
void write_report_data(JsonWriter& json, const Results& results);

}  // namespace replay
