#include "report/conversion_report.hpp"

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "page/page.hpp"
#include "report/misses.hpp"

namespace replay {
namespace {

std::optional<double> share_of_prompts(const LogSharing& sharing, std::optional<uint64_t> tokens) {
  if (!tokens || sharing.lacks_tokens()) return std::nullopt;
  return ratio(static_cast<double>(*tokens), static_cast<double>(sharing.prompt_tokens));
}

/// Unknown if the log tells nothing of its prompts, or contradicts itself.
std::optional<double> shared_share(const Conversion& conversion) {
  const LogSharing& sharing = conversion.sharing;
  if (sharing.unknown_prompts == conversion.requests || sharing.is_contradicted())
    return std::nullopt;
  return share_of_prompts(sharing, sharing.shared_tokens);
}

/// Lines under one label.
struct Topic {
  std::vector<GridRow>& rows;
  std::string label;

  void add(std::string text) { rows.push_back({std::exchange(label, ""), std::move(text)}); }
  /// `text` has {} for the count.
  void add_if_any(uint64_t requests, std::string_view text) {
    if (requests > 0) add(fmt::format(fmt::runtime(text), count_of(requests, "request")));
  }
};

void add_sharing(std::vector<GridRow>& facts, const Conversion& conversion) {
  const LogSharing& sharing = conversion.sharing;
  Topic topic{facts, "sharing"};
  if (const auto share = shared_share(conversion)) {
    topic.add(fmt::format("{} of the prompt tokens were sent before, in blocks of {}",
                          format_percent(*share), conversion.block_size));
  } else {
    topic.add(sharing.is_contradicted()
                  ? "unknown: the log's counts contradict its text"
                  : "unknown: the log has no prompts, so the rows share nothing");
  }
  if (sharing.unknown_prompts < conversion.requests)
    topic.add_if_any(sharing.unknown_prompts, "unknown for {} whose prompt the log lacks or hides");
  topic.add_if_any(sharing.prompts_by_cached_tokens,
                   "taken from the logged cached tokens for {}; more may have been sent before");
  topic.add_if_any(sharing.cut_prompts,
                   "the log has cut the text of {}; cuts of one length between equal text are "
                   "taken to be equal, and others to differ");
  if (const auto cached = share_of_prompts(sharing, sharing.cached_tokens))
    topic.add(fmt::format("the log counts {} of them as cached", format_percent(*cached)));
  Topic missed{facts, "misses"};
  for (std::string& line : describe_misses(conversion.misses.value_or(Misses())))
    missed.add(std::move(line));
}

void add_checks(std::vector<GridRow>& facts, const LogSharing& sharing) {
  Topic topic{facts, "warning"};
  const auto add = [&](const LogSharing::Mismatch& mismatch, std::string_view text) {
    if (mismatch.requests > 0)
      topic.add(fmt::format(fmt::runtime(text), count_of(mismatch.requests, "request"),
                            format_count(mismatch.logged), format_count(mismatch.found)));
  };
  add(sharing.too_little_text,
      "the usage of {} counts {} prompt tokens, and the text has only about {}, so it is not used; "
      "if the log has the rest, name it with --map system=PATH or tools=PATH");
  add(sharing.too_much_text,
      "the usage of {} counts only {} prompt tokens, and the text has about {}; if cached tokens "
      "stand apart, add them with --map input_length=A+B");
  add(sharing.too_many_cached,
      "the log counts {1} cached tokens for {0} whose text shares only {2}, so it lacks some "
      "requests or some text; the trace follows the cached tokens");
}

}  // namespace

Page conversion_page(const Conversion& conversion, const ConvertOptions& options) {
  const bool has_turns = conversion.conversations < conversion.requests;
  const LogSharing& sharing = conversion.sharing;
  std::vector<GridRow> facts{
      {"requests",
       fmt::format("{}{}, over {}{}", format_count(conversion.requests),
                   has_turns ? " in " + count_of(conversion.conversations, "conversation") : "",
                   format_duration(conversion.span), options.rate ? " at the --rate" : "")},
      {"tokens", fmt::format("{} in, {} out",
                             sharing.lacks_tokens() ? "n/a" : format_count(sharing.prompt_tokens),
                             conversion.unknown_outputs == conversion.requests
                                 ? "n/a"
                                 : format_count(conversion.output_tokens))}};
  add_sharing(facts, conversion);
  add_checks(facts, sharing);
  Topic skipped{facts, "skipped"};
  for (size_t i = 0; i < skip_names.size(); ++i) {
    const auto& [rows, first_place] = conversion.skipped.at(i);
    if (rows > 0)
      skipped.add(
          fmt::format("{} (first at {})", describe_skip(static_cast<Skip>(i), rows), first_place));
  }
  if (!skipped.label.empty()) skipped.add("nothing");
  Topic estimated{facts, "estimated"};
  estimated.add_if_any(conversion.estimated_inputs, "the prompt's length for {}, from its text");
  estimated.add_if_any(conversion.estimated_outputs, "the reply's length for {}, from its text");
  estimated.add_if_any(conversion.outputs_from_limit,
                       "the reply's length for {}, as its max_tokens; real replies are shorter");
  if (!estimated.label.empty()) estimated.add("no length");
  Topic notes{facts, "note"};
  notes.add_if_any(conversion.unknown_outputs,
                   "the reply's length is unknown for {}; give a run --osl for those");
  notes.add_if_any(sharing.appended_turns,
                   "the history is sent in front of {}, as in the original trace");
  notes.add_if_any(conversion.with_choices,
                   "{} asked for several choices; output_length is that of one");
  notes.add_if_any(conversion.unlinked_turns,
                   "{} extended an earlier one; --turns prefix makes conversations of them");
  notes.add_if_any(conversion.overlapping_turns,
                   "{} overlapped another of the same session, and so began a conversation");
  if (conversion.models > 1)
    notes.add(
        fmt::format("the requests went to {}; --model keeps one, and --map kind=PATH labels "
                    "them",
                    count_of(conversion.models, "model")));
  if (conversion.span == 0ns && conversion.conversations > 1)
    notes.add("all requests have the same time; check the log's times, or pass --rate");
  Section section{.title = fmt::format("Converted {}", conversion.format),
                  .shown = Shown::everywhere};
  section.add(Grid{.rows = std::move(facts), .text_columns = 2});
  return {.sections = {std::move(section)}};
}

std::string conversion_json(const Conversion& conversion) {
  const LogSharing& sharing = conversion.sharing;
  return json_document([&](JsonWriter& json) {
    json.field("format", conversion.format);
    json.field("requests", conversion.requests);
    json.field("conversations", conversion.conversations);
    json.field("duration_s", to_seconds(conversion.span));
    json.field("input_tokens",
               sharing.lacks_tokens() ? std::nullopt : std::optional(sharing.prompt_tokens));
    json.field("output_tokens", conversion.unknown_outputs < conversion.requests
                                    ? std::optional(conversion.output_tokens)
                                    : std::nullopt);
    json.field("block_size", conversion.block_size);
    json.field("ideal_hit_rate", shared_share(conversion));
    json.field("logged_hit_rate", share_of_prompts(sharing, sharing.cached_tokens));
    json.key("cache").object([&] { write_misses(json.key("misses"), conversion.misses); });
    json.key("contradicted").object([&] {
      json.field("usage_above_text", sharing.too_little_text.requests);
      json.field("usage_below_text", sharing.too_much_text.requests);
      json.field("cached_above_shared", sharing.too_many_cached.requests);
    });
    json.key("skipped").object([&] {
      for (size_t i = 0; i < skip_names.size(); ++i)
        json.field(skip_names.at(i), conversion.skipped.at(i).rows);
    });
    json.key("estimated").object([&] {
      json.field("input_length", conversion.estimated_inputs);
      json.field("output_length", conversion.estimated_outputs);
      json.field("output_length_from_max_tokens", conversion.outputs_from_limit);
      json.field("hash_ids_from_cached_tokens", sharing.prompts_by_cached_tokens);
      json.field("hash_ids_from_cut_text", sharing.cut_prompts);
    });
    json.key("unknown").object([&] {
      json.field("output_length", conversion.unknown_outputs);
      json.field("hash_ids", sharing.unknown_prompts);
    });
  });
}

}  // namespace replay
