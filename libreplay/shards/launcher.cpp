#include "shards/launcher.hpp"

#include <array>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "trace/formats/timestamps.hpp"

namespace replay {
namespace {

constexpr uint64_t most_shards = 100'000;

/// mpirun comes first: inside a Slurm job, its ranks inherit the variables of Slurm's tasks.
constexpr auto launchers = std::to_array<std::pair<const char*, const char*>>(
    {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"SLURM_PROCID", "SLURM_NTASKS"},
     {"JOB_COMPLETION_INDEX", "JOB_COMPLETIONS"}});

Shard shard_of(std::string_view index, std::string_view count) {
  const Shard shard{static_cast<uint32_t>(parse_count(index, 0, most_shards)),
                    static_cast<uint32_t>(parse_count(count, 1, most_shards))};
  if (shard.index >= shard.count)
    fail("there is no shard {} of {}; they count from 0", shard.index, shard.count);
  return shard;
}

}  // namespace

Shard parse_shard(std::string_view text) {
  const auto parts = split(text, '/');
  if (parts.size() > 2 || (parts.size() == 1 && text != "auto"))
    fail("{} is not I/N, auto or auto/N; write it as 0/4", in_quotes(text));
  if (parts.front() != "auto") return shard_of(parts.front(), parts.back());
  for (const auto& [index_name, count_name] : launchers) {
    const auto index = environment(index_name);
    if (!index) continue;
    const auto count = parts.size() == 2 ? std::string(parts.back()) : environment(count_name);
    if (!count)
      fail("{} is set, but not {}; give the number of shards as auto/N", index_name, count_name);
    return shard_of(*index, *count);
  }
  fail(
      "auto finds none of OMPI_COMM_WORLD_RANK, SLURM_PROCID and JOB_COMPLETION_INDEX; start it "
      "with mpirun, srun or an Indexed Job, or give I/N");
}

Nanos parse_start_time(std::string_view text) {
  const auto stamp = parse_timestamp(text);
  const int64_t latest = (unix_now() + 7 * 24h) / 1s;
  if (!stamp || stamp->form == Timestamp::Form::local_date || stamp->whole < 0 ||
      stamp->whole > latest) {
    fail("{} is not a Unix time in seconds within a week; use $(( $(date +%s) + 60 ))",
         in_quotes(text));
  }
  return stamp->whole * 1s +
         std::chrono::round<std::chrono::microseconds>(scaled(1s, stamp->fraction));
}

}  // namespace replay
