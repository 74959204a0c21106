#pragma once

#include <functional>
#include <string>

#include "stub/options.hpp"

namespace replay {

/// Serves on this thread until a deferred signal comes. `announce` gets the URL once it listens.
void serve_stub(const StubOptions& options,
                const std::function<void(const std::string&)>& announce);

}  // namespace replay
