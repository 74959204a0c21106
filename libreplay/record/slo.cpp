#include "record/slo.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {

std::string Slo::subject() const {
  std::string_view name = naming(metric).label;
  if (metric == Metric::ttft_from_due) name = "TTFT";
  if (metric == Metric::itl) name = "ITL";
  if (metric == Metric::latency_from_due) name = "latency";
  if (metric == Metric::longest_stall) name = "longest stall";
  return fmt::format("{}{}{}", kind ? *kind + ": " : "", name,
                     rank ? " p" + format_plain(*rank, 6) : "");
}

std::string Slo::bound() const {
  return fmt::format("at {} {} {}", is_lower_limit() ? "least" : "most", format_number(limit),
                     naming(metric).unit);
}

Objective split_objective(std::string_view text, std::string_view form, std::string_view example) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos)
    fail("{} is not {}; write it as {}", in_quotes(text), form, example);
  Objective objective{.value = std::string(trim(text.substr(equals + 1)))};
  // From the right, since a kind may hold colons of its own.
  std::optional<std::string_view> rest = text.substr(0, equals);
  const auto take = [&] {
    const std::string_view all = rest.value_or("");
    const size_t colon = all.rfind(':');
    rest = colon == std::string_view::npos ? std::nullopt : std::optional(all.substr(0, colon));
    return lower_case(trim(all.substr(colon + 1)));
  };
  objective.metric = take();
  if (objective.metric.starts_with('p') && rest) {
    objective.rank = to_number(objective.metric.substr(1));
    if (!objective.rank || objective.rank <= 0.0 || objective.rank > 100.0) {
      fail("{} is not a percentile; write it as p50, p99 or p99.9", in_quotes(objective.metric));
    }
    objective.metric = take();
  }
  if (objective.metric == "tpot") objective.metric = "itl";  // vLLM's name for it.
  if (rest) objective.kind = printable(*rest, limits::kind_bytes);
  return objective;
}

Slo parse_slo(std::string_view text) {
  const Objective given =
      split_objective(text, "[KIND:]METRIC[:pNN]=MS", "ttft=500 or chat:itl:p99=50");
  Slo slo{.kind = given.kind, .rank = given.rank};
  if (given.metric == "itl") {
    slo.metric = Metric::itl;
  } else if (given.metric == "e2e") {
    slo.metric = Metric::latency_from_due;
  } else if (given.metric == "stall") {
    slo.metric = Metric::longest_stall;
  } else if (given.metric != "ttft") {
    fail("{} is not a metric; use ttft, itl (or tpot), e2e or stall", in_quotes(given.metric));
  }
  slo.limit = to_ms(parse_duration(given.value, 1ms));
  if (slo.limit <= 0) fail("no request can meet a limit of 0; give milliseconds");
  return slo;
}

Slo goodput_slo(std::string_view tag, double limit) {
  const auto* name = std::ranges::find(metric_table, tag, &Naming::tag);
  if (name == metric_table.end()) {
    fail(
        "{} is not a metric of one request; use one such as time_to_first_token, "
        "inter_token_latency or request_latency",
        in_quotes(tag));
  }
  return {.metric = static_cast<Metric>(name - metric_table.begin()),
          .limit = limit,
          .needs_value = true};
}

}  // namespace replay
