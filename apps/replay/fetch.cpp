#include <memory>

#include <fmt/format.h>

#include "base/log.hpp"
#include "datasets/catalog.hpp"
#include "flags.hpp"
#include "output.hpp"

namespace replay {

Command fetch_command() {
  struct Arguments {
    std::vector<std::string> names;
    std::optional<fs::path> lock;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Flags flags{required(repeatable({"NAME", "NAME", "The name of a pinned trace. Repeatable",
                                         [&names = arguments->names](std::string_view text) {
                                           names.push_back(parse_text(text));
                                         }})),
                    option("--lock", "FILE",
                           "The lock file with the pinned traces (default: REPLAY_LOCK, else "
                           "./lock.yaml or ./traces/lock.yaml, then the shipped one)",
                           arguments->lock, parse_text)};
  return {"fetch",
          "Download a pinned trace, check it, and print its path",
          {{"Options", flags}},
          "  replay fetch mooncake-conversation\n",
          [arguments] {
            for (const std::string& name : arguments->names) {
              const auto [file, downloaded] = fetch_entry(find_entry(name, arguments->lock));
              log::info(fmt::format("{} {}, and its sha256 is right", printable(name),
                                    downloaded ? "is downloaded" : "is already here"));
              print(file.string() + '\n');
            }
            return exit_valid;
          }};
}

}  // namespace replay
