#include "results/verdict/workload.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

constexpr double longest_template = 1024;

/// Sums over the replies whose tokens the server counted. Too few in one do not make up for too
/// many in another.
struct Lengths {
  double asked = 0;
  double missing = 0;
  double extra = 0;
  uint64_t too_short = 0;  // Requests.
  uint64_t too_long = 0;

  /// A request with `difference` tokens more than it asked for. Within `noise` it is only summed.
  void add(double wanted, double difference, double noise = 0) {
    asked += wanted;
    (difference < 0 ? missing : extra) += std::abs(difference);
    if (difference < -noise) ++too_short;
    if (difference > noise) ++too_long;
  }

  [[nodiscard]] double share(double tokens) const { return ratio(tokens, asked).value_or(0); }
  [[nodiscard]] double error() const { return share(missing + extra); }
};

/// How many more tokens the server counted in a prompt whose length we know exactly.
std::optional<double> added_to_prompt(const Record& record) {
  const auto counted = record.metrics[Metric::usage_prompt];
  if (!counted || record.length_guessed || record.input_length == 0) return std::nullopt;
  return *counted - record.input_length;
}

/// By server. A chat template adds the same tokens to every prompt. Unless one server was probed,
/// they are taken to be the median of what was added, within what a template can be.
std::map<uint32_t, double> template_allowances(const RunData& run) {
  const ServerInfo& server = run.info.server;
  if (server.template_tokens && server.urls.size() <= 1 && !run.info.simulation)
    return {{0, std::max(static_cast<double>(*server.template_tokens), 0.0)}};
  std::map<uint32_t, std::vector<double>> added;
  for (const Record* record : run.records) {
    if (const auto tokens = added_to_prompt(*record)) added[record->url_index].push_back(*tokens);
  }

  std::map<uint32_t, double> allowances;
  for (auto& [url, tokens] : added) {
    const double median =
        distribution_of(std::move(tokens)).value_or(Distribution()).percentile(50);
    allowances[url] = std::clamp(median, 0.0, longest_template);
  }
  return allowances;
}

/// A template adds to each of an agent's many messages, and a play's marker comes on top.
double most_added_to_tree_prompt(const RunData& run, const TreePlace& place) {
  constexpr double marker = 24;
  constexpr double per_message = 12;
  const auto probed = run.info.server.template_tokens;
  return (probed ? static_cast<double>(*probed) : longest_template) + marker +
         (per_message * place.message_count);
}

Lengths prompt_lengths(const RunData& run) {
  std::map<uint32_t, double> allowances = template_allowances(run);
  Lengths lengths;
  for (const Record* record : run.records) {
    // The replies in a history are not known in tokens, but our own words in it must all be there.
    if (const auto counted = record->metrics[Metric::usage_prompt];
        counted && record->generated_length > 0) {
      const double least = record->generated_length;
      lengths.add(least, std::min(*counted - least, 0.0), 2 + (0.02 * least));
    }
    const auto added = added_to_prompt(*record);
    if (!added) continue;
    const double length = record->input_length;
    double difference = *added - allowances[record->url_index];
    if (record->tree)
      difference =
          *added -
          std::clamp(*added, 0.0, std::max(most_added_to_tree_prompt(run, *record->tree), 0.0));
    // Our first word may merge with the template, and a row's own tools or schema add to it.
    const bool may_be_longer = record->own_output_rule != LengthRule::exact;
    if (std::abs(difference) <= 2 || (difference > 0 && may_be_longer)) difference = 0;
    lengths.add(length, difference, 2 + (0.02 * length));
  }
  return lengths;
}

/// With `only_broken_rules`, a reply that was free to end early is not short.
Lengths output_lengths(const RunData& run, bool only_broken_rules) {
  const LengthRule usual_rule =
      std::max(run.info.load.body.output_rule(),
               run.info.server.forces_lengths ? LengthRule::exact : LengthRule::at_most);
  Lengths lengths;
  for (const Record* record : run.records) {
    const auto counted = record->metrics[Metric::usage_completion];
    const LengthRule rule = std::max(usual_rule, record->own_output_rule);
    if (!counted || record->output_length == 0 || rule == LengthRule::none) continue;
    const double difference = *counted - record->output_length;
    const bool may_be_short = only_broken_rules && rule == LengthRule::at_most;
    // Some servers count the token that ends the reply.
    lengths.add(record->output_length,
                (may_be_short ? 0 : std::min(difference, 0.0)) + std::max(difference - 1, 0.0));
  }
  return lengths;
}

/// "95% fewer output tokens".
std::string describe_error(const Lengths& lengths, std::string_view tokens) {
  std::vector<std::string> parts;
  if (lengths.missing > 0)
    parts.push_back(format_percent(lengths.share(lengths.missing)) + " fewer");
  if (lengths.extra > 0) parts.push_back(format_percent(lengths.share(lengths.extra)) + " more");
  return fmt::format("{} {}", join(parts, ", and in other requests "), tokens);
}

/// A row's own text is guessed at 4 bytes a token. No tokenizer gets 12 into one on average.
bool seems_truncated(const Record* record) {
  const auto counted = record->metrics[Metric::usage_prompt];
  return counted && *counted < record->own_text_length / 3.0;
}

}  // namespace

std::optional<Check> check_workload(const RunData& run) {
  const double limit = run.info.rules.max_length_error;
  const Lengths input = prompt_lengths(run);
  const Lengths output = output_lengths(run, true);
  const double observed = std::max(input.error(), output.error());
  if (limit >= 1 || observed <= limit) return std::nullopt;

  std::vector<std::string> errors;
  std::vector<std::string> remedies;
  if (input.error() > limit) {
    errors.push_back(describe_error(input, "prompt tokens"));
    remedies.emplace_back(input.missing > input.extra
                              ? "turn off the server's truncation of prompts"
                              : "the server's tokenizer splits our words, or it adds to prompts");
  }
  if (output.error() > limit) {
    errors.push_back(describe_error(output, "output tokens"));
    remedies.emplace_back(
        output.missing > output.extra
            ? "see that the server honours ignore_eos and has room for the replies"
            : "the server disregards the limit, so try --legacy-max-tokens");
  }
  return Check{.id = CheckId::workload,
               .passed = false,
               .observed = observed,
               .limit = limit,
               .detail = fmt::format("the server counted {} than we asked for (at most {})",
                                     join(errors, " and "), format_percent(limit)),
               .remedy = join(remedies, "; ") + "; or allow it with --max-length-error"};
}

std::vector<std::string> warnings_of_lengths(const RunData& run) {
  std::vector<std::string> warnings;
  const Lengths output = output_lengths(run, false);
  if (output.too_short > 0) {
    warnings.push_back(fmt::format(
        "{} ended short of output_length, a shortfall of {} of the output tokens: the server {}",
        count_of(output.too_short, "request"), format_percent(output.share(output.missing)),
        output_lengths(run, true).too_short > 0
            ? "disregards ignore_eos or reached its context limit"
            : "was free to stop, as ignore_eos is off or has no effect, or a field allows it"));
  }
  if (output.too_long > 0) {
    warnings.push_back(fmt::format(
        "{} ran past output_length; if the server disregards the limit, try --legacy-max-tokens",
        count_of(output.too_long, "request")));
  }
  if (const Lengths input = prompt_lengths(run); input.too_short + input.too_long > 0) {
    warnings.push_back(fmt::format(
        "the server counted the prompts of {} over 2% off input_length: it truncates them, or its "
        "tokenizer splits our words",
        count_of(input.too_short + input.too_long, "request")));
  }
  if (const auto cut = std::ranges::count_if(run.records, seems_truncated); cut > 0) {
    warnings.push_back(
        fmt::format("the server counted under a third of the tokens that the rows' own text seems "
                    "to have, in {}: it truncates prompts, and so did less work",
                    count_of(static_cast<uint64_t>(cut), "request")));
  }
  return warnings;
}

}  // namespace replay
