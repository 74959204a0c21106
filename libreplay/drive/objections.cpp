#include "drive/objections.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "drive/workload.hpp"
#include "results/verdict/verdict.hpp"
#include "schedule/selection.hpp"

namespace replay {
namespace {

/// The shortest round duration that selects every row and that the trace still fills.
std::optional<double> fitting_seconds(Nanos last_due, const Rules& rules) {
  for (Nanos step = 1s; step >= 1ms; step /= 10) {
    const Nanos duration = (last_due / step + 1) * step;
    if (last_due >= scaled(duration, rules.min_coverage)) return to_seconds(duration);
  }
  return std::nullopt;
}

/// Finds the options under which the rows that are over a context limit would fit it.
class ContextFit {
 public:
  explicit ContextFit(const ContextLimit& limit)
      : room_(static_cast<double>(limit.tokens - limit.template_tokens)) {}

  void add(const Row& row) {
    const double words = row.earlier_words + row.input_length;
    const double all = row.prompt_length() + row.output_limit().value_or(1);
    const double rounding = row.turn + 1;  // Each scaled length may gain a token.
    inputs_alone_ = std::min(inputs_alone_, (room_ - rounding - (all - words)) / words);
    both_ = std::min(both_, (room_ - (2 * rounding)) / all);
    shortest_input_ = std::min(shortest_input_, row.history_length > 0 ? 0 : row.input_length);
  }

  /// To follow a sentence.
  [[nodiscard]] std::string remedies(const LoadedTrace& loaded) const {
    if (loaded.is_synthetic) return ". Lower --isl or --osl to fit it";
    if (both_ <= 0) return "";
    // Where the outputs take most of the room, little would be left of the prompts.
    const bool scales_outputs = inputs_alone_ < both_ / 2;
    double factor = scales_outputs ? both_ : inputs_alone_;
    const Trace& trace = loaded.trace;
    if (trace.has_trees()) factor = std::floor(factor * trace.block_size) / trace.block_size;
    if (factor <= 0) return "";
    std::string text =
        fmt::format(". --scale-isl {}", rounded_down(factor * loaded.shaped.input_scale));
    if (scales_outputs)
      text += fmt::format(" --scale-osl {}", rounded_down(factor * loaded.shaped.output_scale));
    text += " makes all rows fit, and keeps what they share";
    if (shortest_input_ <= 1 || trace.has_trees()) return text;
    if (shortest_input_ > room_ / 2)
      return text + fmt::format("; --max-isl {} drops the long ones", shortest_input_ - 1);
    // Some rows are long for their outputs, and few prompts may be shorter than theirs.
    const double output = std::ceil(room_ / 4);
    return text + fmt::format(
                      "; --max-isl {:.0f} --max-osl {:.0f} drops the long prompts, and cuts the "
                      "long replies",
                      room_ - output, output);
  }

 private:
  /// To two significant digits.
  static std::string rounded_down(double factor) {
    const double scale = std::pow(10, 1 - std::floor(std::log10(factor)));
    return format_plain(std::floor(factor * scale) / scale);
  }

  double room_;
  double inputs_alone_ = 1;
  double both_ = 1;
  uint32_t shortest_input_ = limits::tokens;
};

std::string name_row(const LoadedTrace& loaded, const Row& row) {
  if (row.is_agent_turn()) return loaded.trace.sessions[row.session].name;
  return loaded.added_files.contains(row.kind) ? loaded.place_of(row)
                                               : fmt::format("line {}", row.line);
}

}  // namespace

void apply_advice(const Advice& advice, bool force, std::vector<std::string>& warnings) {
  if (!advice.objections.empty() && !force)
    fail("{}\nNo trace row was sent. --force runs it all the same.", join(advice.objections, "\n"));
  for (const std::string& objection : advice.objections) warnings.push_back("forced: " + objection);
  warnings.insert(warnings.end(), advice.warnings.begin(), advice.warnings.end());
}

void advise_on_schedule(const Selection& selected, const Pacing& pacing, const Rules& rules,
                        Advice& advice) {
  if (selected.times_known && selected.last_due < coverage_threshold(selected, rules)) {
    // Random arrivals end at another time in each run, so no one duration fits them.
    std::string remedy = "add --loop or ";
    if (!pacing.rate) {
      const auto fitting = fitting_seconds(selected.last_due, rules);
      remedy = fitting ? fmt::format("use --duration {} or ", *fitting) : "";
    }
    advice.objections.push_back(fmt::format(
        "the trace ends at {}, which is {} of --duration {}, so the run would fail the coverage "
        "check (--min-coverage {}) even if every request were served; {}leave out --duration",
        format_duration(selected.last_due),
        format_percent(to_seconds(selected.last_due) / to_seconds(selected.duration)),
        to_seconds(selected.duration), format_percent(rules.min_coverage), remedy));
  }
  constexpr size_t bytes_per_row = sizeof(Record) + 160;  // With its share of the sorted lists.
  if (selected.rows * bytes_per_row > memory_limit()) {
    advice.objections.push_back(fmt::format(
        "the results of {} are more than memory holds (they need {} MiB, and the limit here is {} "
        "MiB); shorten --duration, or run `replay report` on a larger machine afterwards",
        count_of(selected.rows, "row"),
        format_count(selected.rows * bytes_per_row / limits::mebibyte),
        format_count(memory_limit() / limits::mebibyte)));
  }
}

void advise_on_context(const LoadedTrace& loaded, const Pacing& pacing, const Rules& rules,
                       const ContextLimit& limit, Advice& advice, const std::set<uint32_t>& kinds) {
  const Trace& trace = loaded.trace;
  ContextFit fit(limit);
  Losses refused;
  Losses shortened;
  const Row* longest = nullptr;
  int64_t most_needed = limit.tokens;
  for_each_planned_row(Conversations(trace), pacing, [&](const PlannedRow& planned) {
    const Row& row = planned.row;
    const int64_t prompt = row.prompt_length() + limit.template_tokens;
    const int64_t needed = prompt + row.output_limit().value_or(1);
    if (needed <= limit.tokens || trace.is_literal(row)) return;
    if (!kinds.empty() && !kinds.contains(row.kind)) return;
    fit.add(row);
    if (needed > most_needed) longest = &row;
    most_needed = std::max(most_needed, needed);
    if (limit.shortens_replies && prompt < limit.tokens) {
      shortened.add(0, static_cast<uint32_t>(needed - limit.tokens));
    } else {
      refused.add(row.prompt_length(), row.output_length);
    }
  });
  if (longest == nullptr) return;
  const std::string remedy =
      fmt::format("a limit of {} would hold them all ({} needs the most){}{}",
                  format_count(static_cast<uint64_t>(most_needed)), name_row(loaded, *longest),
                  trace.has_trees() ? ", and --max-context-length leaves out such traces" : "",
                  fit.remedies(loaded));
  const Selection selected = select_rows(trace, pacing);
  if (shortened.rows > 0) {
    const double cut = ratio(static_cast<double>(shortened.output_tokens),
                             static_cast<double>(selected.output_tokens.value_or(0)))
                           .value_or(0);
    const bool fatal = limit.needs_whole_replies && cut > rules.max_length_error;
    (fatal ? advice.objections : advice.warnings)
        .push_back(fmt::format(
            "the context limit of {} tokens will cut short the replies to {}{}; {}",
            format_count(limit.tokens), count_of(shortened.rows, "row"),
            fatal ? fmt::format(", by {} of the output tokens, which fails the check workload",
                                format_percent(cut))
                  : "",
            remedy));
  }
  if (refused.rows == 0) return;
  const bool fatal = refused.share_of(selected) > rules.max_error_rate;
  (fatal ? advice.objections : advice.warnings)
      .push_back(fmt::format(
          "the context limit of {} tokens will fail {} ({}), {} --max-error-rate {}; {}",
          format_count(limit.tokens), count_of(refused.rows, "row"), refused.describe(selected),
          fatal ? "which alone is over" : "which counts against",
          format_percent(rules.max_error_rate), remedy));
}

Validation validate(const RunSpec& spec) {
  Workload workload = prepare_workload(spec);
  Validation validation{.loaded = std::move(workload.loaded), .pacing = workload.pacing};
  Findings& findings = validation.loaded.findings;
  validation.readable = findings.fault_count == 0;
  if (!validation.readable) return validation;

  const Trace& trace = validation.loaded.trace;
  const Pacing& pacing = validation.pacing;
  const Selection selected = select_rows(trace, pacing);
  if (pacing.duration || pacing.speed != 1 || pacing.rate || pacing.max_rows)
    validation.selected = selected;
  Advice advice;
  advise_on_schedule(selected, pacing, spec.rules, advice);
  if (spec.max_context) {
    advise_on_context(validation.loaded, pacing, spec.rules, {*spec.max_context}, advice);
  }
  for (const std::string& objection : advice.objections) findings.add({0, "", objection});
  findings.warnings.insert(findings.warnings.end(), advice.warnings.begin(), advice.warnings.end());
  return validation;
}

}  // namespace replay
