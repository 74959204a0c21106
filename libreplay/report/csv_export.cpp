#include "report/csv_export.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "page/page.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

/// The two tables of AIPerf's CSV.
struct CsvTables {
  std::string distributions = "Metric,avg,min,max,sum,p1,p5,p10,p25,p50,p75,p90,p95,p99,std\n";
  std::string scalars = "Metric,Value\n";

  void add(std::vector<Figure> figures, std::string_view kind = "") {
    std::ranges::sort(figures, {}, [](const Figure& figure) { return figure.name.tag; });
    for (const auto& [name, value, fraction] : figures) {
      std::string label(name.label);
      if (name.unit != "requests") label += fmt::format(" ({})", name.unit);
      // The kind comes last, so that no spreadsheet takes it for a formula.
      if (!kind.empty()) label = csv_quoted(fmt::format("{} [{}]", label, kind));
      if (const auto* values = std::get_if<Distribution>(&value)) {
        distributions += fmt::format("{},{:.2f},{:.2f},{:.2f},{},{:.2f},{:.2f}\n", label,
                                     values->mean, values->min, values->max,
                                     values->count > 0 ? fmt::format("{:.2f}", values->sum) : "",
                                     fmt::join(values->percentiles, ","), values->deviation);
      } else {
        scalars += fmt::format("{},{:.2f}\n", label, std::get<double>(value));
      }
    }
  }
};

}  // namespace

std::string csv_quoted(std::string text) {
  replace_all(text, "\"", "\"\"");
  return '"' + text + '"';
}

std::string summary_csv(const RunData& run, const Figures& overall, std::span<const Group> kinds) {
  CsvTables tables;
  tables.add(overall.all);
  // Under AIPerf's rules the file has AIPerf's rows alone.
  for (const Group& kind : kinds.first(run.info.aiperf.in_force ? 0 : kinds.size())) {
    Figures figures = kind.figures;
    figures.add({"served_share", "Served Share", "%"}, in_percent(kind.served_share));
    figures.add({"fluidity", "Fluidity", "%"}, in_percent(kind.reading.fluidity));
    if (const auto& stalls = kind.reading.stalls)
      figures.add({"stalled", "Stalled Request Count", "requests"},
                  static_cast<double>(stalls->requests));
    tables.add(figures.all, kind.name);
  }
  if (run.info.simulation) tables.scalars += "Source,SIMULATED\n";
  return tables.distributions + '\n' + tables.scalars;
}

}  // namespace replay
