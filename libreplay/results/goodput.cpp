#include "results/goodput.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "base/error.hpp"
#include "results/steady.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

bool applies(const Slo& slo, const Record& record) {
  const std::string kind = kind_label(record.kind);
  return slo.kind ? *slo.kind == kind : std::ranges::count(slo.except_kinds, kind) == 0;
}

/// Nothing where the metric does not apply, as ITL to a reply of one token.
std::optional<double> value_for(const Slo& slo, const Record& record) {
  if (record.failure) return never;
  const Metrics& metrics = record.metrics;
  // A turn could not have been sent before the one before it ended, so its objective counts from
  // then. Another tool's records have no due times, and a reply that came whole has no first token.
  if (slo.metric == Metric::ttft_from_due) {
    for (const auto& time :
         {record.from_ready(Metric::ttft_from_due), metrics[Metric::ttft],
          record.from_ready(Metric::latency_from_due), metrics[Metric::latency]}) {
      if (time) return time;
    }
    return never;
  }
  if (slo.metric == Metric::latency_from_due) {
    return record.from_ready(slo.metric)
        .value_or(metrics[Metric::latency].value_or(to_ms(record.end - record.start)));
  }
  return metrics[slo.metric];
}

bool is_untimed(const Slo& slo, const Record& record) {
  if (slo.metric == Metric::longest_stall) return record.lacks_itl() && !record.metrics[slo.metric];
  return slo.metric == Metric::itl && record.lacks_itl();
}

bool meets(const Slo& slo, const Record& record) {
  if (record.failure) return false;
  const auto value = value_for(slo, record);
  if (!value) return !slo.needs_value && !is_untimed(slo, record);
  return slo.is_lower_limit() ? *value >= slo.limit : *value <= slo.limit;
}

/// For each metric one limit counts: the row's kind's before a general one, one without a
/// percentile before those with, and of those the highest percentile's.
bool is_overruled(const Slo& slo, const std::vector<Slo>& slos, const Record& record) {
  const auto precedence = [](const Slo& one) {
    return std::tuple(one.kind.has_value(), one.rank.value_or(101), -one.limit);
  };
  return std::ranges::any_of(slos, [&](const Slo& other) {
    return other.metric == slo.metric && precedence(other) > precedence(slo) &&
           applies(other, record);
  });
}

/// Next to an infinite value there is nothing to interpolate, so the nearest rank decides.
double percentile_with_losses(const std::vector<double>& sorted, double rank) {
  const double interpolated = percentile_of(sorted, rank);
  if (std::isfinite(interpolated)) return interpolated;
  const double place = std::ceil((rank / 100 * static_cast<double>(sorted.size())) - 1e-9);
  return sorted[static_cast<size_t>(std::max(place, 1.0)) - 1];
}

SloResult judge_slo(const RunData& run, const Slo& slo, const std::optional<Span>& counted) {
  SloResult result{.slo = slo, .counted = counted};
  uint64_t outside = 0;
  size_t untimed = 0;
  std::vector<double> values;
  for (const Record* record : run.records) {
    if (!applies(slo, *record)) continue;
    if (!is_due_within(*record, counted)) {
      ++outside;
      continue;
    }
    ++result.rows;
    if (meets(slo, *record)) {
      ++result.met;
    } else if (is_untimed(slo, *record)) {
      ++untimed;
    } else if (!server_missed(slo, *record)) {
      ++result.missed_by_client;
    }
    if (const auto value = value_for(slo, *record)) values.push_back(*value);
  }

  const uint64_t wanted = std::min(rows_under(slo, run.selected), run.selected.rows);
  const uint64_t lost = wanted - std::min(result.rows + outside, wanted);
  values.insert(values.end(), lost, never);
  result.rows += lost;
  std::ranges::sort(values);
  if (!slo.rank) return result;
  if (!values.empty()) result.observed = percentile_with_losses(values, *slo.rank);
  const bool is_on_pace = slo.metric == Metric::itl || slo.metric == Metric::longest_stall;
  if (!is_on_pace || !run.itl_is_in_doubt() || !result.holds()) return result;
  // It holds for the replies that were timed, which is enough only if the rest cannot change that.
  values.insert(values.end(), untimed, never);
  result.is_unknown = values.empty() ? run.replies_with_itl == 0
                                     : percentile_with_losses(values, *slo.rank) > slo.limit;
  if (result.is_unknown) result.observed.reset();
  return result;
}

}  // namespace

uint64_t rows_under(const Slo& slo, const Selection& selected) {
  uint64_t named = 0;
  for (const auto& [kind, rows] : selected.kinds) {
    if (slo.kind == kind || std::ranges::count(slo.except_kinds, kind) > 0) named += rows;
  }
  return slo.kind ? named : selected.rows - std::min(named, selected.rows);
}

bool server_missed(const Slo& slo, const Record& record) {
  Slo eased = slo;
  if (slo.metric == Metric::ttft_from_due || slo.metric == Metric::latency_from_due)
    eased.limit += record.metrics[Metric::lateness].value_or(0);
  return applies(slo, record) && !is_untimed(slo, record) && !meets(eased, record);
}

std::vector<SloResult> judge_slos(const RunData& run, const std::optional<Span>& counted) {
  std::vector<SloResult> results;
  results.reserve(run.info.rules.slos.size());
  for (const Slo& slo : run.info.rules.slos) {
    // A rare kind may have no row in the window, and its objective must not hold for that reason.
    const bool has_rows = std::ranges::any_of(run.records, [&](const Record* record) {
      return applies(slo, *record) && is_due_within(*record, counted);
    });
    results.push_back(judge_slo(run, slo, has_rows ? counted : std::nullopt));
  }
  return results;
}

bool meets_objectives(const RunData& run, const Record& record) {
  const std::vector<Slo>& slos = run.info.rules.slos;
  return !record.failure && !slos.empty() && std::ranges::all_of(slos, [&](const Slo& slo) {
    return meets(slo, record) || !applies(slo, record) || is_overruled(slo, slos, record);
  });
}

void check_slos(const std::vector<Slo>& slos, const Selection& selected, bool streaming) {
  std::vector<std::string> kinds(selected.kinds.size());
  std::ranges::transform(selected.kinds, kinds.begin(), &KindRows::kind);
  for (const Slo& slo : slos) {
    if (slo.kind && std::ranges::count(kinds, *slo.kind) == 0) {
      fail("--slo: no row has the kind {}; the kinds are {}", in_quotes(*slo.kind),
           printable(join(kinds, ", "), 400));
    }
    if (!streaming && !slo.needs_value && slo.metric != Metric::latency_from_due) {
      fail("--slo: {} cannot be measured without streaming; use e2e, or stream the replies",
           slo.subject());
    }
  }
}

}  // namespace replay
