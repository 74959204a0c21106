#include "report/console.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "page/page.hpp"
#include "report/agent_report.hpp"
#include "report/answer.hpp"
#include "report/server_report.hpp"
#include "report/simulation_report.hpp"

namespace replay {
namespace {

std::string verdict_text(const RunData& run, const Summary& summary, Palette palette) {
  const Verdict& verdict = summary.verdict;
  const std::string word =
      painted(Cell(verdict_word(run, verdict), verdict_tone(summary)), palette);
  const std::string miss = describe_miss(run, verdict);
  std::string text = fmt::format("{}  {}{}\n", word, miss.empty() ? "" : miss + '\n',
                                 describe_rows_and_time(run, summary.rows));
  if (run.info.simulation) text += simulation_text(*run.info.simulation, palette);
  if (run.info.source == Source::stub) {
    text += palette.paint("This was a dry run against the stub: no model was measured.",
                          Colour::yellow) +
            '\n';
  }
  if (const std::string rest = describe_never_due(summary.delivery); !rest.empty())
    text += rest + '\n';
  if (run.info.merged.shards > 0) text += describe_merge(run.info.merged) + '\n';
  if (!summary.causes.episodes.empty()) text += '\n' + causes_text(run, summary.causes, palette);
  Table checks;
  for (const Check& check : verdict.checks) {
    std::string mark = palette.paint("ok", Colour::green);
    if (!check.passed) mark = palette.paint("FAIL", Colour::red);
    if (check.passed && !check.observed) mark = "n/a";
    checks.push_back({mark, check.name(), check.detail});
    const bool is_advised = check.id == CheckId::slo && summary.causes.tail_missed_objective;
    if (!check.passed && !is_advised) checks.push_back({"", "", check.remedy});
  }
  text += '\n' + format_table(checks, 3);
  if (!verdict.warnings.empty()) text += '\n';
  for (const std::string& warning : verdict.warnings) {
    text += fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow), warning);
  }
  return text;
}

std::string errors_text(const Summary& summary, Palette palette) {
  Table table;
  for (const auto& [example, line, count, turn] : summary.errors) {
    const std::string place = turn.empty() ? fmt::format("line {}", line) : turn;
    table.push_back(
        {format_count(count) + " x", describe_cause(example),
         fmt::format("{}{}", line > 0 ? place + ": " : "", printable(example.message, 300))});
  }
  return palette.paint("Errors", Colour::bold) + ", with the first of each\n" +
         format_table(table, 3);
}

std::string cell(const Figures& figures, Metric metric, int rank) {
  return format_known(figures.percentile(metric, rank));
}

std::vector<std::string> heading(std::vector<std::string> cells, Palette palette) {
  for (std::string& text : cells) text = palette.paint(text, Colour::bold);
  return cells;
}

std::string latency_text(const RunData& run, const Summary& summary, Palette palette) {
  const Figures& figures = summary.overall.figures;
  Table table{heading({"Time in ms", "p50", "p90", "p99", "max"}, palette)};
  const auto add_values = [&](std::string label, const std::optional<Distribution>& values) {
    auto& row = table.emplace_back(std::vector{std::move(label)});
    for (const int rank : {50, 90, 99}) {
      row.push_back(values ? format_number(values->percentile(rank)) : "n/a");
    }
    row.push_back(values ? format_number(values->max) : "n/a");
  };
  const auto add = [&](std::string label, const Naming& name) {
    add_values(std::move(label), figures.distribution(name));
  };
  const auto has_waits = [&](Metric metric) {
    return figures.distribution(naming(metric)).value_or(Distribution()).max > 0;
  };
  const bool held_back = has_waits(Metric::concurrency_wait) || has_waits(Metric::turn_wait);
  if (run.info.load.body.stream) {
    add("TTFT", naming(Metric::ttft));
    if (const auto& split = summary.ttft_split) {
      add_values("  own prefill (estimated)", split->own_prefill);
      add_values("  behind others (estimated)", split->behind_others);
    }
    if (held_back) add("TTFT from due", naming(Metric::ttft_from_due));
    add(summary.estimated > 0 ? "ITL, per token (estimated)" : "ITL, per token",
        naming(Metric::itl));
    add("Gap between chunks", chunk_gaps);
  }
  add("Latency", naming(Metric::latency));
  if (held_back) add("Latency from due", naming(Metric::latency_from_due));
  if (has_waits(Metric::concurrency_wait))
    add("Wait for --concurrency", naming(Metric::concurrency_wait));
  if (has_waits(Metric::turn_wait)) add("Wait for the turn before", naming(Metric::turn_wait));
  if (!run.info.simulation) add("Client's lateness", naming(Metric::lateness));
  return format_table(table, 1);
}

std::string hits_line(const RunData& run, const HitRates& cache) {
  std::vector<std::string> parts{format_share(cache.ideal) + " ideal"};
  if (cache.predicted) parts.push_back(format_share(cache.predicted) + " predicted");
  if (cache.reported) {
    parts.push_back(format_share(cache.reported) +
                    (run.info.simulation ? " simulated" : " reported"));
  } else {
    parts.push_back(describe_unreported(run));
  }
  return join(parts, ", ");
}

std::string describe_output_rates(const RunData& run, const Figures& figures) {
  const std::string per_user = format_known(figures.percentile(Metric::output_rate, 50));
  if (!run.info.gpus)
    return per_user + " tokens/s per user (the median); --gpus N adds the rate per GPU";
  return fmt::format("{} tokens/s per GPU, and {} per user (the median)",
                     format_known(figures.scalar(total::output_rate_per_gpu)), per_user);
}

std::string totals_text(const RunData& run, const Summary& summary) {
  const auto rate = [&](const Naming& name) {
    const auto value = summary.overall.figures.scalar(name);
    return value ? format_number(*value) : "n/a";
  };
  Table table{{"Throughput",
               fmt::format("{} req/s, {} input and {} output tokens/s{}", rate(total::request_rate),
                           rate(total::input_rate), rate(total::output_rate),
                           summary.estimated > 0 ? " (estimated)" : "")},
              {"Cache hits", hits_line(run, summary.overall.cache)}};
  for (const std::string& text : describe_shortfalls(summary.shortfalls))
    table.push_back({"", text});
  // The server's own hit rates go right under ours.
  const Table server = server_lines(run, summary.server);
  if (!server.empty()) {
    table.insert(table.begin() + 2, server.front());
    table.insert(table.end(), server.begin() + 1, server.end());
  }
  if (const std::string rounds = describe_prefill_rounds(summary); !rounds.empty())
    table.push_back({"Prefill", rounds});
  if (!run.info.has_times()) table.erase(table.begin());
  if (run.info.has_times())
    table.insert(table.begin() + 1,
                 {"Output", describe_output_rates(run, summary.overall.figures)});
  if (summary.delivery.slots)
    table.insert(table.begin() + 1,
                 {"Concurrency", describe_slots(run.info, *summary.delivery.slots)});
  if (!summary.slos.empty())
    table.insert(table.begin() + 1, {"Goodput", describe_goodput(summary)});
  return format_table(table, 2);
}

std::string groups_text(const RunData& run, const char* title, const std::vector<Group>& groups,
                        Palette palette) {
  std::vector<std::string> titles{title, "ok", "failed"};
  if (run.info.has_times())
    titles.insert(titles.end(), {"TTFT p50", "p99", "ITL p50", "p99", "latency p50", "p99"});
  titles.insert(titles.end(), {"ideal hits", run.info.simulation ? "simulated" : "reported"});
  Table table{heading(titles, palette)};
  for (const Group& group : groups) {
    const Figures& figures = group.figures;
    const auto count = [&](const Naming& name) {
      return format_count(static_cast<uint64_t>(figures.scalar(name).value_or(0)));
    };
    auto& row = table.emplace_back(
        std::vector{printable(group.name, 40), count(total::requests), count(total::errors)});
    for (const Metric metric : {Metric::ttft, Metric::itl, Metric::latency}) {
      if (!run.info.has_times()) break;
      row.insert(row.end(), {cell(figures, metric, 50), cell(figures, metric, 99)});
    }
    row.insert(row.end(), {format_share(group.cache.ideal), format_share(group.cache.reported)});
  }
  return format_table(shortened(std::move(table)), 1);
}

}  // namespace

std::string console_report(const RunData& run, const Summary& summary, Palette palette) {
  std::vector<std::string> sections{verdict_text(run, summary, palette)};
  if (!summary.errors.empty()) sections.push_back(errors_text(summary, palette));
  if (summary.rows.succeeded > 0) {
    if (run.info.has_times()) sections.push_back(latency_text(run, summary, palette));
    sections.push_back(totals_text(run, summary));
    if (!summary.kinds.empty())
      sections.push_back(groups_text(run, "kind", summary.kinds, palette));
    if (summary.servers.size() > 1)
      sections.push_back(groups_text(run, "server", summary.servers, palette));
    if (summary.agents) sections.push_back(agents_text(run, *summary.agents));
  }
  return join(sections, "\n");
}

std::string describe_rows(const RowCounts& rows) {
  std::vector<std::string> parts{fmt::format("{} of {} succeeded", format_count(rows.succeeded),
                                             count_of(rows.selected, "row"))};
  const auto add = [&](uint64_t count, std::string_view what) {
    if (count > 0) parts.push_back(fmt::format("{} {}", format_count(count), what));
  };
  add(rows.failed, "failed");
  add(rows.cancelled, "cancelled");
  add(rows.unsent, "unsent");
  add(rows.unknown, "unknown");
  return join(parts, ", ");
}

std::string describe_rows_and_time(const RunData& run, const RowCounts& rows) {
  return describe_rows(rows) +
         (run.info.has_times() ? " in " + format_duration(run.window().length()) : "");
}

std::string describe_prefill_rounds(const Summary& summary) {
  const auto rounds = summary.overall.figures.distribution(naming(Metric::prefill_rounds));
  if (!rounds) return "";
  return fmt::format("{} rounds a request on average, and up to {:.0f}",
                     format_number(rounds->mean), rounds->max);
}

std::string describe_never_due(const Delivery& delivery) {
  if (delivery.never_due.value_or(0) == 0) return "";
  return fmt::format("Left out of the verdict: {} that did not become due within the duration.",
                     count_of(delivery.never_due.value_or(0), "row"));
}

std::string describe_slots(const RunInfo& info, const SlotUse& slots) {
  return fmt::format("{:.1f} of {} at work, on average", slots.working(),
                     count_of(info.total_concurrency(), info.load.pacing.lanes ? "lane" : "slot"));
}

std::string verdict_word(const RunData& run, const Verdict& verdict) {
  if (verdict.is_valid() && run.info.simulation) return "SIMULATED";
  if (verdict.is_valid()) return run.is_from_other_tool() ? "NO CHECK FAILED" : "VALID";
  const std::string prefix = run.info.simulation ? "SIMULATED: " : "";
  if (verdict.is_sound()) return prefix + "OBJECTIVE MISSED";
  return prefix + (verdict.partial ? "INVALID (partial)" : "INVALID");
}

Tone verdict_tone(const Summary& summary) {
  const Verdict& verdict = summary.verdict;
  const bool has_objective = std::ranges::count(verdict.checks, CheckId::slo, &Check::id) > 0;
  if (verdict.is_valid() && (has_objective || summary.causes.episodes.empty())) return Tone::good;
  return verdict.is_sound() ? Tone::warning : Tone::bad;
}

std::string describe_miss(const RunData& run, const Verdict& verdict) {
  if (verdict.is_valid() || !verdict.is_sound()) return "";
  return std::ranges::find(verdict.checks, CheckId::slo, &Check::id)->detail +
         (run.info.simulation ? "." : ". The measurement itself is sound.");
}

std::string describe_cause(const Failure& failure) {
  return fmt::format("{}{}", name_of(failure.cause),
                     failure.code ? fmt::format(" {}", *failure.code) : "");
}

std::string describe_goodput(const Summary& summary) {
  const Figures& figures = summary.overall.figures;
  if (!figures.scalar(total::good_requests)) return "";
  return fmt::format("{} req/s: {} of the requests met their objectives",
                     format_known(figures.scalar(total::goodput)),
                     format_share(summary.good_share()));
}

std::vector<std::string> describe_shortfalls(const std::optional<Shortfalls>& shortfalls) {
  const auto [all, in_prefill] = shortfalls.value_or(Shortfalls());
  std::vector<std::string> lines;
  if (all.requests > 0) {
    lines.push_back(fmt::format("{} got fewer hits than the trace allows, by {} in all",
                                count_of(all.requests, "request"), count_of(all.tokens, "token")));
  }
  if (in_prefill.requests > 0) {
    lines.push_back(
        fmt::format("for {} of them ({}), another request was still prefilling the prefix",
                    format_count(in_prefill.requests), count_of(in_prefill.tokens, "token")));
  }
  return lines;
}

std::string describe_unreported(const RunData& run) {
  if (run.cache_reported || run.info.server.claims_fresh_hits)
    return "n/a reported (the replies' counts cannot be right)";
  return "not reported (vLLM: --enable-prompt-tokens-details, SGLang: --enable-cache-report)";
}

std::string describe_merge(const Merged& merged) {
  return fmt::format("Merged from {}, with a start skew of {}.", count_of(merged.shards, "shard"),
                     merged.start_skew ? format_duration(*merged.start_skew) : "n/a");
}

}  // namespace replay
