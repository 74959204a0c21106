#include "ingest/agents/messages.hpp"

#include <algorithm>

namespace replay {
namespace {

/// How a turn's prompt follows from the one before, in blocks.
struct Growth {
  uint32_t kept = 0;
  uint32_t reply = 0;     // At most this many of the new ones are the assistant's.
  bool adds_text = true;  // Any block or token beyond the kept ones.
};

std::vector<Growth> growth_of(const Chain& chain, const PrefixTree& blocks, uint32_t block_size,
                              std::span<const AgentTurn> turns) {
  std::vector<Growth> growth(turns.size());
  std::vector<size_t> authors{0};  // The turns that brought the blocks of the latest prompt.
  for (size_t k = 1; k < turns.size(); ++k) {
    const uint32_t length = turns[k].blocks.length;
    const bool has_tail = chain.requests[k]->input_length > length * block_size;
    Growth& step = growth[k];
    step.kept = blocks.shared_length(turns[k - 1].blocks, turns[k].blocks);
    step.adds_text = has_tail || length > step.kept;
    while (authors.size() > 1 && growth[authors.back()].kept >= step.kept) authors.pop_back();
    if (!step.adds_text) {
      // A prompt must end in a user message, so the last block that it keeps cannot be a reply's.
      Growth& author = growth[authors.back()];
      author.reply = std::min(author.reply, step.kept - 1 - author.kept);
      continue;
    }
    const uint32_t recorded = (chain.requests[k - 1]->output_length + block_size - 1) / block_size;
    step.reply = std::min(recorded, length - step.kept - (has_tail ? 0 : 1));
    authors.push_back(k);
  }
  return growth;
}

}  // namespace

void lay_out_messages(const Chain& chain, const PrefixTree& blocks, uint32_t block_size,
                      std::span<AgentTurn> turns, std::vector<Message>& messages) {
  const std::vector<Growth> growth = growth_of(chain, blocks, block_size, turns);
  std::vector<uint32_t> prompt;  // Into `messages`.
  const auto add = [&](Speaker speaker, uint32_t first_block) {
    messages.push_back(
        {speaker, first_block, prompt.empty() ? std::nullopt : std::optional(prompt.back())});
    prompt.push_back(static_cast<uint32_t>(messages.size() - 1));
  };
  for (size_t k = 0; k < turns.size(); ++k) {
    uint32_t block = growth[k].kept;
    while (!prompt.empty() && messages[prompt.back()].first_block >= block) prompt.pop_back();
    const bool has_user =
        prompt.size() > 1 || (!prompt.empty() && messages[prompt[0]].speaker == Speaker::user);
    if (k == 0) {
      block = std::min(chain.system_blocks, turns[k].blocks.length);
      if (block > 0) add(Speaker::system, 0);
    } else if (has_user && growth[k].reply > 0) {
      add(Speaker::assistant, block);
      block += growth[k].reply;
    }
    if (chain.requests[k]->input_length > block * block_size) add(Speaker::user, block);
    turns[k].last_message = prompt.back();
    turns[k].message_count = static_cast<uint32_t>(prompt.size());
  }
}

}  // namespace replay
