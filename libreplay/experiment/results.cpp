#include "experiment/results.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "record/fields.hpp"
#include "record/folder.hpp"

namespace replay {
namespace {

constexpr int64_t experiment_format = 3;

void list_labels(auto& io, auto& labels) {
  io.list("labels", labels, [](auto& item, auto& label) {
    item("setting", label.setting);
    item("value", label.value);
  });
}

void list_band(auto& io, auto& band) {
  io.optional_group("band", band, [](auto& group, auto& known) {
    group("low", known.low);
    group("high", known.high);
    group("step_time_error", known.step_time_error);
    group("faster_by", known.faster_by);
  });
}

void list_experiment(auto& io, auto& results) {
  auto& info = results.info;
  io.or_default("kind", info.kind);
  io("trace", info.trace);
  io("axis", info.axis);
  io("base_load", info.base_load);
  io("gpu_price", info.gpu_price);
  io.optional_group("search", info.search, [](auto& group, auto& search) {
    group("precision", search.precision);
    group("max_points", search.max_points);
  });
  io.or_default("interrupted", info.interrupted);
  io.list("points", results.places, [](auto& item, auto& place) {
    item("folder", place.folder);
    item("load", place.load);
    list_labels(item, place.labels);
    item.or_default("repeated", place.repeated);
    item.or_default("run", place.run);
    item.or_default("run_folder", place.run_folder);
    item("duration_ns", place.duration);
    item("holds_when_slower", place.holds_when_slower);
  });
  io.list("setups", results.sweeps, [](auto& item, auto& sweep) {
    list_labels(item, sweep.labels);
    item("step_time_error", sweep.step_time_error);
    item.optional_group("searched", sweep.searched, [](auto& group, auto& capacity) {
      group("max_load", capacity.load);
      group("limited_by", capacity.limit);
    });
    list_band(item, sweep.band);
  });
}

bool is_inside(const fs::path& path) {
  return !path.empty() && path.is_relative() && std::ranges::count(path, "..") == 0;
}

void check_experiment(const ExperimentResults& results) {
  if (results.sweeps.empty()) fail("setups: missing");
  const Setup& first = results.sweeps.front().labels;
  for (const Sweep& sweep : results.sweeps) {
    if (!has_same_axes(sweep.labels, first)) fail("setups: wrong value");
  }
  for (const Place& place : results.places) {
    if (place.load < 0 || place.duration > longest_time || !is_inside(place.path()) ||
        !has_same_axes(place.labels, first))
      fail("points: wrong value");
  }
}

/// Formats 1 and 2 had one setup, and did not note that a sweep had been killed.
void upgrade(const fs::path& folder, FieldReader& file, ExperimentResults& results) {
  if (file.object["format_version"].integer() >= experiment_format) return;
  list_band(file, results.sweep_of({}).band);
  for (const fs::path& point : fs::directory_iterator(folder)) {
    if (is_present(point / run_file::info) && !is_present(point / run_file::end))
      results.info.interrupted = true;
  }
}

/// The number in a name such as "trial_0002".
std::optional<uint32_t> number_after(std::string_view prefix, const std::string& name) {
  const double number =
      name.starts_with(prefix) ? to_number(name.substr(prefix.size())).value_or(0) : 0;
  if (number < 1 || number > limits::rows) return std::nullopt;
  return static_cast<uint32_t>(number);
}

/// Adds the runs below `place`, in the folders that `--repeats` and AIPerf make.
void find_series_runs(const fs::path& folder, const Place& place, std::vector<Place>& found) {
  if (is_present(folder / place.run_folder / run_file::records)) {
    if (!place.run_folder.empty()) found.push_back(place);
    return;
  }
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator(folder / place.run_folder, ignored)) {
    const std::string name = entry.filename();
    Place inner = place;
    inner.run_folder = fs::path(place.run_folder) / name;
    if (const auto users = number_after("concurrency_", name); users && place.folder.empty()) {
      inner.folder = name;
      inner.load = *users;
    }
    for (const char* prefix : {"run-", "run_", "trial_"}) {
      if (place.run == 0) inner.run = number_after(prefix, name).value_or(inner.run);
    }
    if (!inner.is_same_run(place) || (name == "profile_runs" && !contains(place.run_folder, name)))
      find_series_runs(folder, inner, found);
  }
}

/// AIPerf and release 0.1.0 list the runs of a series in no file.
std::optional<ExperimentResults> series_by_its_folders(const fs::path& folder) {
  ExperimentResults results{{.kind = ExperimentKind::repeats, .is_series = true}};
  find_series_runs(folder, {}, results.places);
  std::ranges::sort(results.places, {},
                    [](const Place& place) { return std::pair(place.run, place.load); });
  if (results.places.empty()) return std::nullopt;
  if (!results.places.front().folder.empty()) {
    results.info.kind = ExperimentKind::sweep;
    results.info.axis = LoadAxis::concurrency;
  }
  results.sweep_of({});
  return results;
}

}  // namespace

Sweep& ExperimentResults::sweep_of(const Setup& labels) {
  const auto found = std::ranges::find(sweeps, labels, &Sweep::labels);
  return found != sweeps.end() ? *found : sweeps.emplace_back(Sweep{info.axis, labels});
}

void ExperimentResults::add(const Place& place, const Result& result) {
  const Load& load = result.run.info.load;
  if (info.trace.empty()) info.trace = load.trace.name;
  if (info.axis == LoadAxis::concurrency && load.pacing.lanes) info.axis = LoadAxis::lanes;
  Sweep& sweep = sweep_of(place.labels);
  sweep.axis = info.axis;
  sweep.search = info.search;
  sweep.add(place, result);
}

const SweepPoint* ExperimentResults::find_run(const Place& place) const {
  const auto sweep = std::ranges::find(sweeps, place.labels, &Sweep::labels);
  if (sweep == sweeps.end()) return nullptr;
  const auto run = std::ranges::find_if(
      sweep->runs, [&](const SweepPoint& one) { return one.place.is_same_run(place); });
  return run != sweep->runs.end() ? &*run : nullptr;
}

void write_experiment(const fs::path& folder, const ExperimentResults& results) {
  replace_file(folder / (results.info.is_series ? run_file::series : run_file::sweep),
               json_document([&](JsonWriter& json) {
                 json.field("format_version", experiment_format);
                 FieldWriter writer{json};
                 list_experiment(writer, results);
               }));
}

std::optional<ExperimentResults> read_experiment(const fs::path& folder) {
  if (is_present(folder / run_file::records)) return std::nullopt;
  ExperimentResults results{{.is_series = !is_present(folder / run_file::sweep)}};
  const fs::path file = folder / (results.info.is_series ? run_file::series : run_file::sweep);
  if (!is_present(file)) return series_by_its_folders(folder);
  read_fields(file, experiment_format, [&](FieldReader& reader) {
    list_experiment(reader, results);
    upgrade(folder, reader, results);
    check_experiment(results);
  });
  for (Sweep& sweep : results.sweeps) sweep.axis = results.info.axis;
  return results;
}

void load_runs(const fs::path& folder, ExperimentResults& results, std::optional<uint32_t> gpus) {
  for (const Place& place : results.places) {
    const fs::path run = folder / place.path();
    const bool is_foreign =
        !is_present(run / run_file::info) && is_present(run / run_file::records);
    if (is_foreign || is_present(run / run_file::end))
      results.add(place, load_results({run}, {}, gpus).front());
  }
}

std::array<std::vector<fs::path>, 2> sides_in(const fs::path& folder,
                                              const ExperimentResults& results) {
  std::set<std::string> points;
  for (const Place& place : results.places) points.insert(place.folder);
  if (results.sweeps.size() != 2 || points.size() > 2) {
    fail(
        "{0} is no sweep of two setups at one load; compare two of its points, {0}/point-..., or "
        "make one with `replay sweep --vary url=A,B --repeats N`",
        folder.string());
  }
  if (results.info.interrupted || points.size() < 2)
    fail("{} is unfinished; repeat its command to resume it", folder.string());
  std::vector<Place> places = results.places;
  std::ranges::stable_sort(places, {}, &Place::run);
  std::array<std::vector<fs::path>, 2> sides;
  for (const Place& place : places)
    sides.at(place.labels == results.sweeps.front().labels ? 0 : 1)
        .push_back(folder / place.path());
  return sides;
}

std::vector<fs::path> repeats_in(const fs::path& folder) {
  std::vector<fs::path> runs;
  const auto series = series_by_its_folders(folder);
  if (!series || series->info.kind != ExperimentKind::repeats) return runs;
  for (const Place& place : series->places) runs.push_back(folder / place.path());
  return runs;
}

std::vector<fs::path> measured_runs_in(const fs::path& folder) {
  auto results = is_folder(folder) ? read_experiment(folder) : std::nullopt;
  if (!results) return {folder};
  load_runs(folder, *results);
  std::vector<fs::path> runs;
  for (const Place& place : results->places) {
    const SweepPoint* run = results->find_run(place);
    // Turns that came late were still served as they came.
    if (run != nullptr && (run->measures_load() || run->finding == PointFinding::not_delivered)) {
      runs.push_back(folder / place.path());
    } else {
      log::notice(fmt::format("{} is left out: {}", (folder / place.path()).string(),
                              run != nullptr ? run->reason : "it did not reach its end"));
    }
  }
  if (runs.empty())
    fail("{} has no run that measured the server; name the runs in it to use them all the same",
         folder.string());
  return runs;
}

void set_aside_series(const fs::path& folder) {
  std::vector<fs::path> earlier{folder / run_file::series, folder / "aggregate",
                                folder / "sweep_aggregate"};
  std::vector<Place> runs;
  find_series_runs(folder, {}, runs);
  for (const Place& run : runs) earlier.push_back(folder / *run.path().begin());
  std::erase_if(earlier, [](const fs::path& path) { return !is_present(path); });
  set_aside(folder, earlier);
}

bool holds_plan_without_runs(const fs::path& folder) {
  const fs::path data = folder / run_file::data;
  return !is_present(folder / run_file::sweep) && is_present(data) &&
         contains(File::open(data).read(), R"("fewest_workers")");
}

}  // namespace replay
