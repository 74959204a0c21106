#pragma once

#include <cstdint>
#include <vector>

#include "spec/run_spec.hpp"

namespace replay {

/// Where the requests of some kinds go, and what they carry.
struct Route {
  const KindSpec* own = nullptr;  // Null for the route of the kinds that --for does not set apart.
  std::vector<uint32_t> kinds;    // Into Trace::kinds.
  BodyOptions body;
  std::vector<Target> targets;    // Conversations take them in turn.
  std::vector<uint32_t> servers;  // For each target, its place among the servers of all routes.
};

struct Routes {
  std::vector<Route> all;         // The common one first, if any kind takes it.
  std::vector<uint32_t> of_kind;  // Into `all`.

  [[nodiscard]] const Route& of(const Row& row) const { return all[of_kind[row.kind]]; }
  /// A target for each server. Routes that differ only in their headers share one.
  [[nodiscard]] std::vector<Target> servers() const;
};

/// `urls` are the run's own. The routes point into `spec`. Throws an Error if a kind has no URL.
Routes routes_of(const RunSpec& spec, const std::vector<Url>& urls, const Trace& trace);

/// A server's address as run.json has it: up to the API's base, and with no credentials.
std::string recorded_url(const Url& url);

}  // namespace replay
