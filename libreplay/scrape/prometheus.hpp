#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

using Labels = std::map<std::string, std::string, std::less<>>;

struct Sample {
  std::string name;
  Labels labels;
  double value = 0;  // May be NaN or infinite.
};

/// What the TYPE and HELP lines say of a name.
struct Family {
  std::string type;
  std::string help;

  bool operator==(const Family&) const = default;
};

using Families = std::map<std::string, Family, std::less<>>;

struct Exposition {
  std::vector<Sample> samples;
  Families families;
};

/// Reads Prometheus's text format, or OpenMetrics. Throws an Error that names the line for anything
/// else, a body that is cut short included: half a scrape would read as series that are gone.
Exposition parse_exposition(std::string_view text);

/// Equal for equal labels, and for no others.
std::string key_of(const Labels& labels);

/// "a_x" for a:x, a_x, a:x_total and a_x_total, which are spellings of one counter.
std::string canonical_metric_name(std::string_view name);

}  // namespace replay
