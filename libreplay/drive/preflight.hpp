#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/secrets.hpp"
#include "drive/objections.hpp"
#include "spec/run_spec.hpp"

namespace replay {

struct Preflight {
  std::string model;
  bool is_stub = false;
  bool is_vllm = false;
  std::optional<std::string> simulates;  // The deployment of a stub with a model.
  std::optional<int64_t> template_tokens;
  std::optional<bool> reports_usage;
  bool claims_fresh_hits = false;
  std::optional<ContextLimit> context;  // The tightest of the servers'.
};

/// Checks that each server answers, has the model and serves a small request, and finds its
/// address. What fails goes to `advice`, with no secret in it.
Preflight check_servers(std::vector<Target>& targets, const RunSpec& spec, const Secrets& secrets,
                        Advice& advice);

}  // namespace replay
