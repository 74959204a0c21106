#include "protocol/tree_body.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/hash.hpp"
#include "prompt/corpus.hpp"
#include "prompt/prompt.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

/// Small enough to stay in a core's own cache.
constexpr uint32_t text_tokens = 1U << 17U;
constexpr uint32_t longest_stretch = 1024;

constexpr auto message_openings = std::to_array<std::string_view>(
    {R"("role":"system","content":")", R"("role":"user","content":")",
     R"("role":"assistant","content":")"});

}  // namespace

BlockTexts::BlockTexts(uint64_t seed, const Corpus* corpus) : seed_(seed), text_(" ") {
  append_prompt(text_,
                {.seed = seed, .tokens = text_tokens + longest_stretch + 1, .corpus = corpus});
  for (uint32_t at = 0; at < text_.size(); ++at) {
    if (text_[at] == ' ' || is_mark(text_[at])) starts_.push_back(at);
  }
}

void BlockTexts::write(uint64_t key, uint32_t tokens, const auto& write) const {
  constexpr uint32_t own_words = 3;  // They part two blocks at once.
  while (tokens > 0) {
    key = hash_numbers({seed_, key});
    uint64_t bits = key;
    for (uint32_t i = 0; i < own_words && tokens > 0; ++i, --tokens, bits >>= 15U) {
      write(" ");
      write(word(bits & 0x7FFFU));
    }
    const uint32_t count = std::min(tokens, longest_stretch);
    const uint32_t from = starts_[bits % text_tokens];
    write(std::string_view(text_).substr(from, starts_[(bits % text_tokens) + count] - from));
    tokens -= count;
  }
}

TreeBody::TreeBody(const BlockTexts& texts, const Trace& trace, const Row& row, Framing framing)
    : texts_(texts),
      tokens_(row.input_length),
      block_size_(trace.block_size),
      salt_(hash_numbers({trace.salt_of(row)})),
      tail_salt_(hash_numbers({salt_, row.index})),
      blocks_(trace.blocks_of(row)),
      messages_(trace.messages_of(row)),
      framing_(std::move(framing)) {}

/// Writes what stands between the text of the message before and that of this one.
void TreeBody::open_message(size_t place, const auto& write) const {
  const Api& api = api_of(framing_.endpoint);
  const bool has_system_field = !api.system_field.empty();
  const bool system_is_apart =
      has_system_field && messages_.front().speaker == Speaker::system && messages_.size() > 1;
  if (place == 0 && system_is_apart) return write(fmt::format(R"({{"{}":")", api.system_field));
  if (place == (system_is_apart ? 1 : 0)) {
    write(fmt::format(R"({}"{}":[)", place == 0 ? "{" : "\",", api.prompt_field));
  } else {
    write(R"("},)");
  }
  const Speaker speaker = messages_[place].speaker;
  write(api.message_start);
  write(message_openings.at(static_cast<size_t>(
      has_system_field && speaker == Speaker::system ? Speaker::user : speaker)));
}

size_t TreeBody::write_steps(size_t step, const auto& is_full, const auto& write) const {
  const size_t marked = marked_message(messages_, framing_.shares_system_prompt);
  auto message = std::ranges::lower_bound(messages_, step, {}, &Message::first_block);
  do {
    bool opens_message = message != messages_.end() && message->first_block == step;
    if (opens_message) {
      const auto place = static_cast<size_t>(message++ - messages_.begin());
      open_message(place, write);
      if (place == marked) write(framing_.marker);
    }
    const uint64_t key = step < blocks_.size() ? salt_ + blocks_[step] : tail_salt_ + step;
    const size_t tokens = std::min<size_t>(block_size_, tokens_ - (step * block_size_));
    texts_.write(key, static_cast<uint32_t>(tokens), [&](std::string_view piece) {
      if (!std::exchange(opens_message, false)) write(piece);  // A message begins with no space.
    });
  } while (++step < steps() && !is_full());
  if (step == steps()) {
    write(R"("}])");
    write(framing_.ending);
  }
  return step;
}

size_t TreeBody::size() const {
  size_t bytes = 0;
  write_steps(0, [] { return false; }, [&](std::string_view piece) { bytes += piece.size(); });
  return bytes;
}

size_t TreeBody::append(std::string& out, size_t step, size_t bytes) const {
  return write_steps(
      step, [&] { return out.size() >= bytes; }, [&](std::string_view piece) { out += piece; });
}

}  // namespace replay
