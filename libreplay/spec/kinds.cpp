#include "spec/kinds.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

struct KindOption {
  std::string_view name;
  void (*set)(KindSpec&, std::string_view);
};

uint32_t parse_tokens(std::string_view text, uint32_t least = 1) {
  return static_cast<uint32_t>(parse_count(text, least, limits::tokens));
}

Priority parse_priority(std::string_view text) {
  if (const auto priority = enum_named<Priority>(lower_case(text))) return *priority;
  fail("{} is not a priority; use high, normal or low, or send a number of your own with extra",
       in_quotes(text));
}

constexpr auto kind_options = [] {
  using Text = std::string_view;
  return std::to_array<KindOption>({
      {"model", [](KindSpec& kind, Text text) { kind.model = parse_text(text); }},
      {"priority", [](KindSpec& kind, Text text) { kind.priority = parse_priority(text); }},
      {"cache-salt", [](KindSpec& kind, Text text) { kind.cache_salt = parse_text(text); }},
      {"extra", [](KindSpec& kind, Text text) { merge_extra(kind.extra, text); }},
      {"url", [](KindSpec& kind, Text text) { kind.urls.push_back(parse_url(text)); }},
      {"header", [](KindSpec& kind, Text text) { set_header(kind.headers, parse_header(text)); }},
      {"api-key", [](KindSpec& kind, Text text) { kind.api_key = parse_api_key(text); }},
      {"workers",
       [](KindSpec& kind, Text text) {
         kind.workers = static_cast<uint32_t>(parse_count(text, 0, limits::workers));
       }},
      {"copies",
       [](KindSpec& kind, Text text) {
         kind.copies = to_number(text) == 0.0 ? 0 : parse_positive(text);
       }},
      {"trace", [](KindSpec& kind, Text text) { kind.source.trace = parse_text(text); }},
      {"sha256", [](KindSpec& kind, Text text) { kind.source.sha256 = parse_sha256(text); }},
      {"block-size",
       [](KindSpec& kind, Text text) { kind.source.block_size = parse_tokens(text); }},
      {"isl", [](KindSpec& kind,
                 Text text) { kind.source.synthetic.lengths.input.mean = parse_tokens(text); }},
      {"isl-stddev",
       [](KindSpec& kind, Text text) {
         kind.source.synthetic.lengths.input.deviation = parse_tokens(text, 0);
       }},
      {"osl", [](KindSpec& kind,
                 Text text) { kind.source.synthetic.lengths.output.mean = parse_tokens(text); }},
      {"osl-stddev",
       [](KindSpec& kind, Text text) {
         kind.source.synthetic.lengths.output.deviation = parse_tokens(text, 0);
       }},
      {"shared-prefix",
       [](KindSpec& kind, Text text) {
         kind.source.synthetic.shared_prefix = parse_tokens(text, 0);
       }},
      {"rate", [](KindSpec& kind, Text text) { kind.rate = parse_positive(text); }},
  });
}();

}  // namespace

std::vector<ExtraField> KindSpec::fields() const {
  std::vector<ExtraField> all = extra;
  if (model) set_field(all, {"model", json_string(*model)});
  if (cache_salt) set_field(all, {"cache_salt", json_string(*cache_salt)});
  return all;
}

std::string kind_setting_names() {
  std::vector<std::string> names(kind_options.size());
  std::ranges::transform(kind_options, names.begin(), &KindOption::name);
  return join(names, ", ");
}

KindSetting split_kind_setting(std::string_view text) {
  std::optional<std::string> unknown;
  // A kind may hold colons and equals signs of its own, and so may a value.
  for (size_t equals = 0; (equals = text.find('=', equals + 1)) != std::string_view::npos;) {
    const size_t colon = text.substr(0, equals).rfind(':');
    if (colon == std::string_view::npos || trim(text.substr(0, colon)).empty()) continue;
    std::string name = lower_case(trim(text.substr(colon + 1, equals - colon - 1)));
    std::ranges::replace(name, '_', '-');
    if (std::ranges::count(kind_options, name, &KindOption::name) > 0) {
      return {printable(trim(text.substr(0, colon)), limits::kind_bytes), name,
              std::string(trim(text.substr(equals + 1)))};
    }
    // What follows the first equals sign may be a secret.
    if (equals == text.find('=')) unknown = name;
  }
  if (unknown)
    fail("{} is not a setting of a kind; there are {}", in_quotes(*unknown), kind_setting_names());
  fail("the value is not KIND:NAME=VALUE; write it as chat:priority=high");
}

void set_for_kind(std::vector<KindSpec>& kinds, std::string_view text) {
  const KindSetting setting = split_kind_setting(text);
  auto kind = std::ranges::lower_bound(kinds, setting.kind, {}, &KindSpec::kind);
  if (kind == kinds.end() || kind->kind != setting.kind) {
    if (kinds.size() == limits::kinds)
      fail("over {} kinds are named; give alike traffic one kind", limits::kinds);
    kind = kinds.insert(kind, {setting.kind});
  }
  try {
    std::ranges::find(kind_options, setting.name, &KindOption::name)->set(*kind, setting.value);
  } catch (const Error& error) {
    fail("{}: {}", setting.subject(), error.what());
  }
}

void check_kind(const KindSpec& kind) {
  const auto refuse = [&](bool is_wrong, std::string_view why) {
    if (is_wrong) fail("--for {}: {}", kind.kind, why);
  };
  const TraceOptions& source = kind.source;
  const auto& [input, output, weight] = source.synthetic.lengths;
  const bool is_synthetic = kind.rate || input.mean + input.deviation + output.mean +
                                                 output.deviation + source.synthetic.shared_prefix >
                                             0;
  refuse(is_synthetic && !source.trace.empty(),
         "its rows come from a trace, or else from isl, osl and rate; leave one out, and change a "
         "trace's load with copies");
  refuse(is_synthetic && (!kind.rate || input.mean == 0 || output.mean == 0),
         "a synthetic kind needs all of isl, osl and rate; a kind of the trace takes none of them, "
         "and copies changes its load");
  refuse(kind.rate > limits::rate, "the rate is over the limit of 1,000,000 a second; lower it");
  refuse(source.trace.empty() && (source.sha256 || source.block_size),
         "sha256 and block-size are about a trace of its own; give that too");
  refuse(source.trace == "-", "only the run's own trace can come from standard input; give a file");
  refuse(kind.priority && !field_named(kind.extra, "priority").empty(),
         "priority and extra both give a priority; leave one out");
}

std::vector<KindTreatment> treatments_of(const std::vector<KindSpec>& kinds) {
  std::vector<KindTreatment> treatments;
  std::vector<std::string> salts;
  for (const KindSpec& kind : kinds) {
    KindTreatment treatment{kind.kind};
    const auto add = [&](const char* name, std::string_view value) {
      std::string& values = treatment.settings[name];
      values += fmt::format("{}{}", values.empty() ? "" : ", ", printable(value, 200));
    };
    if (kind.model) add("model", *kind.model);
    if (kind.priority) add("priority", name_of(*kind.priority));
    if (kind.cache_salt) {
      const auto known = std::ranges::find(salts, *kind.cache_salt);
      add("cache-salt", fmt::format("#{}", known - salts.begin() + 1));
      if (known == salts.end()) salts.push_back(*kind.cache_salt);
    }
    for (const ExtraField& field : kind.extra) add("extra", field.name);
    for (const Url& url : kind.urls) add("url", url.shown());
    for (const Header& header : kind.headers) add("header", header.name);
    if (kind.workers > 0) add("workers", std::to_string(kind.workers));
    if (!treatment.settings.empty()) treatments.push_back(std::move(treatment));
  }
  return treatments;
}

std::string describe_treatments(const std::vector<KindTreatment>& kinds) {
  std::vector<std::string> parts;
  for (const auto& [kind, settings] : kinds) {
    for (const auto& [name, value] : settings) {
      if (name != "url") parts.push_back(fmt::format("{}:{}={}", kind, name, value));
    }
  }
  return parts.empty() ? "none" : join(parts, " ");
}

}  // namespace replay
