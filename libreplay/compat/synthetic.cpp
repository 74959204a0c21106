#include "compat/synthetic.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/log.hpp"

namespace replay {
namespace {

constexpr uint32_t default_isl = 550;
constexpr uint32_t default_entries = 100;
constexpr uint32_t default_requests = 10;

/// "256" or "256|10".
Normal as_normal(std::string_view text) {
  const auto parts = split(text, '|');
  return {static_cast<double>(as_tokens(trim(parts.front()))),
          parts.size() > 1 ? as_amount(trim(parts.back())) : 0};
}

/// "128,64:25;512|20,128:75", or "[(128,64):25,(512,128):75]".
std::vector<FixedLoad::Lengths> as_mix(std::string_view given) {
  std::string text(given);
  std::erase(text, ' ');
  replace_all(text, ",(", ";");
  std::erase_if(text, [](char c) { return contains("[]()", {&c, 1}); });
  std::vector<FixedLoad::Lengths> mix;
  for (const std::string_view item : split(text, ';')) {
    if (item.empty()) continue;
    const auto parts = split(item, ':');
    const auto lengths = split(parts.front(), ',');
    if (parts.size() != 2 || lengths.size() != 2 || contains(item, "{"))
      fail("{} is not ISL,OSL:PERCENT; write it as 128,64:25;512,128:75", in_quotes(item));
    mix.push_back({as_normal(lengths[0]), as_normal(lengths[1]), parse_positive(parts[1])});
  }
  if (mix.empty()) fail("the value is empty; write it as 128,64:25;512,128:75");
  return mix;
}

uint32_t as_tokens_or_none(std::string_view text) {
  return static_cast<uint32_t>(parse_count(text, 0, limits::tokens));
}

}  // namespace

bool lacks_dataset(const AiperfSettings& settings) {
  return !settings.contains("dataset.path") && !settings.contains("dataset.records") &&
         !settings.contains("dataset.dataset") && !settings.contains("dataset.hf_weka_dataset");
}

void apply_synthetic(const SettingReader& read, RunSpec& spec) {
  std::string type;
  read("dataset.type", type, as_choice);
  const auto shapes_rows = [](const auto& entry) {
    const AiperfOption& option = *find_option(entry.first);
    return option.effect == AiperfOption::Effect::on_synthetic &&
           !changes_nothing(option, entry.second);
  };
  const auto shaping = std::ranges::find_if(read.settings, shapes_rows);
  if (!lacks_dataset(read.settings)) {
    if (shaping != read.settings.end())
      fail("{}: is for synthetic rows, and a dataset is named too; keep one of the two",
           shaping->second.place);
    return;
  }
  // `replay run` may take its trace from the command line.
  const bool is_implied = spec.aiperf.in_force && !read.has("scenario");
  if (type != "synthetic" && shaping == read.settings.end() && !is_implied) return;
  if (read.has("dataset.format") || (!type.empty() && type != "synthetic"))
    fail("{}: it has no file; give one with --input-file",
         read.place_of(read.has("dataset.format") ? "dataset.format" : "dataset.type"));

  if (read.has("phase.type") && spec.pacing.timing == Timing::timestamps)
    fail("{}: synthetic rows have no timestamps; give a trace with --input-file, or remove this",
         read.place_of("phase.type"));
  FixedLoad& load = spec.trace.synthetic;
  load.adds_prefixes = true;
  load.lengths.input.mean = default_isl;
  read("dataset.isl", load.lengths.input.mean, as_tokens);
  read("dataset.isl.stddev", load.lengths.input.deviation, as_amount);
  read("dataset.sequence_distribution", load.mix, as_mix);
  read("dataset.prefix_prompts.shared_system_length", load.shared_prefix, as_tokens_or_none);
  read("dataset.prefix_prompts.user_context_length", load.own_context, as_tokens_or_none);
  read("dataset.prefix_prompts.length", load.pooled_prefix, as_tokens_or_none);
  read("dataset.prefix_prompts.pool_size", load.pool_size, as_tokens_or_none);
  read("dataset.turns", load.turns.mean, [](std::string_view text) {
    return static_cast<double>(parse_count(text, 1, limits::synthetic_turns));
  });
  read("dataset.turns.stddev", load.turns.deviation, as_amount);
  read("dataset.turn_delay", load.delay_ms.mean, as_amount);
  read("dataset.turn_delay.stddev", load.delay_ms.deviation, as_amount);
  read("dataset.turn_delay_ratio", load.delay_factor, as_amount);
  if ((load.pooled_prefix > 0) != (load.pool_size > 0))
    fail(
        "a pool of prefixes needs both --num-prefix-prompts and --prompt-prefix-length; give both");

  // As in AIPerf, a flag's count is also the dataset's size, and a file's is not.
  Pacing& pacing = spec.pacing;
  const auto is_flag = [&](const char* key) {
    return read.has(key) && !read.settings.find(key)->second.from_file;
  };
  if (!is_flag("phase.requests") && !is_flag("phase.sessions"))
    load.conversations = default_entries;
  read("dataset.entries", load.conversations, as_number_of);
  if (!pacing.max_rows && !pacing.max_conversations && !spec.pacing.duration && is_implied) {
    pacing.max_rows = default_requests;

    log::notice("as in AIPerf, 10 requests are sent, since no count or duration is given");
  }
  if (!spec.pacing.rate) spec.pacing.concurrency = spec.pacing.concurrency.value_or(1);
}

}  // namespace replay
