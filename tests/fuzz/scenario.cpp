// Any bytes are a scenario that translates, or an Error.

#include <fmt/format.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "compat/profile.hpp"
#include "compat/series.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  File file(memfd_create("scenario", 0), "scenario");
  file.write({data, size});
  try {
    const AiperfSettings settings =
        read_scenario(fmt::format("/proc/self/fd/{}", file.descriptor()));
    profile_options(plan_series(settings).runs.back().settings);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
