#include "calibrate/measurement.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "results/figures.hpp"
#include "results/server/server.hpp"
#include "results/server/tested.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {
namespace {

using serving::Overrides;

/// Throws an Error for a run that the model is not of. `name` is the run's.
void refuse_unmodelled(const RunData& run, std::string_view name, const Overrides& known) {
  const ScrapedServers scraped(run.scrapes);
  if (run.is_disaggregated() && !known.contains("prefill_workers")) {
    fail(
        "{} is a run of prefill/decode disaggregation ({}), and its scrapes do not show the "
        "workers of both pools; give --prefill-workers and --decode-workers",
        name,
        scraped.is_disaggregated() ? "its metrics are of prefill or decode workers"
                                   : "the server called a new prompt cached, as a decode "
                                     "worker does");
  }
  if (run.info.simulation && run.is_disaggregated() &&
      std::ranges::any_of(run.info.kinds, &KindTreatment::has_own_servers))
    fail("{} has workers for one kind beside its two pools; calibrate on a run without them", name);
  if (run.info.plan.shard.count > 1) {
    fail("{} has only one shard's share of the load; join the shards with `replay merge` first",
         name);
  }
  const EngineMetrics* engine = scraped.engine();
  if (known.contains("engine") || engine == nullptr || engine->is_frontend) return;
  fail(
      "{} is a run of {}, and only the schedulers of vLLM and SGLang are simulated; to try one of "
      "those in its place, give --engine",
      name, engine->name);
}

std::optional<LoadedTrace> trace_for(const RunData& run, const fs::path& folder,
                                     const CalibrateOptions& options) {
  if (!options.trace || (options.trace_is_a_guess && records_hold_prefixes(run)))
    return std::nullopt;
  LoadedTrace loaded = load_trace(*options.trace);
  loaded.require_sound();
  if (records_hold_prefixes(run)) {
    log::notice("the run's records say which prefixes they share, so --trace is not needed");
    return std::nullopt;
  }
  if (is_run_of(run, loaded.trace)) return loaded;
  if (options.trace_is_a_guess) return std::nullopt;
  fail(
      "--trace: the prompts of {} do not have the lengths of the rows of {}; give the trace that "
      "the run sent from its first row, or leave --trace out",
      folder.string(), loaded.identity.file);
}

void require_pool(const Overrides& known, const fs::path& folder) {
  std::vector<std::string> missing;
  if (!known.contains("kv_tokens")) {
    missing.emplace_back(
        "--kv-tokens (\"GPU KV cache size\" in vLLM's log, max_total_num_tokens in SGLang's)");
  }
  if (!known.contains("page_size"))
    missing.emplace_back("--page-size (vLLM's block_size, SGLang's page_size)");
  if (missing.empty()) return;
  fail(
      "{}: its scrapes do not show one KV pool for all workers, and a guess would spoil every "
      "figure; give {}",
      folder.string(), join(missing, " and "));
}

void require_room(const Measurement& measurement) {
  const serving::Deployment& deployment = measurement.deployment;
  uint64_t longest = 0;
  for (const PastRequest& request : measurement.run.requests)
    longest = std::max(longest, uint64_t{request.prompt_tokens} + request.output_tokens);
  if (longest <= deployment.longest_request()) return;
  fail(
      "{}: {} has a request of {} tokens, which a pool of {} cannot have held; give the "
      "run's own pool, in tokens and not in blocks",
      deployment.pool_flag(), measurement.name, format_count(longest),
      format_count(std::min(deployment.kv_tokens, deployment.prefill_pool_tokens())));
}

std::vector<std::string> notes_on(const RunData& run, const PastRun& recording,
                                  const Overrides& known, const serving::Deployment& deployment) {
  std::vector<std::string> notes;
  if (run.info.source == Source::stub || run.info.source == Source::simulation) {
    notes.push_back(fmt::format("the run was {}, so no real server was measured",
                                run.info.simulation ? "a simulation" : "against the stub"));
  }
  if (const size_t failed = run.records.size() - recording.requests.size(); failed > 0) {
    notes.push_back(fmt::format("{} of the run failed, and any load from them is left out",
                                count_of(failed, "request")));
  }
  if (!run.end && run.unjudged.completion.empty())
    notes.emplace_back("the run did not finish, so the requests then in flight are left out");
  for (const auto& [key, shown] : shown_settings(run)) {
    serving::Deployment as_shown = deployment;
    const serving::ModelFields fields = fields_of(as_shown);
    std::ranges::find(fields, key, &serving::ModelField::key)->set(shown);
    if (as_shown == deployment || run.info.simulation || !known.contains(key)) continue;
    notes.push_back(fmt::format("the run shows a {} of {}, and was calibrated with {}", key, shown,
                                known.find(key)->second));
  }
  if (const auto policy = run.info.server.engine.settings.find("schedule_policy");
      policy != run.info.server.engine.settings.end() && !known.contains("queue_order"))
    notes.push_back(
        fmt::format("the run's schedule_policy {} is not modelled, and is taken to be fcfs",
                    in_quotes(policy->second)));
  if (!recording.knows_prefixes && !recording.knows_hits) {
    notes.emplace_back(
        "the run's records show neither prefixes nor hits, so all its prompts are taken to be new; "
        "if they were not, prefill seems too fast, so calibrate with its trace");
  }
  return notes;
}

/// Adds the settings that `known` lacks. The three numbers of workers come from one side only.
void add_settings(Overrides& known, Overrides more) {
  const bool has_pools = known.contains("prefill_workers") || known.contains("decode_workers");
  if (has_pools) more.erase("workers");
  if (!has_pools && known.contains("workers"))
    std::erase_if(more, [](const auto& setting) { return setting.first.ends_with("_workers"); });
  known.merge(more);
}

void settle_deployment(Measurement& measurement) {
  serving::Deployment& deployment = measurement.deployment;
  apply_overrides(measurement.known, deployment);
  deployment.settle_page_size();
  check_deployment(deployment);
  if (!measurement.known.contains("engine"))
    measurement.notes.emplace_back("the run's --engine was not given, and is taken to be vllm");
  if (deployment.largest_pool() > 1 && !measurement.known.contains("router")) {
    measurement.notes.emplace_back(
        "the run's --router was not given, and is taken to be round-robin");
  }
}

/// The mean gap between chunks, over the mean time for a token. Nothing unless that is clearly over
/// one.
std::optional<double> tokens_a_chunk(const RunData& run) {
  DecodeInterval all;
  for (const auto& [place, interval] : run.decode_intervals) {
    all.gaps += interval.gaps;
    all.sum += interval.sum;
  }
  double tokens = 0;
  double ms = 0;
  for (const Record* record : run.records) {
    const auto itl = record->metrics[Metric::itl];
    const double later = record->metrics[Metric::output_tokens].value_or(1) - 1;
    tokens += itl ? later : 0;
    ms += itl.value_or(0) * later;
  }
  const double share = all.gaps > 0 && ms > 0 ? all.mean_gap_ms() * tokens / ms : 1;
  return share >= 1.2 && share <= 16 ? std::optional(share) : std::nullopt;
}

std::vector<Measurement> measurements_of_curve(const fs::path& file,
                                               const CalibrateOptions& options) {
  std::vector<Measurement> all;
  for (const CurveRow& row : read_curve(file)) {
    Measurement& one = all.emplace_back(Measurement{
        .name = row.describe(), .run = past_run_of(row, 0), .known = row.settings, .row = row});
    for (const auto& [key, value] : row.settings) {
      if (!options.overrides.contains(key)) continue;
      fail("{}:{}: {}: {} gives it too; leave out the flag or the column", file.string(), row.line,
           key, serving::ModelField{key}.flag());
    }
    add_settings(one.known, options.overrides);
    if (!one.known.contains("kv_tokens")) {
      fail(
          "{}: a curve does not show the KV pool, and a guess would spoil every plan; give "
          "--kv-tokens, the pool of one worker",
          file.string());
    }
    try {
      settle_deployment(one);
      require_room(one);
    } catch (const Error& error) {
      fail("{}:{}: {}", file.string(), row.line, error.what());
    }
  }
  return all;
}

}  // namespace

Measurement measurement_of(const RunData& run, const fs::path& folder,
                           const CalibrateOptions& options) {
  Measurement measurement{.name = printable(folder.string(), 300),
                          .known = options.overrides,
                          .model = run.info.load.body.model};
  Overrides& known = measurement.known;
  const ServerActivity server = server_figures(run).whole;
  add_settings(known, shown_settings(run));
  if (const auto length = server.acceptance_length; length >= 1.0 && length <= 32.0)
    known.emplace("accept_length", fmt::format("{:.3g}", *length));
  refuse_unmodelled(run, measurement.name, known);
  require_pool(known, folder);
  settle_deployment(measurement);
  serving::Deployment& deployment = measurement.deployment;
  if (const auto gpus = run.info.gpus;
      gpus && deployment.gpus_per_worker == 0 && *gpus % deployment.workers == 0)
    deployment.gpus_per_worker = std::min(*gpus / deployment.workers, limits::gpus_per_worker);

  const auto trace = trace_for(run, folder, options);
  PastRun& past = measurement.run = past_run_of(
      run, trace ? &trace->trace : nullptr,
      known.contains("template_tokens") ? std::optional(deployment.template_tokens) : std::nullopt);
  if (past.requests.empty())
    fail("{} has no request that the server worked on; give a run that succeeded",
         measurement.name);
  require_room(measurement);
  past.knows_workers = deployment.workers > 1 && !deployment.is_disaggregated() &&
                       (run.info.simulation || run.info.server.urls.size() == deployment.workers);
  deployment.template_tokens = past.template_tokens;

  const auto reported = reported_hit_rate(run, run.records);
  if (past.knows_prefixes) measurement.hit_rate = reported ? reported : server.hits.overall;
  measurement.preemptions = server.preemptions;
  // An engine whose metrics we know would have shown its speculation in them.
  const EngineMetrics* engine = ScrapedServers(run.scrapes).engine();
  if (engine != &vllm_engine() && engine != &sglang_engine())
    measurement.tokens_a_chunk = tokens_a_chunk(run);
  const std::vector<std::string> notes = notes_on(run, past, known, deployment);
  measurement.notes.insert(measurement.notes.begin(), notes.begin(), notes.end());
  return measurement;
}

std::vector<Measurement> read_measurements(const CalibrateOptions& options) {
  favour_speed_over_memory();
  std::vector<Measurement> all;
  for (const fs::path& source : options.sources) {
    if (is_folder(source) || !is_present(source)) {
      all.push_back(measurement_of(load_run(source), source, options));
    } else {
      std::ranges::move(measurements_of_curve(source, options), std::back_inserter(all));
    }
    if (std::max(all.size(), options.sources.size()) > limits::measurements)
      fail("a calibration takes up to {} runs and rows of curves; give fewer",
           limits::measurements);
  }
  const Measurement& first = all.front();
  for (const Measurement& other : all) {
    const bool same_engine = other.deployment.engine == first.deployment.engine;
    if (same_engine && (other.model == first.model || other.model.empty() || first.model.empty()))
      continue;
    fail(
        "{} and {} are of different {}, and one step time cannot be that of both; calibrate on "
        "each by itself",
        first.name, other.name, same_engine ? "models" : "engines");
  }
  return all;
}

}  // namespace replay
