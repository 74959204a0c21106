#pragma once

// The notation in which spec/table.cpp declares settings.

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <fmt/ranges.h>

#include "base/enums.hpp"
#include "base/text.hpp"
#include "record/fields.hpp"
#include "spec/settings.hpp"

namespace replay::declare {

/// The struct of this type inside a spec. A setting is a member of one of these.
template <typename Part>
Part& part_of(RunSpec& spec) {
  FixedLoad& synthetic = spec.trace.synthetic;
  return std::get<Part&>(std::tie(spec, spec.trace, spec.trace.shaping, synthetic,
                                  synthetic.lengths.input, spec.pacing, spec.lanes, spec.warmup,
                                  spec.body, spec.http, spec.http.tls, spec.stub, spec.stub.faults,
                                  spec.cache, spec.metrics, spec.rules, spec.output));
}

/// The same inside what a run records.
template <typename Part, typename Info>
  requires std::same_as<std::remove_const_t<Info>, RunInfo>
auto& part_of(Info& info) {
  if constexpr (std::same_as<Part, LaneOptions>) {
    return *info.load.pacing.lanes;
  } else {
    using Wanted = std::conditional_t<std::is_const_v<Info>, const Part, Part>;
    return std::get<Wanted&>(std::tie(info, info.load, info.load.body, info.load.pacing,
                                      info.load.warmup, info.rules, info.server.metrics));
  }
}

template <typename T>
struct Plain {
  using Type = T;
};
template <typename T>
struct Plain<std::optional<T>> {
  using Type = T;
};
/// `T` without std::optional.
template <typename T>
using PlainType = Plain<T>::Type;

/// A value as help and messages show it.
template <typename T>
std::string text_of(const T& value) {
  if constexpr (!std::same_as<PlainType<T>, T>) {
    return value ? text_of(*value) : "none";
  } else if constexpr (NamedEnum<T>) {
    return std::string(name_of(value));
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "on" : "off";
  } else if constexpr (std::same_as<T, double>) {
    return format_plain(value, 12);
  } else if constexpr (std::same_as<T, Nanos>) {
    return text_of(to_seconds(value)) + " s";
  } else if constexpr (std::same_as<T, ExtraField>) {
    return value.name + '=' + value.json;
  } else if constexpr (std::integral<T> || std::same_as<T, std::string>) {
    return fmt::to_string(value);
  } else {  // A list, whose order means nothing.
    std::vector<std::string> texts(value.size());
    std::ranges::transform(value, texts.begin(), text_of<typename T::value_type>);
    std::ranges::sort(texts);
    return texts.empty() ? "none" : join(texts, ", ");
  }
}

/// The same as a flag takes it: "250ms", "30s", "1h".
inline std::string default_text(Nanos time) {
  if (time >= 1h) return text_of(to_seconds(time) / 3600) + "h";
  return time >= 1s || time == 0ns ? text_of(to_seconds(time)) + "s" : text_of(to_ms(time)) + "ms";
}
template <typename T>
std::string default_text(const T& value) {
  if constexpr (std::same_as<PlainType<T>, T>) {
    return text_of(value);
  } else {
    return default_text(value.value());
  }
}

/// What a setting of this type takes, unless its declaration says otherwise.
template <typename T>
T parse_as_usual(std::string_view text) {
  if constexpr (std::same_as<T, bool>) {
    return true;
  } else if constexpr (std::same_as<T, double>) {
    return parse_positive(text);
  } else if constexpr (std::same_as<T, Nanos>) {
    return parse_positive_duration(text);
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(parse_count(text, 0, std::numeric_limits<T>::max()));
  } else if constexpr (NamedEnum<T>) {
    if (const auto value = enum_named<T>(text)) return *value;
    fail("{} is unknown; use {}", in_quotes(text), fmt::join(enum_names<T>, " or "));
  } else {
    return parse_text(text);
  }
}

template <typename T>
concept ParsedAsUsual = std::is_arithmetic_v<T> || NamedEnum<T> || std::same_as<T, Nanos> ||
                        std::same_as<T, std::string> || std::same_as<T, fs::path>;

/// One value in run.json. A release that did not have the setting wrote none.
void record_value(auto& io, std::string_view key, auto& value) {
  using T = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::same_as<T, std::vector<ExtraField>>) {
    io.list(key, value, [](auto& item, auto& field) {
      item("name", field.name);
      item("json", field.json);
    });
  } else if constexpr (std::same_as<T, std::vector<Slo>>) {
    io.list(key, value, [](auto& item, auto& slo) {
      item("kind", slo.kind);
      item.or_default("except_kinds", slo.except_kinds);
      item.choice("metric", slo.metric, metric_tags);
      item("percentile", slo.rank);
      item("limit", slo.limit);
      item("needs_value", slo.needs_value);
    });
  } else if constexpr (std::same_as<PlainType<T>, T>) {
    io.or_default(key, value);
  } else {
    io(key, value);
  }
}

/// A setting that is being declared for the member `T Part::*`.
template <typename Part, typename T>
class Declaration {
 public:
  Declaration(std::string_view names, std::string_view value, T Part::* member) : member_(member) {
    setting_.names = names;
    setting_.value = value;
  }

  // How the flag's value is read.

  Declaration& parsed_by(auto parse) {
    return applied_by([member = member_, parse](RunSpec& spec, std::string_view text) {
      part_of<Part>(spec).*member = parse(text);
    });
  }
  Declaration& range(uint64_t min, uint64_t max) {
    return parsed_by([min, max](std::string_view text) {
      return static_cast<PlainType<T>>(parse_count(text, min, max));
    });
  }
  /// For a switch.
  Declaration& sets(T value) {
    return parsed_by([value](std::string_view /*text*/) { return value; });
  }
  /// For a flag that does more than to store its value.
  Declaration& applied_by(std::function<void(RunSpec&, std::string_view)> apply) {
    setting_.apply = std::move(apply);
    return *this;
  }
  /// Each use of the flag adds an item to the list. The first drops those of a scenario file.
  Declaration& lists(auto parse) {
    return repeatable().applied_by([member = member_, flag = std::string(setting_.flag()), parse](
                                       RunSpec& spec, std::string_view text) {
      T& items = part_of<Part>(spec).*member;
      if (!spec.has(flag)) items.clear();
      items.push_back(parse(text));
    });
  }
  Declaration& repeatable() { return with(&Setting::repeatable, true); }

  // Where it applies.

  /// In place of the commands of its section.
  Declaration& only(CommandSet commands) { return with(&Setting::commands, commands); }
  Declaration& role(SettingRole role) { return with(&Setting::role, role); }
  Declaration& needs(Need need) {
    setting_.needs.push_back(need);
    return *this;
  }

  // What is kept of it.

  Declaration& in_command(InCommand form) { return with(&Setting::in_command, form); }
  /// run.json has it under `key`, which by default is the flag's name, with "_ns" for a time.
  Declaration& recorded(std::string_view key = "") { return recorded_from(member_, key); }
  /// The same for a value that the run keeps in another struct.
  template <typename Kept, typename Value>
  Declaration& recorded_from(Value Kept::* member, std::string_view key = "") {
    Recorded& recorded = setting_.recorded.emplace();
    recorded.key = key;
    if (key.empty()) {
      recorded.key = setting_.flag().substr(2);
      std::ranges::replace(recorded.key, '-', '_');
      if (std::same_as<PlainType<Value>, Nanos>) recorded.key += "_ns";
    }
    recorded.of_lanes = std::same_as<Kept, LaneOptions>;
    recorded.write = [member](FieldWriter& io, std::string_view name, const RunInfo& info) {
      record_value(io, name, part_of<Kept>(info).*member);
    };
    recorded.read = [member](FieldReader& io, std::string_view name, RunInfo& info) {
      record_value(io, name, part_of<Kept>(info).*member);
    };
    return *this;
  }
  /// It is recorded, and `compare`, `merge` and resuming call it `label` where it differs.
  Declaration& shapes_load(std::string_view label, std::string_view key = "") {
    Recorded& kept = *recorded(key).setting_.recorded;
    kept.load_label = label;
    kept.text = [member = member_](const RunInfo& info) {
      return text_of(part_of<Part>(info).*member);
    };
    return *this;
  }

  // One of these ends the declaration.

  Setting help(std::string_view text) {
    if constexpr (ParsedAsUsual<PlainType<T>>) {
      if (!setting_.apply) parsed_by(parse_as_usual<PlainType<T>>);
    }
    return with(&Setting::help, std::string(text)).setting_;
  }
  /// The help gets the member's initial value as the default.
  Setting help_with_default(std::string_view text) {
    return help(fmt::format("{} (default {})", text, default_text(Part().*member_)));
  }
  Setting without_flag() { return setting_; }

 private:
  template <typename Field>
  Declaration& with(Field Setting::* field, Field value) {
    setting_.*field = std::move(value);
    return *this;
  }

  T Part::* member_;
  Setting setting_;
};

/// A flag with a value, such as setting("--speed", "X", &Pacing::speed).
template <typename Part, typename T>
Declaration<Part, T> setting(std::string_view names, std::string_view value, T Part::* member) {
  return {names, value, member};
}

/// A flag with no value.
template <typename Part, typename T>
Declaration<Part, T> toggle(std::string_view names, T Part::* member) {
  return {names, "", member};
}

/// A part of the load that no flag of `run` sets by itself, and that run.json has under `key`.
template <typename Part, typename T>
Setting load_value(std::string_view key, T Part::* member, std::string_view label) {
  return Declaration<Part, T>("", "", member).shapes_load(label, key).without_flag();
}

}  // namespace replay::declare
