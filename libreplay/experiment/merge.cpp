#include "experiment/merge.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "results/run_data.hpp"
#include "spec/run_json.hpp"
#include "spec/settings.hpp"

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
      const bool is_shard = run.info.plan.shard.count > 1 ||
                            fs::absolute(path / "").parent_path().filename() == "shard-0";
      if (run.is_from_other_tool() || !is_shard)
        fail("{} is not a shard; give the folders that `replay run --shard` wrote, or their parent",
             path.string());
      ShardFolder& shard =
          shards.emplace_back(ShardFolder{path, read_run_info(path / run_file::info), run.end});
      if (!run.records.empty())
        shard.start_delay = from_ms(run.records.front()->metrics[Metric::lateness].value_or(0));
    }
  }
  std::ranges::stable_sort(shards, {},
                           [](const ShardFolder& shard) { return shard.info.plan.shard.index; });
  return shards;
}

std::string describe_rules(const Rules& rules) {
  std::string text =
      fmt::format("coverage {}, stall {}, error rate {}, lateness {}, length error {}",
                  rules.min_coverage, format_duration(rules.stall), rules.max_error_rate,
                  format_duration(rules.max_lateness), rules.max_length_error);
  for (const Slo& slo : rules.slos) text += fmt::format(", {} {}", slo.subject(), slo.bound());
  return text;
}

/// What shows that two shards are not of one run.
std::vector<Difference> differences_of_shards(const RunInfo& first, RunInfo second) {
  std::vector<Difference> found;
  const auto check = [&](std::string_view what, const auto& ours, const auto& theirs) {
    if (ours != theirs) found.push_back({what, fmt::format("{}", ours), fmt::format("{}", theirs)});
  };
  check("the number of shards", first.plan.shard.count, second.plan.shard.count);
  check("--start-at", to_seconds(first.start), to_seconds(second.start));
  check("the seed", first.seed, second.seed);
  check("the model", first.load.body.model, second.load.body.model);
  check("--for", describe_treatments(first.kinds), describe_treatments(second.kinds));
  check("replay's version", first.replay_version, second.replay_version);
  if (first.rules != second.rules)
    found.push_back(
        {"the verdict's limits", describe_rules(first.rules), describe_rules(second.rules)});
  second.load.pacing.concurrency = first.load.pacing.concurrency;  // Each shard has its own.
  std::ranges::move(load_differences(first, second), std::back_inserter(found));
  check("the number of rows", first.plan.whole.rows, second.plan.whole.rows);
  return found;
}

void check_shards(const std::vector<ShardFolder>& shards) {
  const ShardFolder& first = shards.front();
  std::vector<const ShardFolder*> by_index(
      std::min<size_t>(first.info.plan.shard.count, limits::rows));
  for (const ShardFolder& shard : shards) {
    if (const auto found = differences_of_shards(first.info, shard.info); !found.empty()) {
      fail(
          "{} and {} are not of one run: {} is {} in one and {} in the other; merge the shards of "
          "each by themselves",
          first.path.string(), shard.path.string(), found[0].what, found[0].first, found[0].second);
    }
    if (const ShardFolder* twin = std::exchange(by_index.at(shard.info.plan.shard.index), &shard)) {
      fail("shard {} is there twice, as {} and {}; give it once", shard.info.plan.shard.index,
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
  info.plan.selected = info.plan.whole;
  info.plan.shard = {};
  info.merged.shards = static_cast<uint32_t>(shards.size());
  std::vector<Nanos> delays;
  const auto add_new = [](std::vector<std::string>& all, const std::vector<std::string>& more) {
    for (const std::string& item : more) {
      if (std::ranges::count(all, item) == 0) all.push_back(item);
    }
  };
  for (const ShardFolder& shard : shards) {
    add_new(info.server.urls, shard.info.server.urls);
    add_new(info.warnings, shard.info.warnings);
    info.server.claims_fresh_hits |= shard.info.server.claims_fresh_hits;
    if (shard.start_delay) delays.push_back(*shard.start_delay);
  }
  if (!delays.empty()) info.merged.start_skew = std::ranges::max(delays) - std::ranges::min(delays);
  if (std::ranges::any_of(shards, [&](const ShardFolder& shard) {
        return shard.info.load.pacing.concurrency != info.load.pacing.concurrency;
      })) {
    info.warnings.emplace_back(
        "the shards differ in --concurrency, and the one shown is shard 0's");
  }
  if (info.server.urls.size() > shards.front().info.server.urls.size() &&
      !info.server.metrics.sources.empty()) {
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
    merged.skipped += shard.end->skipped;
    if (const auto& due = shard.end->due) {
      merged.due = merged.due ? combined(*merged.due, *due) : *due;
      merged.never_due = merged.never_due.value_or(0) + shard.end->never_due.value_or(0);
    }
    if (merged.reason != RunEnd::Reason::finished || shard.end->reason == RunEnd::Reason::finished)
      continue;
    merged.reason = shard.end->reason;
    merged.detail = fmt::format("shard {}: {}", shard.info.plan.shard.index, shard.end->detail);
  }
  // Shards of format 1 do not say what became due.
  const auto lacks_due = [](const ShardFolder& shard) { return !shard.end->due; };
  if (std::ranges::any_of(shards, lacks_due)) merged.due.reset();
  return merged;
}

/// A record, with its server's place among `all` in place of that among its shard's `own`.
std::string renumbered(Json record, const std::vector<std::string>& own,
                       const std::vector<std::string>& all) {
  const std::string& url = own.at(std::min<uint64_t>(
      record["metadata"]["url_index"].unsigned_integer().value_or(0), own.size() - 1));
  std::string line;
  JsonWriter json(line);
  const auto copy_fields = [&](Json object, std::string_view but) {
    object.for_each_field([&](std::string_view name, Json value) {
      if (name != but) json.key(name).raw(value.dump());
    });
  };
  json.object([&] {
    json.key("metadata").object([&] {
      copy_fields(record["metadata"], "url_index");
      json.field("url_index", std::ranges::find(all, url) - all.begin());
    });
    copy_fields(record, "metadata");
  });
  return line;
}

void append_records(File& merged, const ShardFolder& shard, const std::vector<std::string>& urls) {
  const std::vector<std::string>& own = shard.info.server.urls;
  const bool keeps_indexes = std::ranges::mismatch(own, urls).in1 == own.end();
  JsonParser parser;
  std::string text;
  for_each_line(shard.path / run_file::records, [&](std::string_view line, bool ended) {
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (ended && keeps_indexes) {
      text.append(line) += '\n';
    } else if (const auto record = parser.parse(line)) {  // A kill may have cut the last.
      text.append(keeps_indexes ? std::string(line) : renumbered(*record, own, urls)) += '\n';
    }
    if (text.size() >= limits::mebibyte) merged.write(std::exchange(text, {}));
  });
  merged.write(text);
}

}  // namespace

LockedFolder merge_shards(const std::vector<fs::path>& folders, const OutputOptions& output) {
  const std::vector<ShardFolder> shards = read_shards(folders);
  check_shards(shards);
  for (const ShardFolder& shard : shards) {
    std::error_code ignored;
    if (output.folder && fs::equivalent(shard.path, *output.folder, ignored))
      fail("--out: {} is one of the shards; choose another", shard.path.string());
  }
  check_output(output);
  const RunInfo info = merged_info(shards);
  LockedFolder folder = make_run_folder(output, info.load.trace.name);
  const fs::path& out = folder.path;
  replace_file(out / run_file::records, [&](File& file) {
    for (const ShardFolder& shard : shards) append_records(file, shard, info.server.urls);
  });
  for (const fs::path& file :
       std::vector<fs::path>(fs::directory_iterator(shards.front().path), {})) {
    if (file.filename() == run_file::scrapes || file.extension() == ".prom")
      fs::copy_file(file, out / file.filename(), fs::copy_options::overwrite_existing);
  }
  if (const auto end = merged_end(shards)) replace_file(out / run_file::end, to_json(*end));
  replace_file(out / run_file::info, to_json(info));
  return folder;
}

}  // namespace replay
