#include "calibrate/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/log.hpp"
#include "calibrate/fit.hpp"
#include "results/figures.hpp"
#include "results/server/server.hpp"
#include "results/server/tested.hpp"
#include "scrape/scraped_servers.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

/// Throws an Error for a deployment that the model is not of. `name` is the run's.
void refuse_unmodelled(const RunData& run, std::string_view name, bool engine_was_given) {
  const ScrapedServers scraped(run.scrapes);
  if (scraped.is_disaggregated() || run.info.server.claims_fresh_hits) {
    fail(
        "{} is a run of prefill/decode disaggregation ({}), which is not simulated; calibrate on a "
        "run against workers that do both",
        name,
        scraped.is_disaggregated() ? "its metrics are of prefill or decode workers"
                                   : "the server called a new prompt cached, as a decode "
                                     "worker does");
  }
  const EngineMetrics* engine = scraped.engine();
  if (engine_was_given || run.info.simulation || engine == nullptr || engine->is_frontend ||
      engine == &vllm_engine() || engine == &sglang_engine())
    return;
  fail(
      "{} is a run of {}, and only the schedulers of vLLM and SGLang are simulated; to try one of "
      "those in its place, give --engine",
      name, engine->name);
}

using serving::Overrides;

// Of output. The search takes some hundred playbacks, and the last fit some tens.
constexpr uint64_t tokens_to_search_on = 250'000;
constexpr uint64_t tokens_to_fit_on = 4'000'000;

constexpr size_t fewest_requests = 10;
constexpr double worst_ttft_error = 0.25;
constexpr double worst_itl_error = 0.2;

std::optional<LoadedTrace> trace_for(const RunData& run, const CalibrateOptions& options) {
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
      options.folder.string(), loaded.identity.file);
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

void require_room(const PastRun& run, const serving::Deployment& deployment,
                  const fs::path& folder) {
  uint64_t longest = 0;
  for (const PastRequest& request : run.requests)
    longest = std::max(longest, uint64_t{request.prompt_tokens} + request.output_tokens);
  if (longest <= deployment.longest_request()) return;
  fail(
      "--kv-tokens: {} has a request of {} tokens, which a pool of {} cannot have held; give the "
      "run's own pool, in tokens and not in blocks",
      folder.string(), format_count(longest), format_count(deployment.kv_tokens));
}

/// Values to try for a setting that no scrape shows.
std::vector<std::string> candidates_for(std::string_view key, const PastRun& run,
                                        const serving::Deployment& deployment) {
  if (key == "admission") return {"chunk"};
  if (key == "async_scheduling") return {"true"};
  if (key == "queue_order") return {"priority"};
  if (key == "max_loras") return {"2", "4", "8", "64"};
  const bool is_budget = key == "batch_tokens";
  uint64_t most = 0;  // A higher value is as good as none.
  for (const PastRequest& request : run.requests) {
    most = std::max(most, is_budget ? request.tokens_in_flight + request.prompt_tokens
                                    : (request.in_flight / deployment.workers) + 1);
  }
  std::vector<std::string> values;
  for (uint64_t value = is_budget ? std::max(256U, deployment.page_size) : 4;
       value < std::min<uint64_t>(most, is_budget ? 32'768 : 1024); value *= 2)
    values.push_back(std::to_string(value));
  return values;
}

/// Tries each value of a setting, and takes the best if it is clearly better than the default.
void infer(const serving::ModelField& setting, const PastRun& run, const StepFitter& fitter,
           serving::Deployment& deployment, StepFit& fit, std::vector<std::string>& notes) {
  const std::string usual = setting.get();
  std::string best = usual;
  StepFit best_fit = fit;
  for (const std::string& value : candidates_for(setting.key, run, deployment)) {
    setting.set(value);
    const StepFit trial = fitter.fit(deployment, fit.step_time, 0.05, 3);
    if (trial.cost < std::min(best_fit.cost, 0.8 * fit.cost)) {
      best = value;
      best_fit = trial;
    }
  }
  setting.set(best);
  fit = best_fit;
  // Few users know these two, and they matter little unless the run shows that they do.
  if (best == usual && (setting.key == "admission" || setting.key == "async_scheduling")) return;
  notes.push_back(fmt::format("the run's {} was not given, and is taken to be {} ({})",
                              setting.flag(), best,
                              best == usual ? "the default" : "which fits it best"));
}

/// To four digits, so that a model gives the same results from its file as from its run.
serving::StepTime rounded(serving::StepTime time) {
  for (const serving::ModelField& setting : fields_of(time))
    setting.set(fmt::format("{:.4g}", to_number(setting.get()).value_or(0)));
  return time;
}

void fit_model(const PastRun& run, const Overrides& known, serving::Model& model) {
  serving::Deployment& deployment = model.deployment;
  const StepFitter search(run, deployment, tokens_to_search_on, true);
  StepFit fit = search.fit(deployment, search.first_guess(), 0.1, 15);
  const auto differ_in = [&](auto member) {
    return std::ranges::any_of(run.requests, [&](const PastRequest& request) {
      return request.tenant.*member != run.requests.front().tenant.*member;
    });
  };
  const bool has_priorities = differ_in(&Tenant::priority);
  const bool has_adapters = differ_in(&Tenant::adapter);
  for (const serving::ModelField& setting : fields_of(deployment)) {
    const bool can_be_inferred =
        setting.key == "batch_tokens" || setting.key == "max_running" ||
        setting.key == "async_scheduling" || (setting.key == "queue_order" && has_priorities) ||
        (setting.key == "max_loras" && has_adapters) ||
        (setting.key == "admission" && deployment.engine == serving::EngineKind::vllm);
    if (can_be_inferred && !known.contains(setting.key))
      infer(setting, run, search, deployment, fit, model.calibration->notes);
  }
  // The first fit may have settled where it made up for a wrong setting.
  fit = std::ranges::min({search.fit(deployment, fit.step_time, 0.03, 15),
                          search.fit(deployment, search.first_guess(), 0.05, 15)},
                         {}, &StepFit::cost);
  fit.step_time = search.without_doubtful_token_cost(deployment, fit.step_time);
  // At the recorded times a queue adds up each error, which pins the constants down more finely.
  fit = StepFitter(run, deployment, tokens_to_fit_on, run.is_closed_loop)
            .fit(deployment, fit.step_time, 0.02, 5);
  model.step_time = rounded(fit.step_time);
  model.calibration->fitted = text_of(*model.step_time);
  model.calibration->unidentified =
      StepFitter(run, deployment, tokens_to_fit_on, true).unidentified(deployment, fit.step_time);
}

void compare_latencies(const PastRun& run, const Playback& playback, Calibrated& result) {
  serving::Calibration& calibration = *result.model.calibration;
  for (const auto& [name, latency, limit] : {std::tuple("TTFT", &Latencies::ttft, worst_ttft_error),
                                             {"ITL", &Latencies::itl, worst_itl_error}}) {
    std::vector<double> measured;
    std::vector<double> simulated;
    for (size_t place = 0; place < run.requests.size(); ++place) {
      const std::optional<double>& ms = run.requests[place].measured.*latency;
      if (!ms) continue;
      measured.push_back(*ms);
      simulated.push_back((playback.latencies[place].*latency).value_or(0));
    }
    if (measured.size() < fewest_requests) {
      result.misfit = fmt::format("{} of the run's requests have an {}, and it takes at least {}",
                                  measured.size(), name, fewest_requests);
      continue;
    }
    std::ranges::sort(measured);
    std::ranges::sort(simulated);
    for (const int rank : {50, 90, 99}) {
      const Reproduced& figure = result.latencies.emplace_back(Reproduced{
          fmt::format("{}_p{}", lower_case(name), rank), fmt::format("{} p{}", name, rank),
          percentile_of(measured, rank), percentile_of(simulated, rank)});
      const double error = std::abs(figure.error());
      if (rank == 99) {  // A cold start or a hiccup decides it in a short run.
        if (error <= limit) continue;
        calibration.notes.push_back(fmt::format(
            "the model misses the run's own {} by {:+.0f}%, so do not rely on that figure",
            figure.label, 100 * figure.error()));
        continue;
      }
      calibration.error = std::max(calibration.error, std::min(std::round(error * 1e3) / 1e3, 1e6));
      if (error > limit && !result.misfit) {
        result.misfit = fmt::format("the model misses the run's own {} by {} (at most {})",
                                    figure.label, format_percent(error), format_percent(limit));
      }
    }
  }
}

/// Plays the whole run through the model, with the model's own cache if the prefixes are known.
void check_model(const RunData& run, const PastRun& recording, Calibrated& result) {
  serving::Model& model = result.model;
  const Playback playback = play_back(recording,
                                      {.is_paced = recording.is_closed_loop || !model.step_time,
                                       .forces_hits = !recording.knows_prefixes},
                                      model.deployment, model.clock());
  const serving::Counts& counts = playback.counts;
  model.calibration->reach = counts.reach;
  if (model.step_time) compare_latencies(recording, playback, result);
  const ServerActivity server = server_figures(run).whole;
  const auto reported = reported_hit_rate(run, run.records);
  if (const auto hits = reported ? reported : server.hits.overall;
      hits && recording.knows_prefixes) {
    result.hit_rate = {"hit_rate", "Cache hits", *hits,
                       static_cast<double>(counts.gpu_hit_tokens + counts.cpu_hit_tokens) /
                           static_cast<double>(counts.prompt_tokens)};
  }
  if (server.preemptions) {
    result.preemptions = {"preemptions", "Preemptions", *server.preemptions,
                          static_cast<double>(counts.preemptions)};
  }

  const double preemptions = server.preemptions.value_or(static_cast<double>(counts.preemptions));
  model.calibration->preemptions = static_cast<uint64_t>(std::clamp(preemptions, 0.0, 1e15));

  std::vector<std::string>& notes = model.calibration->notes;
  if (std::abs(static_cast<double>(counts.preemptions) - preemptions) > 10 + (0.3 * preemptions)) {
    notes.push_back(fmt::format(
        "the model gives the run {}, and it had {}: check --batch-tokens, --max-running and "
        "--admission",
        count_of(counts.preemptions, "preemption"), format_count(model.calibration->preemptions)));
  }
  if (const auto& hits = result.hit_rate;
      hits && std::abs(hits->simulated - hits->measured) > 0.03) {
    notes.push_back(fmt::format(
        "the model gives the run {} of cache hits, and it had {}: a warm cache, a tier, a router "
        "or a setting is missing from the model",
        format_percent(hits->simulated), format_percent(hits->measured)));
  }
  if (server.acceptance_length)
    notes.emplace_back("the server decoded speculatively, which the model takes for faster steps");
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
    apply_overrides({{key, shown}}, as_shown);
    if (as_shown == deployment || run.info.simulation) continue;
    notes.push_back(fmt::format("the run shows a {} of {}, and was calibrated with {}", key, shown,
                                known.find(key)->second));
  }
  if (const auto policy = run.info.server.engine.settings.find("schedule_policy");
      policy != run.info.server.engine.settings.end() && !known.contains("queue_order"))
    notes.push_back(
        fmt::format("the run's schedule_policy {} is not modelled, and is taken to be fcfs",
                    in_quotes(policy->second)));
  if (!known.contains("engine"))
    notes.emplace_back("the run's --engine was not given, and is taken to be vllm");
  if (deployment.workers > 1 && !known.contains("router"))
    notes.emplace_back("the run's --router was not given, and is taken to be round-robin");
  if (!recording.knows_prefixes && !recording.knows_hits) {
    notes.emplace_back(
        "the run's records show neither prefixes nor hits, so all its prompts are taken to be new; "
        "if they were not, prefill seems too fast, so calibrate with its trace");
  }
  return notes;
}

Calibrated calibrate_on(const RunData& run, const CalibrateOptions& options) {
  const std::string name = printable(options.folder.string(), 300);
  refuse_unmodelled(run, name, options.overrides.contains("engine"));
  if (run.info.plan.shard.count > 1) {
    fail("{} has only one shard's share of the load; join the shards with `replay merge` first",
         name);
  }
  Overrides known = options.overrides;
  known.merge(shown_settings(run));
  require_pool(known, options.folder);
  Calibrated result;
  serving::Deployment& deployment = result.model.deployment;
  apply_overrides(known, deployment);
  check_deployment(deployment);

  const auto trace = trace_for(run, options);
  PastRun recording = past_run_of(
      run, trace ? &trace->trace : nullptr,
      known.contains("template_tokens") ? std::optional(deployment.template_tokens) : std::nullopt);
  if (recording.requests.empty())
    fail("{} has no request that the server worked on; give a run that succeeded", name);
  require_room(recording, deployment, options.folder);
  recording.knows_workers =
      deployment.workers > 1 &&
      (run.info.simulation || run.info.server.urls.size() == deployment.workers);
  deployment.template_tokens = recording.template_tokens;
  result.requests = recording.requests.size();
  result.model.calibration = {.run = name,
                              .engine = deployment.engine,
                              .workers = deployment.workers,
                              .router = deployment.router,
                              .cpu_tokens = deployment.cpu_tokens,
                              .notes = notes_on(run, recording, known, deployment)};

  const auto timed = std::ranges::count_if(recording.requests, [](const PastRequest& request) {
    return request.measured.ttft.has_value();
  });
  if (std::cmp_less(timed, fewest_requests)) {
    result.misfit = fmt::format(
        "{} of the run's requests have a TTFT, and it takes at least {} that were streamed", timed,
        fewest_requests);
  } else {
    fit_model(recording, known, result.model);
  }
  check_model(run, recording, result);
  result.model.calibration->fits = !result.misfit;
  return result;
}

/// Flags ask what another deployment would do. But where the folder does not show the pool, they
/// must say what the run's own was.
serving::Model model_of_run(const ModelOptions& options, const std::optional<TraceOptions>& trace) {
  CalibrateOptions wanted{.folder = *options.like, .trace_is_a_guess = true};
  if (trace && trace->trace != "-" && !trace->trace.empty()) {
    wanted.trace = trace;
    wanted.trace->shaping = {.default_output = trace->shaping.default_output};
  }
  const RunData run = load_run(wanted.folder);
  const Overrides shown = shown_settings(run);
  const bool flags_describe_run = !shown.contains("kv_tokens");
  for (const auto& [key, value] : options.overrides) {
    const bool is_what_if = shown.contains(key) || key == "workers" || key == "router";
    if (!is_what_if && (flags_describe_run || key == "page_size")) wanted.overrides[key] = value;
  }
  const Calibrated calibrated = calibrate_on(run, wanted);
  if (flags_describe_run) {
    log::notice(fmt::format(
        "{} does not show its KV pool, so the flags for a worker are taken to describe that run "
        "too; to ask about other values, use a file from `replay calibrate`",
        wanted.folder.string()));
  }
  if (calibrated.misfit) log::warning(*calibrated.misfit);
  return calibrated.model;
}

}  // namespace

Calibrated calibrate(const CalibrateOptions& options) {
  return calibrate_on(load_run(options.folder), options);
}

std::string_view run_that_shows(std::string_view key) {
  if (key == "floor_ms") return "a few requests at a time, with streamed replies";
  if (key == "token_us") return "new prompts of many lengths, with room for them in one step";
  if (key == "context_ns") return "long requests decoding together, from one to many";
  if (key == "attention_ns") return "new prompts of all lengths, up to your longest";
  return "short prompts on an idle server";
}

serving::Model load_model(const ModelOptions& options, const std::optional<TraceOptions>& trace) {
  serving::Model model;
  if (!options.like) {
    if (!options.overrides.contains("kv_tokens")) {
      fail(
          "give --like, with a run folder or a file from `replay calibrate`, or else --kv-tokens "
          "for cache figures alone");
    }
  } else if (is_folder(*options.like)) {
    model = model_of_run(options, trace);
  } else {
    model = serving::parse_model(*options.like, read_file(*options.like));
  }
  serving::Deployment& deployment = model.deployment;
  apply_overrides(options.overrides, deployment);
  if (deployment.page_size == 0)
    deployment.page_size = deployment.engine == serving::EngineKind::vllm ? 16 : 1;
  check_deployment(deployment);
  return model;
}

}  // namespace replay
