#include "experiment/layout.hpp"

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "spec/settings.hpp"

namespace replay {

std::string Layout::text() const {
  return prefill == 0 ? fmt::to_string(workers) : fmt::format("{}p{}d", prefill, workers - prefill);
}

void Layout::apply(RunSpec& spec) const {
  for (const std::string_view key : Layout::keys) forget_deployment_flag(spec, key);
  if (prefill == 0) return set(spec, "--workers", text());
  set(spec, "--prefill-workers", fmt::to_string(prefill));
  set(spec, "--decode-workers", fmt::to_string(workers - prefill));
}

Layout parse_layout(std::string_view text) {
  const auto count = [](std::string_view part) {
    return static_cast<uint32_t>(parse_count(part, 1, limits::workers));
  };
  const std::string lower = lower_case(text);
  const size_t mark = lower.find('p');
  if (mark == std::string::npos || !lower.ends_with('d')) return {count(text)};
  const uint32_t prefill = count(text.substr(0, mark));
  return {prefill + count(text.substr(mark + 1, text.size() - mark - 2)), prefill};
}

void forget_deployment_flag(RunSpec& spec, std::string_view key) {
  forget(spec, serving::ModelField{key}.flag());
  spec.deployment.erase(std::string(key));
}

}  // namespace replay
