#include "experiment/merge.hpp"

#include <memory>

#include "base/error.hpp"
#include "flags.hpp"
#include "output.hpp"

namespace replay {

Command merge_command() {
  struct Arguments {
    std::vector<fs::path> folders;
    OutputOptions output;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Flags flags{
      folders_flag("The shards' folders, or the one folder that holds them all",
                   arguments->folders),
      option("-o,--out", "DIR", "The whole run's folder (default: the one that holds the shards)",
             arguments->output.folder, parse_text),
      toggle("--overwrite", "Replace an earlier run in the folder of --out",
             arguments->output.overwrite),
      toggle("--json", "Print the summary as JSON", arguments->json)};
  return {"merge",
          "Join the shards of one run, and judge it",
          {{"Options", flags}},
          "  replay merge runs/big\n"
          "  replay merge node1/shard-0 node2/shard-1 --out runs/big\n",
          [arguments] {
            const std::vector<fs::path>& folders = arguments->folders;
            OutputOptions output = arguments->output;
            if (!output.folder && folders.size() == 1 && !shard_folders_in(folders.front()).empty())
              output.folder = folders.front();
            const LockedFolder merged = merge_shards(folders, output);
            const fs::path& out = merged.path;
            const Results results = load_results({out});
            return report_run(results, out, out, arguments->json) ? exit_code_of(results)
                                                                  : exit_invalid;
          }};
}

}  // namespace replay
