#pragma once

#include <optional>
#include <vector>

#include "cache_flags.hpp"
#include "drive/options.hpp"
#include "drive/repeat.hpp"
#include "stub/options.hpp"

namespace replay {

/// A run as the command line gives it.
struct RunArguments {
  enum class Against : uint8_t { server, model };

  RunOptions options;
  StubOptions stub;  // Only to check the values that are passed on.
  CacheArguments cache;
  std::optional<Endpoint> endpoint;
  bool json = false;
  std::vector<Given> given;

  [[nodiscard]] bool has(std::string_view flag) const;
  /// Throws an Error for what does not go together.
  [[nodiscard]] RunOptions complete(Against against = Against::server) const;
};

std::vector<FlagGroup> run_flags(RunArguments& arguments);
/// Those of them that a simulation takes.
std::vector<FlagGroup> simulation_flags(RunArguments& arguments);

}  // namespace replay
