#include "spec/launcher.hpp"

#include <map>

#include <fmt/format.h>

#include "support.hpp"

namespace replay::test {
namespace {

using Environment = std::map<std::string, std::string>;

/// "I/N", or why not.
std::string place_in(const Environment& set, const std::optional<std::string>& count = {}) {
  const auto variables = [&](const char* name) {
    return set.contains(name) ? std::optional(set.at(name)) : std::nullopt;
  };
  Shard shard;
  const std::string error = error_of([&] { shard = launched_shard(variables, count); });
  return error.empty() ? fmt::format("{}/{}", shard.index, shard.count) : error;
}

Environment array_job(int id, int min, int max, int step, int count) {
  return {{"SLURM_PROCID", "0"},
          {"SLURM_NTASKS", "1"},
          {"SLURM_ARRAY_TASK_ID", std::to_string(id)},
          {"SLURM_ARRAY_TASK_MIN", std::to_string(min)},
          {"SLURM_ARRAY_TASK_MAX", std::to_string(max)},
          {"SLURM_ARRAY_TASK_STEP", std::to_string(step)},
          {"SLURM_ARRAY_TASK_COUNT", std::to_string(count)}};
}

}  // namespace

TEST_CASE("an MPI rank goes before the Slurm task that it inherits") {
  CHECK(place_in(
            {{"PMI_RANK", "2"}, {"PMI_SIZE", "4"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}}) ==
        "2/4");
  CHECK(place_in({{"PMI_RANK", "2"}}) == Has{"but not PMI_SIZE"});
  CHECK(place_in({{"PMI_RANK", "2"}}, "3") == "2/3");
}

TEST_CASE("each job of a Slurm array is a shard, however the array is numbered") {
  CHECK(place_in(array_job(2, 0, 3, 1, 4)) == "2/4");
  CHECK(place_in(array_job(4, 1, 4, 1, 4), "4") == "3/4");
  CHECK(place_in(array_job(5, 1, 7, 2, 4)) == "2/4");

  Environment job = array_job(2, 0, 3, 1, 4);
  job.erase("SLURM_NTASKS");
  CHECK(place_in(job) == "2/4");
  job["SLURM_PROCID"] = "5";
  job["SLURM_NTASKS"] = "8";
  CHECK(place_in(job) == "5/8");  // Each job is then a run of its own.
}

TEST_CASE("an array that does not say which shard a job is, is refused") {
  CHECK(place_in(array_job(2, 1, 9, 1, 3)) == Has{"--array=0-2"});
  CHECK(place_in(array_job(2, 2, 2, 1, 1), "4") == Has{"has 1 job, not 4"});
  CHECK(place_in({{"SLURM_ARRAY_TASK_ID", "2"}, {"SLURM_PROCID", "0"}}) ==
        Has{"but not SLURM_ARRAY_TASK_MIN"});
}

}  // namespace replay::test
