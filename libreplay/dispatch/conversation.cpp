#include "dispatch/conversation.hpp"

#include <fmt/format.h>

#include "dispatch/schedule.hpp"

namespace replay {
namespace {

PromptSpec prompt_of(const Job& job, const Row& row) {
  return {job.info.seed,         row.input_length, job.trace.block_size,
          job.trace.ids_of(row), row.index,        job.corpus};
}

}  // namespace

std::string body_of(const Job& job, const BodyMaker& bodies, const Row& row,
                    const Conversation& conversation) {
  if (row.content == 0 && conversation.history.empty())
    return bodies.make(prompt_of(job, row), row.output_limit());
  const Content& content = job.trace.contents[row.content];
  std::string messages = conversation.history;
  bodies.append_turn(messages, content, prompt_of(job, row));
  return bodies.make(content, messages, row.output_limit());
}

Sequel advance(const Job& job, const BodyMaker& bodies, const Row& row, const Reply& reply,
               Nanos end, Conversation& conversation) {
  const auto close = [&] {
    conversation = {};
    conversation.history.shrink_to_fit();
    return row.next_turn == Row::none ? Sequel::none : Sequel::cut_by_duration;
  };
  if (row.next_turn >= job.blocks.rows.size()) return close();
  const Pacing& pacing = job.info.pacing;
  const Row& next = job.trace.rows[row.next_turn];
  conversation.due =
      next.timed ? due_time(next, pacing)
                 : end + from_ms(std::min(to_ms(next.delay) / pacing.speed, to_ms(longest_time)));
  conversation.turn_wait = std::max(end - conversation.due, 0ns);
  if (pacing.duration && conversation.due + conversation.turn_wait >= *pacing.duration)
    return close();
  if (!job.trace.appends(row)) return Sequel::next_turn;

  bodies.append_turn(conversation.history, job.trace.contents[row.content], prompt_of(job, row));
  conversation.history += ',';
  const std::string& text = reply.answer.empty() ? reply.reasoning : reply.answer;
  if (!reply.failure && !text.empty()) {
    conversation.history +=
        fmt::format(R"({{"role":"assistant","content":{}}},)", json_string(text));
  }
  return Sequel::next_turn;
}

}  // namespace replay
