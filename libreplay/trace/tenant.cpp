#include "trace/tenant.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"

namespace replay {

Tenant tenant_of(const std::function<std::string(std::string_view)>& field,
                 std::string_view base_model) {
  const auto mix_in = [](uint64_t& hash, std::string_view name, std::string_view json) {
    if (!is_one_of(json, {"", "null", R"("")"}))
      hash = hash_numbers({hash, hash_text(name), hash_text(json)});
  };
  Tenant tenant;
  if (const std::string model = field("model"); model != base_model)
    mix_in(tenant.adapter, "model", model);
  mix_in(tenant.adapter, "lora_path", field("lora_path"));
  tenant.cache_scope = tenant.adapter;
  for (const char* salt : {"cache_salt", "extra_key"})
    mix_in(tenant.cache_scope, salt, field(salt));
  if (const auto priority = to_number(field("priority")))
    tenant.priority = static_cast<int64_t>(std::clamp(*priority, -1e15, 1e15));
  return tenant;
}

Tenant tenant_of(const Trace& trace, const Row& row) {
  return tenant_of([&](std::string_view name) { return std::string(trace.field_of(row, name)); },
                   field_named(trace.run_fields, "model"));
}

}  // namespace replay
