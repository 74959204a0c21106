#include "report/announce.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/terminal.hpp"
#include "report/mix.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

std::string describe_metrics(const MetricsInfo& metrics) {
  std::vector<std::string> parts;
  parts.reserve(metrics.sources.size());
  for (const auto& [url, role] : metrics.sources) {
    parts.push_back(role == Role::none ? url : fmt::format("{} ({})", url, name_of(role)));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string describe_server(const RunInfo& info) {
  std::vector<std::string> parts{info.load.body.model.empty()
                                     ? "a model for each kind"
                                     : "model " + in_quotes(info.load.body.model)};
  if (const EngineInfo& engine = info.server.engine; !engine.version.empty())
    parts.push_back(describe_engine(info, engine));
  if (const auto limit = info.server.context_limit) {
    parts.push_back(fmt::format("context limit {}", format_count(*limit)));
  }
  if (const auto added = info.server.template_tokens) {
    parts.push_back(fmt::format("template {:+} tokens", *added));
  }
  if (const auto usage = info.server.reports_usage) {
    parts.emplace_back(*usage ? "usage reported"
                              : "no usage reported, so counts will be estimates");
  }
  return join(parts, ", ");
}

}  // namespace

void announce(const PreparedRun& run, const RunSpec& spec, const fs::path& folder) {
  const RunInfo& info = run.info;
  Table facts{{"sha256", describe_pin(info.load.trace)},
              {"rows", describe_load(info.plan.selected, info.load.pacing)},
              {"block size", describe_block_size(run.loaded)},
              {"requests", describe_pacing(info)}};
  if (run.loaded.is_synthetic) facts.erase(facts.begin());  // There is no file to pin.
  std::string title = fmt::format("Simulating {}", info.load.trace.name);
  if (!info.simulation) {
    title = fmt::format("Replaying {} against {}{}", info.load.trace.name,
                        info.source == Source::stub ? "the stub at " : "",
                        join(info.server.urls, ", "));
    facts.insert(facts.end(), {{"server", describe_server(info)},
                               {"metrics", describe_metrics(info.server.metrics)},
                               {"seed", describe_seed(info)}});
  }
  for (const KindTreatment& treatment : info.kinds)
    facts.push_back({"for " + treatment.kind, describe_treatment(treatment)});
  facts.push_back({"folder", folder.string()});
  log::info(fmt::format("{}\n{}", title, format_table(facts, 2)));
  if (spec.start_at)
    log::info(
        fmt::format("The first row is due in {}", format_duration(*spec.start_at - unix_now())));
  for (const std::string& notice : run.loaded.findings.notices) log::notice(notice);
  const bool has_fresh_markers =
      spec.fresh_markers && info.load.pacing.lanes && info.load.pacing.prefixes != Prefixes::shared;
  if (spec.seed && !has_fresh_markers && !info.simulation)
    log::notice("--seed is pinned: a server that has seen it before may have these prompts cached");
  for (const std::string& warning : info.warnings) log::warning(warning);
}

}  // namespace replay
