#include "ingest/formats/weka_ids.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

constexpr std::string_view list_opening = R"("hash_ids":[)";

/// std::mismatch takes a byte at a time, and these are megabytes.
size_t common_start(std::string_view first, std::string_view second) {
  const size_t most = std::min(first.size(), second.size());
  size_t same = 0;
  for (const size_t step : {4096U, 64U, 1U}) {
    while (same + step <= most && std::memcmp(&first[same], &second[same], step) == 0) same += step;
  }
  return same;
}

}  // namespace

Pieces IdLists::filter(Pieces text, std::function<void(uint32_t)> skip_lines) {
  source_ = std::move(text);
  skip_lines_ = std::move(skip_lines);
  rest_ = {};
  recent_text_.clear();
  clear();
  return [this] { return next_piece(); };
}

const IdLists::List* IdLists::find(Json placeholder) const {
  const auto number = placeholder.front().unsigned_integer();
  return number && *number < lists_.size() ? &lists_[*number] : nullptr;
}

void IdLists::clear() {
  ids_ = std::make_unique<Ids>();
  lists_.clear();
  recent_ = {};
}

std::string_view IdLists::next_piece() {
  if (recent_text_ == list_opening) {
    recent_text_.clear();
    take_list();
    placeholder_ = fmt::format("{}]", lists_.size() - 1);
    return placeholder_;
  }
  if (rest_.empty()) rest_ = source_();
  const std::string_view piece = rest_.substr(0, std::min(rest_.find('['), rest_.size() - 1) + 1);
  rest_.remove_prefix(piece.size());
  std::ranges::copy_if(piece, std::back_inserter(recent_text_),
                       [](char c) { return static_cast<unsigned char>(c) > ' '; });
  recent_text_.erase(0, recent_text_.size() - std::min(recent_text_.size(), list_opening.size()));
  return piece;
}

void IdLists::take_list() {
  text_.clear();
  for (size_t end = std::string_view::npos; end == std::string_view::npos;) {
    if (rest_.empty()) rest_ = source_();
    if (rest_.empty())
      throw Unreadable("hash_ids: the file ends inside a list, so it is cut short; copy it again");
    end = rest_.find(']');
    text_ += rest_.substr(0, end);
    rest_.remove_prefix(std::min(end, rest_.size() - 1) + 1);
    if (text_.size() > limits::row_bytes)
      throw Unreadable("hash_ids: a list is over the limit of 64 MiB; use larger blocks");
  }
  if (const char end = contains(text_, "\n") ? '\n' : '\r'; text_.find(end) != std::string::npos)
    skip_lines_(static_cast<uint32_t>(std::ranges::count(text_, end)));
  lists_.push_back(parse_list());
  static const uint64_t most_nodes = memory_limit() / 128;
  if (ids_->tree.size() > most_nodes) throw std::bad_alloc();
}

IdLists::List IdLists::parse_list() {
  if (trim(text_).empty()) return {};
  text_ += ',';  // Now a comma follows every id.
  Recent& recent = reusable_start();
  recent.last_use = lists_.size() + 1;
  List list;
  if (!recent.nodes.empty())
    list.ids = {recent.nodes.back(), static_cast<uint32_t>(recent.nodes.size())};
  const std::string_view added = std::string_view(text_).substr(recent.text.size());
  if (added.empty()) return list;

  const std::string_view items = added.substr(0, added.size() - 1);
  const auto parsed = parser_.parse(fmt::format("[{}]", items));
  if (!parsed || trim(items).empty()) list.bad_item = in_quotes(items);
  parsed.value_or(Json()).for_each_item([&](Json item) {
    if (const auto id = exact_id(item); id && !contains(item.text(), ",")) {
      list.ids = ids_->index.extend(list.ids, *id);
      recent.nodes.push_back(list.ids.last);
    } else if (!list.bad_item) {
      list.bad_item = shown(item);
    }
  });
  recent.text += added;
  if (list.bad_item) recent = {};
  return list;
}

IdLists::Recent& IdLists::reusable_start() {
  Recent* best = &recent_.front();
  size_t same = 0;
  for (Recent& recent : recent_) {
    // Comparing one byte rules out most lists: they cannot share more than the best so far.
    if (same >= std::min(recent.text.size(), text_.size()) || recent.text[same] != text_[same])
      continue;
    if (const size_t length = common_start(recent.text, text_); length > same) {
      same = length;
      best = &recent;
    }
  }
  same = std::string_view(text_).substr(0, same).rfind(',') + 1;
  const auto dropped = std::ranges::count(std::string_view(best->text).substr(same), ',');
  const auto kept_nodes = std::ssize(best->nodes) - dropped;
  if (same > 0 && dropped <= 16) {  // The next turn of the same stream.
    best->text.resize(same);
    best->nodes.resize(static_cast<size_t>(kept_nodes));
    return *best;
  }
  Recent start{best->text.substr(0, same), {best->nodes.begin(), best->nodes.begin() + kept_nodes}};
  return *std::ranges::min_element(recent_, {}, &Recent::last_use) = std::move(start);
}

}  // namespace replay
