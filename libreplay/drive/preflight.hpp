#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/secrets.hpp"
#include "drive/objections.hpp"
#include "drive/routes.hpp"
#include "spec/run_spec.hpp"

namespace replay {

struct Preflight {
  std::string model;
  bool forces_lengths = true;
  bool is_stub = false;
  std::string owner;  // The `owned_by` of the model, such as "vllm", or what the stub imitates.
  std::optional<std::string> simulates;  // The deployment of a stub with a model.
  std::optional<int64_t> template_tokens;
  std::optional<bool> reports_usage;
  bool claims_fresh_hits = false;
  std::optional<ContextLimit> context;  // The tightest of the servers'.
};

/// Checks that each server of a route answers, has its model and serves a small request, and finds
/// its address. What fails goes to `advice`, with no secret in it.
Preflight check_servers(Route& route, const RunSpec& spec, const Secrets& secrets, Advice& advice);

}  // namespace replay
