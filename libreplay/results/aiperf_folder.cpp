#include "results/aiperf_folder.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/system.hpp"
#include "record/folder.hpp"
#include "record/lines.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

/// Lets `read` see a JSON file if it is there. The records do not need it, so a broken one is only
/// a warning.
void read_if_present(const fs::path& file, RunData& run, const std::function<void(Json)>& read) {
  if (!is_present(file)) return;
  std::string text;
  for_each_line(file, [&](std::string_view line, bool /*ended*/) { text += trim(line); });
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  JsonParser parser;
  if (const auto json = parser.parse(text)) {
    read(*json);
  } else {
    run.info.warnings.push_back(
        fmt::format("{} is {}, and is left out", file.filename().string(), parser.problem()));
  }
}

Json either(Json first, Json second) { return first ? first : second; }

/// The settings stand in other places from one release of AIPerf to the next.
void read_aiperf_settings(Json config, RunInfo& info) {
  const Json endpoint = config["endpoint"];
  const Json models =
      either(endpoint["model_names"], either(config["models"]["items"], config["models"]));
  info.load.body.model = printable(
      either(models.front()["name"], either(models.front(), config["model"])).text(), 200);
  info.load.body.stream = endpoint["streaming"].boolean().value_or(info.load.body.stream);
  info.load.trace.name =
      printable(either(config["input"]["file"], config["datasets"].front()["path"]).text(), 300);
  const double slice =
      either(config["output"], config["artifacts"])["slice_duration"].number().value_or(0);
  if (slice >= 0.001 && slice < 1e6) info.slice_duration = from_ms(slice * 1000);
  either(config["input"]["goodput"], config["slos"])
      .for_each_field([&](std::string_view tag, Json limit) {
        if (limit.number() && std::ranges::count(metric_tags, tag) > 0) {
          info.rules.slos.push_back(goodput_slo(tag, limit.number().value_or(0)));
        }
      });
}

void check_count(Json summary, RunData& run) {
  const auto succeeded = summary["request_count"]["avg"].number();
  const auto failed = summary["error_request_count"]["avg"].number();
  const double counted = succeeded.value_or(0) + failed.value_or(0);
  if ((!succeeded && !failed) || counted == static_cast<double>(run.records.size())) return;
  run.info.warnings.push_back(
      fmt::format("the summary counts {:.0f} requests, but the folder has {}, and every figure "
                  "here is of those alone; copy the whole file of records",
                  counted, count_of(run.records.size(), "record")));
}

void read_aiperf_summary(Json summary, RunData& run) {
  RunInfo& info = run.info;
  if (const auto version = summary["aiperf_version"].string();
      version && !summary["replay_version"]) {
    run.tool = "AIPerf " + printable(*version, 40);
  }
  info.id = printable(summary["benchmark_id"].text(), 100);
  read_aiperf_settings(summary["input_config"], info);
  check_count(summary, run);
  run.end = RunEnd{.started = run.records.size()};
  if (summary["was_cancelled"].boolean() == true) {
    run.end->reason = RunEnd::Reason::interrupted;
    run.end->detail = "the run was cancelled";
  }
  const Json coverage = summary["metadata"]["metric_duration_coverage"].front();
  const double seconds = coverage["expected_duration_seconds"].number().value_or(0);
  if (seconds <= 0 || seconds > to_seconds(longest_time)) return;
  run.selected.duration = from_ms(seconds * 1000);
  info.rules.min_coverage =
      std::clamp(coverage["required_ratio"].number().value_or(0.95), 0.0, 1.0);
}

/// A counter's increase over the run stands for two scrapes, of 0 and of that much. Of the gauges,
/// only those that give the size of the KV pool are kept.
void read_aiperf_counters(Json exported, RunData& run) {
  std::map<std::string, History> by_url;
  const Span window = run.window();
  exported["metrics"].for_each_field([&](std::string_view name, Json metric) {
    const bool is_setting = name == "vllm:cache_config_info" || name == "sglang:page_size" ||
                            name == "sglang:max_total_num_tokens";
    if (metric["type"].text() != "counter" && !is_setting) return;
    metric["series"].for_each_item([&](Json found) {
      const auto total = is_setting ? found["stats"]["max"].number().value_or(0)
                                    : found["stats"]["total"].number();
      if (!total) return;
      Series series{.name = printable(name), .points = {{0, true, 0}, {1, true, *total}}};
      found["labels"].for_each_field(
          [&](std::string_view key, Json value) { series.labels.emplace(key, value.text()); });
      by_url[printable(found["endpoint_url"].text(), 300)].add(std::move(series));
    });
  });
  for (auto& [url, history] : by_url) {
    history.source.url = url;
    history.times = {window.from, window.to};
    history.has_baseline = history.has_last = true;
    run.info.server.metrics.sources.push_back(history.source);
    run.scrapes.push_back(std::move(history));
  }
}

/// The names of the files with this extension that have all of `keys` near their start.
std::vector<std::string> files_with(const fs::path& folder, std::string_view extension,
                                    std::initializer_list<std::string_view> keys) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != extension || !entry.is_regular_file(ignored)) continue;
    const std::string start(File::open(entry.path()).read());
    if (std::ranges::all_of(keys, [&](std::string_view key) { return contains(start, key); }))
      names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// Records that were cut down may have no numbers. They are then numbered as they started.
void number_if_needed(RunData& run) {
  std::set<uint64_t> numbers;
  for (const Record& record : run.storage) numbers.insert(record.index);
  if (numbers.size() == run.storage.size()) return;
  std::ranges::stable_sort(run.storage, {}, &Record::start);
  uint32_t next = 0;
  for (Record& record : run.storage) record.index = next++;
}

}  // namespace

std::optional<AiperfFiles> find_aiperf_files(const fs::path& folder) {
  if (is_present(folder / run_file::records))
    return AiperfFiles{folder / run_file::records, folder / run_file::summary,
                       folder / run_file::server_metrics};
  const std::vector<std::string> records =
      files_with(folder, ".jsonl", {R"("request_start_ns")", R"("metrics")"});
  if (records.size() > 1) {
    fail(
        "{} holds the records of several runs ({}); copy each run's files into a folder of its own",
        folder.string(), printable(join(records, ", "), 300));
  }
  if (records.size() == 1) {
    const std::string prefix = fs::path(records.front()).stem();
    return AiperfFiles{folder / records.front(), folder / (prefix + ".json"),
                       folder / (prefix + "_server_metrics.json")};
  }
  const std::vector<std::string> summaries =
      files_with(folder, ".json", {R"("benchmark_id")", R"("request_count")"});
  if (summaries.empty()) return std::nullopt;
  fail(
      "{} has a summary ({}) but not the records that all figures are made from ({}); copy them "
      "here, or run AIPerf again with `--export-level records`",
      folder.string(), printable(summaries.front()), run_file::records);
}

RunData load_aiperf_run(const AiperfFiles& files) {
  RunData run{.info = {.replay_version = std::string(version()), .source = Source::other_tool},
              .tool = "another tool",
              .scrapes_are_totals = true};
  run.last_line_cut =
      read_records(files.records, [&](Record record) { run.add(std::move(record)); });
  if (run.storage.empty()) {
    fail("{} has no record of the profiling phase; give the folder of a run that sent requests",
         files.records.string());
  }
  if (run.storage.front().simulated) {
    fail("{} is of a simulation, whose {} is missing; restore that file", files.records.string(),
         run_file::info);
  }
  number_if_needed(run);
  run.index();

  RunInfo& info = run.info;
  run.infer_plan();
  info.rules.min_coverage = 0;
  read_if_present(files.summary, run, [&](Json json) { read_aiperf_summary(json, run); });
  read_if_present(files.server_metrics, run, [&](Json json) { read_aiperf_counters(json, run); });
  if (info.rules.min_coverage == 0) run.unjudged.silence = "the planned duration is unknown";
  if (values_of(run.records, Metric::lateness).empty())
    run.unjudged.lateness = "the records have no due times";
  if (!run.end) run.unjudged.completion = "only the records are there";
  return run;
}

}  // namespace replay
