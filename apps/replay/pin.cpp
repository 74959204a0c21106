#include "ingest/pin.hpp"

#include <memory>

#include <fmt/format.h>

#include "flags.hpp"
#include "output.hpp"

namespace replay {

Command pin_command() {
  struct Arguments {
    RunSpec spec;
    std::string name;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Flags own{
      required(
          option("FILE", "FILE", "The trace file to pin", arguments->spec.trace.trace, parse_text)),
      required(option("--name", "NAME", "The name by which commands can then refer to the trace",
                      arguments->name, parse_text))};
  return {"pin",
          "Add a trace and its sha256 to a lock file",
          {{"Options",
            own + setting_flags(arguments->spec, {"--lock", "--block-size", "--time-unit"})}},
          "  replay pin traces/monday.jsonl --name monday\n"
          "  replay pin monday.jsonl.zst --name monday --lock datasets/lock.yaml\n",
          [arguments] {
            const auto [entry, added] = pin_trace(arguments->spec.trace, arguments->name);
            print(fmt::format("{} {} in {}\n  sha256  {}\n", added ? "Pinned" : "Already pinned:",
                              entry.name, entry.lock_file.string(), entry.sha256));
            return exit_valid;
          }};
}

}  // namespace replay
