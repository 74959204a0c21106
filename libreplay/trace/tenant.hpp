#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "trace/trace.hpp"

namespace replay {

/// What an engine reads from a request's body to tell its users apart. The stub takes it from real
/// bodies, and the models of the cache and of a deployment from the fields that rows would have.
struct Tenant {
  uint64_t adapter = 0;             // A hash of its LoRA adapter's name. 0 for the base model.
  uint64_t cache_scope = 0;         // Requests share cached prefixes only if this is equal.
  std::optional<int64_t> priority;  // Engines differ in which end is the urgent one.
};

/// `field` gives the JSON of a body's field, or "". Any model but `base_model`, which is JSON too,
/// counts as an adapter.
Tenant tenant_of(const std::function<std::string(std::string_view)>& field,
                 std::string_view base_model);
Tenant tenant_of(const Trace& trace, const Row& row);

}  // namespace replay
