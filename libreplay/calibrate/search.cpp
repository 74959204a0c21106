#include "calibrate/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "math/least_squares.hpp"

namespace replay {
namespace {

// Of output. The search takes some hundred playbacks, and the last fit some tens.
constexpr uint64_t tokens_to_search_on = 250'000;
constexpr uint64_t tokens_to_fit_on = 4'000'000;

/// A setting or a term is taken only if it lowers the cost to this share.
constexpr double clearly_better = 0.8;

constexpr std::array<double Constants::*, 2> optional_terms{&Constants::batch_ms,
                                                            &Constants::prefill_ms};

/// Values to try for a setting that no scrape shows.
std::vector<std::string> candidates_for(std::string_view key, const Measurement& measurement) {
  const serving::Deployment& deployment = measurement.deployment;
  const std::vector<PastRequest>& requests = measurement.run.requests;
  const auto if_they_differ = [&](auto member, const std::vector<std::string>& values) {
    const auto differs = [&](const PastRequest& request) {
      return request.tenant.*member != requests.front().tenant.*member;
    };
    return std::ranges::any_of(requests, differs) ? values : std::vector<std::string>();
  };
  if (measurement.known.contains(key)) return {};
  if (key == "async_scheduling") return {"true"};
  if (key == "queue_order") return if_they_differ(&Tenant::priority, {"priority"});
  if (key == "max_loras") return if_they_differ(&Tenant::adapter, {"2", "4", "8", "64"});
  // A curve has too few figures to tell these from the constants.
  if (measurement.row) return {};
  if (key == "admission" && deployment.engine == serving::EngineKind::vllm) return {"chunk"};
  const bool is_budget = key == "batch_tokens";
  if (!is_budget && key != "max_running") return {};
  uint64_t most = 0;  // A higher value is as good as none.
  for (const PastRequest& request : requests) {
    most = std::max(
        most, is_budget
                  ? request.tokens_in_flight + request.prompt_tokens
                  : (request.in_flight / (deployment.workers - deployment.prefill_workers)) + 1);
  }
  std::vector<std::string> values;
  for (uint64_t value = is_budget ? std::max(256U, deployment.page_size) : 4;
       value < std::min<uint64_t>(most, is_budget ? 32'768 : 1024); value *= 2)
    values.push_back(std::to_string(value));
  return values;
}

/// With all constants scaled alike. Near capacity the errors rise and fall so steeply with the
/// speed that their slopes lead nowhere, so this tries the speeds themselves.
Constants at_best_speed(const StepFitter& fitter, const Constants& start) {
  const auto scaled = [&](double factor) {
    return Constants{start.times(factor), start.link_us * factor};
  };
  double best = 1;
  double least = sum_of_squares(fitter.errors(start));
  for (const double step : {0.04, 0.01}) {
    for (const double factor : {best - (2 * step), best - step, best + step, best + (2 * step)}) {
      const double cost = sum_of_squares(fitter.errors(scaled(factor)));
      if (cost >= least) continue;
      least = cost;
      best = factor;
    }
  }
  return scaled(best);
}

/// Whether rows of a curve differ in their concurrency or rate, and not only in their lengths.
bool has_curve_of_loads(const std::vector<Measurement>& measurements) {
  std::set<std::pair<uint32_t, double>> loads;
  for (const Measurement& one : measurements) {
    if (one.row) loads.emplace(one.row->concurrency, one.row->rate);
  }
  return loads.size() > 1;
}

class FitSearch {
 public:
  explicit FitSearch(std::vector<Measurement>& measurements) : measurements_(measurements) {}

  Fitted run() {
    best_ = fitter_.fit(first_start(), 0.1, 15);
    try_slower_links();
    infer_spread();
    infer_speculation();
    try_all_terms();
    serving::Deployment defaults;
    for (const serving::ModelField& setting : fields_of(defaults)) infer(setting);
    // The first fit may have settled where it made up for a wrong setting.
    const StepFit refined = fitter_.fit(best_.constants, 0.03, 15);
    const StepFit afresh = fitter_.fit(fitter_.first_guess(), 0.05, 15);
    const double gain = has_terms(refined.constants) ? needed_gain_ : 1;
    best_ = gain * afresh.cost < refined.cost ? afresh : refined;
    drop_idle_terms();
    const Constants found = fitter_.without_doubtful_token_cost(best_.constants);
    const Constants fitted = fit_to_all(found);
    return {fitted,
            uncertainty_of(StepFitter(measurements_, tokens_to_fit_on, Pass::paced), fitted),
            notes_};
  }

 private:
  static bool has_terms(const Constants& constants) {
    return constants.batch_ms + constants.prefill_ms > 0;
  }

  [[nodiscard]] Constants with_all_terms(Constants constants) const {
    for (const auto term : optional_terms) constants.*term = fitter_.usual(term, constants) / 2;
    return constants;
  }

  /// Without the terms, a curve of an MoE would be fitted best by wrong settings.
  [[nodiscard]] Constants first_start() const {
    return has_loads_ ? with_all_terms(fitter_.first_guess()) : fitter_.first_guess();
  }

  [[nodiscard]] Constants fit_to_all(const Constants& start) const {
    const StepFitter recorded(measurements_, tokens_to_fit_on, Pass::as_recorded);
    const Constants fitted = recorded.fit(start, 0.02, 5).constants;
    if (recorded.has_curve()) return fitted;
    // Around the onset of a queue, single requests are off by factors. They can hold the fit to
    // that moment at the price of all that follows, which the percentiles then show.
    const StepFitter wider(measurements_, tokens_to_fit_on, Pass::with_percentiles);
    constexpr double cost_of_ten_percent = 0.0015;
    const double cost =
        sum_of_squares(wider.errors(fitted)) - sum_of_squares(recorded.errors(fitted));
    if (cost < cost_of_ten_percent) return fitted;
    return wider.fit(at_best_speed(wider, start), 0.02, 5).constants;
  }

  /// A token's time on the link passes for time in prefill, so a fit that begins with a fast link
  /// stays there.
  void try_slower_links() {
    const Constants first = best_.constants;
    if (first.link_us == 0) return;
    for (const double share : {0.15, 0.4}) {
      Constants start = first;
      start.link_us = share * (first.link_us + first.token_us);
      start.token_us += first.link_us - start.link_us;
      const StepFit trial = fitter_.fit(start, 0.05, 10);
      if (trial.cost < clearly_better * best_.cost) best_ = trial;
    }
  }

  void try_all_terms() {
    constexpr double exact = 0.005 * 0.005;
    if (best_.cost < exact || has_terms(best_.constants)) return;
    const StepFit trial = fitter_.fit(with_all_terms(best_.constants), 0.05, 15);
    if (trial.cost < needed_gain_ * best_.cost) best_ = trial;
  }

  void drop_idle_terms() {
    for (const auto term : optional_terms) {
      Constants without = best_.constants;
      if (std::exchange(without.*term, 0) == 0) continue;
      const StepFit trial = fitter_.fit(without, 0.05, 8);
      if (needed_gain_ * trial.cost < best_.cost) best_ = trial;
    }
  }

  /// In a closed loop, equal requests end together and so are prefilled together, which multiplies
  /// their TTFT. A curve does not say whether its requests were equal.
  void infer_spread() {
    const auto set = [&](double spread) {
      bool fits_pools = true;
      for (Measurement& one : measurements_) {
        if (!one.row || !one.run.is_closed_loop) continue;
        one.run = past_run_of(*one.row, spread);
        fits_pools &= (1 + spread) * (one.row->input_tokens + one.row->output_tokens) + 2 <=
                      static_cast<double>(one.deployment.longest_request());
      }
      return fits_pools;
    };
    const auto is_loop = [](const Measurement& one) { return one.row && one.row->concurrency > 1; };
    if (std::ranges::none_of(measurements_, is_loop)) return;
    double best = 0;
    for (const double spread : {0.1, 0.9}) {
      if (!set(spread)) break;
      const StepFit trial = fitter_.fit(first_start(), 0.1, 15);
      if (trial.cost >= (best == 0 ? 1 : clearly_better) * best_.cost) continue;
      best = spread;
      best_ = trial;
    }
    set(best);
    notes_.push_back(fmt::format(
        "the curve's requests are taken to {} (which fits it best)",
        best == 0 ? "be all equal in length"
                  : fmt::format("lie evenly within {:.0f}% of its lengths", 100 * best)));
  }

  /// Several tokens in a chunk are speculation, unless the run fits clearly better as a stream that
  /// was only sent less often.
  void infer_speculation() {
    const auto set = [&](bool speculates) {
      std::optional<double> length;
      for (Measurement& one : measurements_) {
        if (!one.tokens_a_chunk || one.known.contains("accept_length")) continue;
        length = one.deployment.accept_length =
            speculates ? std::round(*one.tokens_a_chunk * 100) / 100 : 1;
      }
      return length;
    };
    const auto length = set(true);
    if (!length) return;
    Constants start = fitter_.first_guess();
    start.floor_ms *= *length;
    const StepFit trial = fitter_.fit(start, 0.1, 15);
    const bool speculates = clearly_better * trial.cost < best_.cost;
    if (speculates) best_ = trial;
    set(speculates);
    notes_.push_back(fmt::format(
        "the run's chunks have {} tokens each, which is {}taken for speculative decoding; if that "
        "is wrong, give --accept-length",
        format_plain(*length), speculates ? "" : "not "));
  }

  /// Tries each value of a setting, and takes the best if it is clearly better than the default.
  void infer(const serving::ModelField& setting) {
    std::vector<std::string> values;
    std::vector<serving::Deployment*> open;
    for (Measurement& one : measurements_) {
      if (!one.known.contains(setting.key)) open.push_back(&one.deployment);
      values = std::ranges::max({values, candidates_for(setting.key, one)}, {},
                                &std::vector<std::string>::size);
    }
    const bool is_limit = setting.key == "batch_tokens" || setting.key == "max_running";
    if (open.empty() || (values.empty() && !is_limit)) return;
    const auto set = [&](const std::string& value) {
      for (serving::Deployment* deployment : open)
        apply_overrides({{std::string(setting.key), value}}, *deployment);
    };
    const std::string usual = setting.get();
    const StepFit before = best_;
    std::string best = usual;
    for (const std::string& value : values) {
      set(value);
      const StepFit trial = fitter_.fit(before.constants, 0.05, 3);
      if (trial.cost >= std::min(best_.cost, needed_gain_ * before.cost)) continue;
      best = value;
      best_ = trial;
    }
    set(best);
    // Few users know these two, and they matter little unless the run shows that they do.
    if (best == usual && (setting.key == "admission" || setting.key == "async_scheduling")) return;
    notes_.push_back(fmt::format("the run's {} was not given, and is taken to be {} ({})",
                                 setting.flag(), best,
                                 best == usual ? "the default" : "which fits it best"));
  }

  std::vector<Measurement>& measurements_;
  const StepFitter fitter_{measurements_, tokens_to_search_on, Pass::paced};
  const bool has_loads_ = has_curve_of_loads(measurements_);
  /// A curve has too few figures for a true term to stand out clearly. On public curves, one that
  /// gains anything at all also predicts better.
  const double needed_gain_ = has_loads_ ? 1 : clearly_better;
  StepFit best_;
  std::vector<std::string> notes_;
};

}  // namespace

Fitted fit_measurements(std::vector<Measurement>& measurements) {
  return FitSearch(measurements).run();
}

}  // namespace replay
