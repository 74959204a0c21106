#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scrape/history.hpp"

namespace replay {

/// An endpoint and a label set: the unit whose counters are checked before anything is summed.
struct Domain {
  size_t source = 0;
  std::string labels;

  auto operator<=>(const Domain&) const = default;
};

/// A counter's increase in each domain. NaN stands for one that is not a count.
using Amounts = std::map<Domain, double>;

double total_of(const Amounts& amounts);
Amounts operator+(Amounts first, const Amounts& second);

/// A series, with the endpoint that it came from.
struct Located {
  size_t source = 0;
  const History* history = nullptr;
  const Series* series = nullptr;
  bool spelt_twice = false;
};

/// The series of the first of `names` that any of `sources` has. A name matches in every spelling.
/// Left out are second spellings, and the ranks that repeat one rank's work. A name that begins
/// with "*" has the prefix of Dynamo's frontend there.
std::vector<Located> find_series(std::span<const History> histories,
                                 std::span<const size_t> sources,
                                 const std::vector<std::string_view>& names);

/// As `find_series`, without SGLang's gauges by priority, since it also exports their total. (Its
/// counters by priority have no total.)
std::vector<Located> find_gauges(std::span<const History> histories,
                                 std::span<const size_t> sources,
                                 const std::vector<std::string_view>& names);

/// Some endpoints' counters, over a stretch of the run.
struct Counters {
  /// Which series of a name to take, and how to group them into domains.
  struct Choice {
    std::string_view label;  // It splits the counter into parts, and so is not part of a domain.
    std::function<bool(std::string_view)> wanted;  // Of that label's values; all if unset.
    bool by_endpoint = false;                      // No label is part of a domain.
    bool one_spelling_only = false;                // A counter in two spellings is NaN.
  };

  std::span<const History> histories;
  std::vector<size_t> sources;
  Nanos from = Nanos::min();
  Nanos to = Nanos::max();
  /// Only series for which this is true are counted; it leaves out decode workers, for example.
  std::function<bool(const Located&)> counts;

  /// NaN unless the stretch lies between two scrapes.
  [[nodiscard]] double increase(const Located& found) const;
  [[nodiscard]] Amounts amounts(const std::vector<std::string_view>& names,
                                const Choice& choice) const;
  [[nodiscard]] Amounts amounts(const std::vector<std::string_view>& names) const {
    return amounts(names, {});
  }
  /// The parts of a counter whose `label` is one of `values`.
  [[nodiscard]] Amounts part(std::string_view name, std::string_view label,
                             const std::vector<std::string_view>& values,
                             bool by_endpoint = false) const;
  /// Nothing if there is no such series, or one is not a count.
  [[nodiscard]] std::optional<double> total(const std::vector<std::string_view>& names,
                                            const Choice& choice) const;
  [[nodiscard]] std::optional<double> total(const std::vector<std::string_view>& names) const {
    return total(names, {});
  }
  /// The same counters from the first scrape to the last.
  [[nodiscard]] Counters whole_run() const {
    return {.histories = histories, .sources = sources, .counts = counts};
  }
};

}  // namespace replay
