#pragma once

// --for KIND:NAME=VALUE: the settings of one kind of traffic.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "http/target.hpp"
#include "record/run_info.hpp"

namespace replay {

/// What one kind has in place of the run's settings, or on top of them.
struct KindSpec {
  std::string kind;

  // The rows of a kind that is added: a trace, or synthetic ones at a rate.
  TraceOptions source;
  std::optional<double> rate;
  std::optional<double> copies;

  // Its requests.
  std::optional<std::string> model;
  std::optional<Priority> priority;
  std::optional<std::string> cache_salt;
  std::vector<ExtraField> extra;

  // What answers them.
  std::vector<Url> urls;
  std::vector<Header> headers;
  std::optional<std::string> api_key;
  uint32_t workers = 0;  // Of a simulated pool of its own.

  [[nodiscard]] bool is_added() const {
    return !source.trace.empty() || source.synthetic.is_wanted();
  }
  /// Those of its body. A priority is not among them, as its field depends on the engine.
  [[nodiscard]] std::vector<ExtraField> fields() const;
};

/// "KIND:NAME=VALUE", taken apart.
struct KindSetting {
  std::string kind;
  std::string name;
  std::string value;

  /// Whether values apply together. Further URLs take turns, and other values replace this one.
  [[nodiscard]] bool adds_up() const { return name == "header" || name == "extra"; }
  /// "KIND:NAME".
  [[nodiscard]] std::string subject() const { return kind + ':' + name; }
};

/// Throws an Error that lists the names, and does not quote the value.
KindSetting split_kind_setting(std::string_view text);
/// Changes the kind's spec, which it adds if there is none. `kinds` stay sorted by name. Throws an
/// Error for a bad value.
void set_for_kind(std::vector<KindSpec>& kinds, std::string_view text);
/// The names that --for takes, for its help.
std::string kind_setting_names();

/// Throws an Error for settings of a kind that do not go together.
void check_kind(const KindSpec& kind);
/// For run.json.
std::vector<KindTreatment> treatments_of(const std::vector<KindSpec>& kinds);
/// "chat:priority=high rag:model=big", or "none". It leaves out URLs, in which shards may differ.
std::string describe_treatments(const std::vector<KindTreatment>& kinds);

}  // namespace replay
