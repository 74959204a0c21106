#pragma once

#include <vector>

#include "record/folder.hpp"

namespace replay {

/// Joins the shards of one run into a folder like that of a whole run, and returns it. `folders`
/// are the shards' own, or hold them. Throws an Error unless they are each shard of one run, once.
LockedFolder merge_shards(const std::vector<fs::path>& folders, const OutputOptions& output);

}  // namespace replay
