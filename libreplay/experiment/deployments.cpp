#include "experiment/deployments.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "experiment/cheapest.hpp"

namespace replay {
namespace {

/// The values that an axis or a flag gives to this key of a model file.
std::vector<std::string> values_of(const SweepOptions& options, const std::string& key) {
  const std::string flag = serving::ModelField{key}.flag();
  const SettingAxis* axis = options.axis_of(flag);
  const auto given = options.base.deployment.find(key);
  if (given == options.base.deployment.end())
    return axis != nullptr ? axis->values : std::vector<std::string>();
  if (axis != nullptr)
    fail("{} is varied, so another value of it would have no effect; give it once", flag);
  return {given->second};
}

uint32_t parse_workers(std::string_view flag, const std::string& text, uint32_t least) {
  try {
    return static_cast<uint32_t>(parse_count(text, least, limits::workers));
  } catch (const Error& error) {
    fail("{}: {}", flag, error.what());
  }
}

void replace_worker_axes(SweepOptions& options, std::vector<std::string> layouts) {
  for (const std::string_view key : Layout::keys) {
    forget_deployment_flag(options.base, key);
    std::erase_if(options.axes, [&](const SettingAxis& axis) {
      return axis.flag == serving::ModelField{key}.flag();
    });
  }
  options.axes.push_back({"--workers", std::move(layouts)});
}

/// Those of --workers, and then each combination of the two pools. No prefill worker means no
/// pools.
std::vector<std::string> listed_layouts(const SweepOptions& options) {
  std::vector<std::string> layouts = values_of(options, "workers");
  for (const std::string& prefill : values_of(options, "prefill_workers")) {
    for (const std::string& decode : values_of(options, "decode_workers")) {
      if (layouts.size() >= limits::points)
        fail("the lists give over {} combinations; shorten them", format_count(limits::points));
      const uint32_t count = parse_workers("--prefill-workers", prefill, 0);
      layouts.push_back(Layout{count + parse_workers("--decode-workers", decode, 1), count}.text());
    }
  }
  return layouts;
}

/// The listed layouts, with each split of the listed numbers of workers unless the user has listed
/// splits, and each number up to the largest split unless the user has listed numbers.
std::vector<std::string> with_alternatives(const std::vector<std::string>& listed) {
  std::vector<Layout> layouts;
  for (const std::string& text : listed) {
    RunSpec trial;
    SettingAxis{"--workers"}.apply(trial, text);
    layouts.push_back(parse_layout(text));
  }
  const auto whole = static_cast<size_t>(std::ranges::count(layouts, 0U, &Layout::prefill));
  if (layouts.empty() || (whole > 0 && whole < layouts.size())) return listed;
  std::vector<std::string> all = listed;
  for (uint32_t size = 1; whole == 0 && size <= std::ranges::max(layouts).workers; ++size)
    all.push_back(Layout{size}.text());
  for (const Layout layout : layouts) {
    // Finer steps than these would only lengthen the list.
    const uint32_t step = 1 + (layout.workers / 32);
    for (uint32_t prefill = 1; whole > 0 && prefill < layout.workers; prefill += step)
      all.push_back(Layout{layout.workers, prefill}.text());
  }
  return all;
}

}  // namespace

void join_worker_axes(SweepOptions& options) {
  const bool has_both_pools = !values_of(options, "prefill_workers").empty() &&
                              !values_of(options, "decode_workers").empty();
  if (!has_both_pools) return;
  std::vector<std::string> layouts = listed_layouts(options);
  const auto is_of_workers = [](const SettingAxis& axis) { return axis.flag.ends_with("workers"); };
  if (std::ranges::any_of(options.axes, is_of_workers)) replace_worker_axes(options, layouts);
}

bool open_axes_for_cheapest(SweepOptions& options) {
  const RunSpec& base = options.base;
  const bool counts_gpus = options.gpu_price || !values_of(options, "gpus_per_worker").empty();
  const bool is_simulated = base.backend != Backend::stub && base.urls.empty();
  if (options.gpu_price && !is_simulated)
    fail("--gpu-price ranks simulated deployments; give --like a model, or leave it out");
  if (!counts_gpus || !is_simulated || base.rules.slos.empty() || options.find_max ||
      options.without_each_kind)
    return false;
  if (base.gpus) fail("--gpus cannot hold for each number of workers; give --gpus-per-worker");
  if (values_of(options, "prefill_workers").empty() != values_of(options, "decode_workers").empty())
    fail("give both --prefill-workers and --decode-workers, or neither to search over all ratios");
  replace_worker_axes(options, with_alternatives(listed_layouts(options)));
  // The likely best comes first, as its result bounds the search in the others.
  if (values_of(options, "router").empty())
    options.axes.push_back({"--router", {"kv", "cache-aware", "least-loaded", "round-robin"}});
  return true;
}

std::function<void(const MeasurePoint&)> cheapest_search(const SweepOptions& options,
                                                         const std::vector<Setup>& setups,
                                                         const std::shared_ptr<PointMaker>& maker) {
  std::vector<Layout> layouts;
  for (const std::string& text : options.axis_of("--workers")->values)
    layouts.push_back(parse_layout(text));
  std::vector<std::vector<SetupFamily>> by_load(maker->listed_loads().size());
  for (const Setup& setup : setups) {
    for (size_t load = 0; load < by_load.size(); ++load) {
      const auto place_of = [options, maker, setup, load](Layout layout) {
        Setup labels = setup;
        std::ranges::find(labels, "workers", &Label::setting)->value = layout.text();
        return maker->places_of(without_idle_values(options, labels)).at(load);
      };
      const RunSpec spec =
          maker->spec_at(place_of(layouts.empty() ? Layout() : layouts.front())).value();
      uint32_t of_kinds = 0;
      for (const KindSpec& kind : spec.kinds) of_kinds += kind.workers;
      by_load[load].push_back(
          {place_of, [of_kinds, each = spec.model.value().deployment.gpus_per_worker](
                         Layout layout) { return (layout.workers + of_kinds) * each; }});
    }
  }
  return [by_load, layouts](const MeasurePoint& measure) {
    for (const std::vector<SetupFamily>& families : by_load)
      search_cheapest(families, layouts, measure);
  };
}

Setup without_idle_values(const SweepOptions& options, Setup labels) {
  const auto workers = std::ranges::find(labels, "workers", &Label::setting);
  const bool has_kind_pools =
      std::ranges::any_of(options.base.kinds,
                          [](const KindSpec& kind) { return kind.workers > 0; }) ||
      std::ranges::any_of(
          options.axes, [](const SettingAxis& axis) { return axis.subject.ends_with(":workers"); });
  if (workers == labels.end()) return labels;
  const Layout layout = parse_layout(workers->value);
  for (size_t i = 0; i < labels.size(); ++i) {
    const SettingAxis& axis = options.axes[i];
    const bool has_choice = layout.workers > (layout.prefill > 0 ? 2 : 1) || has_kind_pools;
    if ((axis.flag == "--router" && !has_choice) ||
        (serving::is_pool_flag(axis.flag) && layout.prefill == 0))
      labels[i].value = axis.label_of(0);
  }
  return labels;
}

}  // namespace replay
