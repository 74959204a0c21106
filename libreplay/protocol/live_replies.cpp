#include "protocol/live_replies.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

uint64_t key_of_block(const PromptSpec& prompt, size_t place) {
  return hash_numbers({prompt.seed, prompt.ids[place]});
}

/// The words of `prompt` from token `from` on, and at least one. Up to the next whole block they
/// are those that `key` names.
std::string words_from(PromptSpec prompt, uint32_t from, uint64_t key) {
  const uint32_t block = (from + prompt.block_size - 1) / prompt.block_size;
  const uint32_t end = std::max(prompt.tokens, from + 1);
  const uint32_t resumed = std::min(block * prompt.block_size, end);
  std::string text;
  append_prompt(
      text, {.seed = prompt.seed, .tokens = resumed - from, .row = key, .corpus = prompt.corpus});
  prompt.ids = prompt.ids.subspan(std::min<size_t>(block, prompt.ids.size()));
  prompt.tokens = end - resumed;
  if (prompt.tokens > 0 && !text.empty()) text += ' ';
  append_prompt(text, prompt);
  return text;
}

}  // namespace

void LiveReplies::add(const PromptSpec& asked, const Reply& reply, const PromptSpec& next) {
  constexpr size_t most_bytes = 256 * limits::mebibyte;
  constexpr size_t overhead = 200;
  const size_t block = asked.tokens / asked.block_size;
  // As in any history, the reasoning stands in only for an answer that is missing.
  const std::string& text = trim(reply.answer).empty() ? reply.reasoning : reply.answer;
  if (reply.failure || trim(text).empty() || block >= next.ids.size()) return;
  const double share = static_cast<double>(text.size()) /
                       static_cast<double>(reply.answer.size() + reply.reasoning.size());
  const double tokens = std::round(share * reply.usage.completion.value_or(reply.tokens_shown));

  const std::scoped_lock lock(mutex_);
  // The first stays, as later prompts have it already.
  const uint64_t key = key_of_block(next, block);
  if (by_block_.contains(key)) return;
  by_block_[key] =
      std::make_shared<const Exchange>(Exchange{asked, text, static_cast<uint32_t>(tokens)});
  order_.push_back(key);
  bytes_ += text.size() + overhead;
  for (; bytes_ > most_bytes; order_.pop_front()) {
    bytes_ -= by_block_[order_.front()]->text.size() + overhead;
    by_block_.erase(order_.front());
  }
}

std::string LiveReplies::prompt_with_replies(const PromptSpec& prompt) const {
  std::vector<std::pair<uint64_t, std::shared_ptr<const Exchange>>> exchanges;
  {
    const std::scoped_lock lock(mutex_);
    for (size_t place = 0; place < prompt.ids.size() && !by_block_.empty(); ++place) {
      const auto found = by_block_.find(key_of_block(prompt, place));
      if (found != by_block_.end() &&
          found->second->asked.tokens + found->second->tokens < prompt.tokens)
        exchanges.emplace_back(*found);
    }
  }
  if (exchanges.empty()) return "";

  std::string text;
  uint32_t from = 0;
  uint64_t last_key = 0;
  for (const auto& [key, exchange] : exchanges) {
    const std::string asked = words_from(exchange->asked, from, std::exchange(last_key, key));
    text += takes_messages_
                ? fmt::format(
                      R"({{"role":"user","content":"{}"}},{{"role":"assistant","content":{}}},)",
                      asked, json_string(exchange->text))
                : asked + exchange->text + ' ';
    from = std::max(exchange->asked.tokens, from + 1) + exchange->tokens + turn_tokens_;
  }
  const std::string last = words_from(prompt, from, last_key);
  return takes_messages_ ? fmt::format(R"({}{{"role":"user","content":"{}"}})", text, last)
                         : json_string(text + last);
}

}  // namespace replay
