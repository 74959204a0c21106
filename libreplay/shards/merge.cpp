#include "shards/merge.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "compare/differences.hpp"

namespace replay {
namespace {

struct ShardFolder {
  fs::path path;
  RunInfo info;  // As it was written.
  std::optional<RunEnd> end;
  std::optional<Nanos> start_delay;
};

std::vector<ShardFolder> read_shards(const std::vector<fs::path>& folders) {
  std::vector<ShardFolder> shards;
  for (const fs::path& folder : folders) {
    const std::vector<fs::path> inside = shard_folders_in(folder);
    for (const fs::path& path : inside.empty() ? std::vector{folder} : inside) {
      const RunData run = load_run(path);  // Which checks its files, before anything is written.
      const bool is_shard =
          run.info.shard.count > 1 || fs::absolute(path / "").parent_path().filename() == "shard-0";
      if (run.tool || !is_shard)
        fail("{} is not a shard; give the folders that `replay run --shard` wrote, or their parent",
             path.string());
      ShardFolder& shard =
          shards.emplace_back(ShardFolder{path, read_run_info(path / run_file::info), run.end});
      if (shard.info.shard.count == 1) shard.info.whole = shard.info.selected;
      if (!run.records.empty())
        shard.start_delay = from_ms(run.records.front()->metrics[Metric::lateness].value_or(0));
    }
  }
  std::ranges::stable_sort(shards, {},
                           [](const ShardFolder& shard) { return shard.info.shard.index; });
  return shards;
}

std::vector<Stated> what_shards_share(const RunInfo& info) {
  const Rules& rules = info.rules;
  std::string limits = fmt::format("{} {} {} {}", rules.min_coverage, format_duration(rules.stall),
                                   rules.max_error_rate, format_duration(rules.max_lateness));
  for (const Slo& slo : rules.slos) limits += fmt::format(", {} {}", slo.subject(), slo.bound());
  std::vector<Stated> shared{{"the number of shards", std::to_string(info.shard.count)},
                             {"--start-at", fmt::format("{}", to_seconds(info.start))},
                             {"the seed", std::to_string(info.seed)},
                             {"the model", info.body.model},
                             {"streaming", info.body.stream ? "on" : "off"},
                             {"the verdict's limits", limits},
                             {"replay's version", info.replay_version}};
  std::ranges::move(workload_of(info), std::back_inserter(shared));
  shared.push_back({"the number of rows", std::to_string(info.whole.rows)});
  return shared;
}

void check_shards(const std::vector<ShardFolder>& shards) {
  const ShardFolder& first = shards.front();
  const std::vector<Stated> expected = what_shards_share(first.info);
  std::vector<const ShardFolder*> by_index(std::min<size_t>(first.info.shard.count, limits::rows));
  for (const ShardFolder& shard : shards) {
    const std::vector<Stated> found = what_shards_share(shard.info);
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i].value == expected[i].value) continue;
      fail(
          "{} and {} are not of one run: {} is {} in one and {} in the other; merge the shards of "
          "each by themselves",
          first.path.string(), shard.path.string(), found[i].what, expected[i].value,
          found[i].value);
    }
    if (const ShardFolder* twin = std::exchange(by_index.at(shard.info.shard.index), &shard)) {
      fail("shard {} is there twice, as {} and {}; give it once", shard.info.shard.index,
           twin->path.string(), shard.path.string());
    }
  }
  std::vector<std::string> missing;
  for (size_t i = 0; i < by_index.size() && missing.size() < 100; ++i) {
    if (by_index[i] == nullptr) missing.push_back(std::to_string(i));
  }
  if (missing.empty()) return;
  fail(
      "of the {} shards, these are missing: {}; copy their folders here, or report on each by "
      "itself",
      by_index.size(), join(missing, ", "));
}

RunInfo merged_info(const std::vector<ShardFolder>& shards) {
  RunInfo info = shards.front().info;
  info.selected = info.whole;
  info.shard = {};
  info.merged.shards = static_cast<uint32_t>(shards.size());
  std::vector<Nanos> delays;
  const auto add_new = [](std::vector<std::string>& all, const std::vector<std::string>& more) {
    for (const std::string& item : more) {
      if (std::ranges::count(all, item) == 0) all.push_back(item);
    }
  };
  for (const ShardFolder& shard : shards) {
    add_new(info.urls, shard.info.urls);
    add_new(info.warnings, shard.info.warnings);
    if (shard.start_delay) delays.push_back(*shard.start_delay);
  }
  if (!delays.empty()) info.merged.start_skew = std::ranges::max(delays) - std::ranges::min(delays);
  if (std::ranges::any_of(shards, [&](const ShardFolder& shard) {
        return shard.info.pacing.concurrency != info.pacing.concurrency;
      })) {
    info.warnings.emplace_back(
        "the shards differ in --concurrency, and the one shown is shard 0's");
  }
  if (info.urls.size() > shards.front().info.urls.size() && !info.metrics.sources.empty()) {
    info.warnings.emplace_back(
        "the shards used different servers, and only those that shard 0 scraped are in the "
        "server's figures");
  }
  return info;
}

/// Nothing if a shard was killed.
std::optional<RunEnd> merged_end(const std::vector<ShardFolder>& shards) {
  RunEnd merged;
  for (const ShardFolder& shard : shards) {
    if (!shard.end) return std::nullopt;
    merged.time = std::max(merged.time, shard.end->time);
    merged.started += shard.end->started;
    if (merged.reason != RunEnd::Reason::finished || shard.end->reason == RunEnd::Reason::finished)
      continue;
    merged.reason = shard.end->reason;
    merged.detail = fmt::format("shard {}: {}", shard.info.shard.index, shard.end->detail);
  }
  return merged;
}

void append_records(File& merged, const fs::path& records) {
  std::string text;
  for_each_line(records, [&](std::string_view line, bool ended) {
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (ended || JsonParser().parse(line))
      text.append(line) += '\n';  // A kill may have cut the last.
    if (text.size() >= limits::mebibyte) merged.write(std::exchange(text, {}));
  });
  merged.write(text);
}

}  // namespace

fs::path merge_shards(const std::vector<fs::path>& folders, const OutputOptions& output) {
  const std::vector<ShardFolder> shards = read_shards(folders);
  check_shards(shards);
  for (const ShardFolder& shard : shards) {
    std::error_code ignored;
    if (output.folder && fs::equivalent(shard.path, *output.folder, ignored))
      fail("--out: {} is one of the shards; choose another", shard.path.string());
  }
  check_output(output);
  const RunInfo info = merged_info(shards);
  fs::path out = make_run_folder(output, info.trace.name);
  replace_file(out / run_file::records, [&](File& file) {
    for (const ShardFolder& shard : shards) append_records(file, shard.path / run_file::records);
  });
  for (const fs::path& file :
       std::vector<fs::path>(fs::directory_iterator(shards.front().path), {})) {
    if (file.filename() == run_file::scrapes || file.extension() == ".prom")
      fs::copy_file(file, out / file.filename(), fs::copy_options::overwrite_existing);
  }
  if (const auto end = merged_end(shards)) replace_file(out / run_file::end, to_json(*end));
  replace_file(out / run_file::info, to_json(info));
  return out;
}

}  // namespace replay
