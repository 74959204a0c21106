#include "experiment/compare/differences.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
#include "results/figures.hpp"
#include "results/server/tested.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

/// With the concurrency of all its shards together.
RunInfo as_one_run(RunInfo info) {
  if (auto& concurrency = info.load.pacing.concurrency)
    concurrency = static_cast<uint32_t>(std::min<uint64_t>(info.total_concurrency(), UINT32_MAX));
  return info;
}

/// Prompts follow from the seed, unless the rows bring their own text. Those have no ideal hits.
bool could_share_cache(const RunData& a, const RunData& b) {
  const RunInfo& first = a.info;
  const RunInfo& second = b.info;
  if (first.simulation || second.simulation) return false;
  if (first.server.urls.empty() || first.id == second.id ||
      first.load.trace.sha256 != second.load.trace.sha256 ||
      first.server.urls != second.server.urls)
    return false;
  const auto has_own_text = [](const Record* record) {
    return !record->metrics[Metric::ideal_cached];
  };
  const bool is_marked = first.load.marks_own_text || second.load.marks_own_text;
  if (first.seed != second.seed && (is_marked || std::ranges::none_of(a.records, has_own_text)))
    return false;
  const auto in_a = reported_hit_rate(a, a.records);
  const auto in_b = reported_hit_rate(b, b.records);
  if (!in_a || !in_b) return true;
  const double rise = first.start < second.start ? *in_b - *in_a : *in_a - *in_b;
  return rise > 0.02;
}

void repeat_verdict(std::string_view run, const Verdict& verdict,
                    std::vector<std::string>& warnings) {
  for (const Check& check : verdict.checks) {
    if (check.passed) continue;
    warnings.push_back(fmt::format("{} failed the check {}: {}", run, check.name(), check.detail));
  }
  for (const std::string& warning : verdict.warnings)
    warnings.push_back(fmt::format("{}: {}", run, warning));
}

/// As far as both show it.
bool have_same_deployment(const RunData& a, const RunData& b) {
  const serving::Overrides in_b = shown_settings(b);
  return std::ranges::all_of(shown_settings(a), [&](const auto& setting) {
    const auto other = in_b.find(setting.first);
    // Of a real run, these two are only inferred.
    return setting.first == "router" || setting.first == "admission" || other == in_b.end() ||
           other->second == setting.second;
  });
}

}  // namespace

std::vector<Difference> differences_in_load(const RunInfo& a, const RunInfo& b) {
  RunInfo first = as_one_run(a);
  const RunInfo second = as_one_run(b);
  if (a.simulation || b.simulation) {  // A simulation has no request bodies and no warm-up.
    first.load.body = second.load.body;
    first.load.corpus_sha256 = second.load.corpus_sha256;
    first.load.warmup = second.load.warmup;
  }
  if (!a.has_times() || !b.has_times()) {
    first.load.pacing.timeout = second.load.pacing.timeout;
    first.load.pacing.grace_period = second.load.pacing.grace_period;
  }
  return load_differences(first, second);
}

std::vector<std::string> differences_between(const Result& a, const Result& b) {
  std::vector<std::string> warnings;
  const auto tell = [&](std::string_view what, const std::string& first,
                        const std::string& second) {
    warnings.push_back(fmt::format("{} differs: {} in A, {} in B", what, first, second));
  };
  const auto warn = [&](std::string_view what, const std::string& first,
                        const std::string& second) {
    if (first != second) tell(what, first, second);
  };
  if (!a.run.info.simulation && !b.run.info.simulation)
    warn("the client that measured", client_of(a.run), client_of(b.run));
  if (!a.run.is_replay() || !b.run.is_replay()) {
    const auto streaming = [](const Result& result) {
      return result.run.info.load.body.stream ? "on" : "off";
    };
    warn("streaming", streaming(a), streaming(b));
    warnings.emplace_back(
        a.run.is_recording() || b.run.is_recording()
            ? "a recording's load was its users' own; check that the other run replays its trace"
            : "another tool's folder does not say its trace's sha256, speed or limits; check that "
              "they "
              "are the same");
  } else {
    for (const auto& [what, first, second] : differences_in_load(a.run.info, b.run.info))
      tell(what, first, second);
    warn("--for", describe_treatments(a.run.info.kinds), describe_treatments(b.run.info.kinds));
    const auto server = [](const Result& result) {
      return result.run.info.source == Source::stub ? "the stub" : "a real one";
    };
    if (!a.run.info.simulation && !b.run.info.simulation) warn("the server", server(a), server(b));
  }
  if (a.run.info.rules.slos != b.run.info.rules.slos)
    warnings.emplace_back("the runs have different objectives, so their goodput is not compared");
  for (std::string& warning : warnings_of_simulations(a.run, b.run))
    warnings.push_back(std::move(warning));
  if (could_share_cache(a.run, b.run)) {
    warnings.push_back(
        fmt::format("both runs sent the same text to the same server, so the cache was warm for {} "
                    "unless it was flushed between them",
                    a.run.info.start > b.run.info.start ? "A" : "B"));
  }
  repeat_verdict("A", a.summary.verdict, warnings);
  repeat_verdict("B", b.summary.verdict, warnings);
  return warnings;
}

bool play_same_rows(const RunData& a, const RunData& b) {
  const auto kinds_of = [](const RunData& run) {
    std::set<std::string> kinds;
    for (const KindRows& rows : run.info.plan.selected.kinds) kinds.insert(rows.kind);
    return kinds;
  };
  const auto is_timed = [](const RunData& run) {
    return run.info.load.pacing.timing == Timing::timestamps && run.is_replay();
  };
  // Another tool's folder does not list its kinds.
  if (!kinds_of(a).empty() && !kinds_of(b).empty() && kinds_of(a) != kinds_of(b)) return false;
  return !is_timed(a) || !is_timed(b) || a.info.plan.selected.rows == b.info.plan.selected.rows;
}

std::optional<std::string_view> difference_in_weight(const RunData& a, const RunData& b) {
  if (!a.is_replay() || !b.is_replay()) return std::nullopt;
  const Pacing& first = a.info.load.pacing;
  const Pacing& second = b.info.load.pacing;
  if (a.info.load.trace.sha256 != b.info.load.trace.sha256) return "the trace";
  if (!same_shaping(a.info, b.info) || !play_same_rows(a, b)) return "the choice of rows";
  if (first.timing != second.timing) return "the timing";
  if (first.speed != second.speed) return "the speed";
  if (first.rate != second.rate || first.arrivals != second.arrivals) return "the rate";
  if (first.is_closed_loop() && a.info.total_concurrency() != b.info.total_concurrency())
    return "the number of users";
  return std::nullopt;
}

bool was_abandoned(const Result& result) {
  const auto& end = result.run.end;
  return result.summary.verdict.partial && (!end || end->reason != RunEnd::Reason::stopped_early);
}

bool is_model_of_other(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return false;
  const RunData& measured = a.info.simulation ? b : a;
  return measured.info.source != Source::stub && have_same_deployment(a, b) &&
         (!measured.is_replay() || differences_in_load(a.info, b.info).empty());
}

std::vector<std::string> warnings_of_simulations(const RunData& a, const RunData& b) {
  if (a.info.simulation.has_value() == b.info.simulation.has_value()) return {};
  std::vector<std::string> warnings;
  const RunData& measured = a.info.simulation ? b : a;
  const char* name = a.info.simulation ? "B" : "A";
  if (measured.info.source == Source::stub) {
    warnings.push_back(
        fmt::format("{} ran against the stub, so neither run measured a real server", name));
  } else if (!is_model_of_other(a, b)) {
    warnings.emplace_back(
        "each change includes the model's own error; for the effect of the settings alone, compare "
        "two simulations");
  } else if (!shown_settings(measured).contains("kv_tokens")) {
    warnings.push_back(fmt::format(
        "{} does not show its deployment; check that it is the one that was simulated", name));
  }
  return warnings;
}

std::optional<double> model_error(const Change& change, bool a_is_simulated) {
  if (!change.a || !change.b) return std::nullopt;
  const double measured = a_is_simulated ? *change.b : *change.a;
  const double excess = (a_is_simulated ? *change.a : *change.b) - measured;
  return change.measure.is_share() ? excess : ratio(excess, measured);
}

}  // namespace replay
