#include "spec/launcher.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

constexpr uint64_t most_shards = 100'000;

/// mpirun comes first: inside a Slurm job, its ranks inherit the variables of Slurm's tasks.
constexpr auto launchers = std::to_array<std::pair<const char*, const char*>>(
    {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"PMI_RANK", "PMI_SIZE"},
     {"SLURM_PROCID", "SLURM_NTASKS"},
     {"JOB_COMPLETION_INDEX", "JOB_COMPLETIONS"}});

Shard shard_of(std::string_view index, std::string_view count) {
  const Shard shard{static_cast<uint32_t>(parse_count(index, 0, most_shards)),
                    static_cast<uint32_t>(parse_count(count, 1, most_shards))};
  if (shard.index >= shard.count)
    fail("there is no shard {} of {}; they count from 0", shard.index, shard.count);
  return shard;
}

/// The jobs of an array may be numbered from anywhere and in steps, as by --array=1-7:2.
Shard shard_in_array(const Variables& variables, const std::optional<std::string>& given_count) {
  const auto number = [&](const char* name) {
    const auto value = variables(name);
    if (!value) fail("SLURM_ARRAY_TASK_ID is set, but not {}; give each job its own I/N", name);
    return parse_count(*value, 0, std::numeric_limits<uint32_t>::max());
  };
  const uint64_t first = number("SLURM_ARRAY_TASK_MIN");
  const uint64_t count = number("SLURM_ARRAY_TASK_COUNT");
  const uint64_t step = variables("SLURM_ARRAY_TASK_STEP")
                            ? std::max<uint64_t>(number("SLURM_ARRAY_TASK_STEP"), 1)
                            : 1;
  if (first + ((count - 1) * step) != number("SLURM_ARRAY_TASK_MAX"))
    fail("the job array's indexes are not evenly spaced; submit it with --array=0-{}", count - 1);
  if (given_count && parse_count(*given_count, 1, most_shards) != count)
    fail("the job array has {}, not {}; give auto alone, or each job its own I/N",
         count_of(count, "job"), *given_count);
  return shard_of(std::to_string((number("SLURM_ARRAY_TASK_ID") - first) / step),
                  std::to_string(count));
}

}  // namespace

Shard launched_shard(const Variables& variables, const std::optional<std::string>& given_count) {
  const bool in_array = variables("SLURM_ARRAY_TASK_ID").has_value();
  for (const auto& [index_name, count_name] : launchers) {
    const auto index = variables(index_name);
    const auto own_count = variables(count_name);
    // Every job of an array is also task 0 of its own 1.
    if (!index || (in_array && own_count.value_or("1") == "1")) continue;
    if (!given_count && !own_count)
      fail("{} is set, but not {}; give the number of shards as auto/N", index_name, count_name);
    return shard_of(*index, given_count ? *given_count : *own_count);
  }
  if (in_array) return shard_in_array(variables, given_count);
  fail(
      "auto finds none of OMPI_COMM_WORLD_RANK, PMI_RANK, SLURM_PROCID, SLURM_ARRAY_TASK_ID and "
      "JOB_COMPLETION_INDEX; start it with mpirun, srun, a job array or an Indexed Job, or give "
      "I/N");
}

Shard parse_shard(std::string_view text) {
  const auto parts = split(text, '/');
  if (parts.size() > 2 || (parts.size() == 1 && text != "auto"))
    fail("{} is not I/N, auto or auto/N; write it as 0/4", in_quotes(text));
  if (parts.front() != "auto") return shard_of(parts.front(), parts.back());
  return launched_shard(
      environment, parts.size() == 2 ? std::optional<std::string>(parts.back()) : std::nullopt);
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
