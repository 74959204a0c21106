#include "prompt/corpus.hpp"

#include <algorithm>
#include <cctype>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "ingest/rows/decode.hpp"

namespace replay {
namespace {

constexpr size_t fewest_corpus_tokens = 10'000;
constexpr size_t most_corpus_tokens = 100'000'000;
constexpr double least_share_kept = 0.5;

/// The marks, and then the words.
struct WideList {
  static constexpr uint16_t marks = 6;

  std::vector<std::string_view> texts{",", ".", ";", ":", "!", "?"};
  boost::unordered_flat_map<std::string_view, uint16_t, std::hash<std::string_view>> numbers;

  WideList() {
    for (const std::string_view line : {
#include "prompt/corpus_words.inc"
         }) {
      std::ranges::copy(split(line, ' '), std::back_inserter(texts));
    }
    for (size_t i = 0; i < texts.size(); ++i) numbers.emplace(texts[i], static_cast<uint16_t>(i));
  }
};

const WideList& wide_list() {
  static const WideList list;
  return list;
}

}  // namespace

Corpus::Corpus(const fs::path& file) {
  File opened = File::open(file);
  Sha256 digest;
  try {
    const Pieces text = decoded_text([&] {
      const std::string_view piece = opened.read();
      digest.update(piece);
      return piece;
    });
    for (auto piece = text(); !piece.empty(); piece = text()) {
      for (const char c : piece) take(c);
      if (seen_ > most_corpus_tokens)
        throw Unreadable("it is over the limit of 100 M words; give a part of it");
    }
  } catch (const Unreadable& error) {
    fail("--corpus: {}: {}", file.string(), error.what());
  }
  end_word();
  sha256_ = digest.finish();
  if (seen_ > 0 && share_kept() < least_share_kept) {
    fail(
        "--corpus: only {} of {} is words and marks of one token, and half is needed for it to "
        "stay text; give English prose",
        format_percent(share_kept()), file.string());
  }
  if (size() < fewest_corpus_tokens) {
    fail("--corpus: {} gives {}, and {} are needed so that prompts differ; give a longer text",
         file.string(), count_of(size(), "token"), format_count(fewest_corpus_tokens));
  }
}

void Corpus::take(char c) {
  const auto byte = static_cast<unsigned char>(c);
  if (std::isalnum(byte) != 0 || byte >= 0x80 || (c == '\'' && !word_.empty())) {
    word_ += c;
    if (word_.size() > 24) end_word();  // Text with no spaces is many tokens, not one word.
    return;
  }
  end_word();
  if (byte <= ' ') return;
  ++seen_;
  if (is_mark(c) && !tokens_.empty() && tokens_.back() >= WideList::marks)
    tokens_.push_back(wide_list().numbers.at({&c, 1}));
}

void Corpus::end_word() {
  if (word_.empty()) return;
  ++seen_;
  for (const std::string_view quote : {"\u201C", "\u201D", "\u2018"}) replace_all(word_, quote, "");
  const auto found = wide_list().numbers.find(word_);
  if (found != wide_list().numbers.end()) tokens_.push_back(found->second);
  word_.clear();
}

void Corpus::append(std::string& out, uint64_t key, uint32_t count) const {
  const WideList& list = wide_list();
  for (size_t place = key % tokens_.size(); count > 0; --count) {
    const uint16_t token = tokens_[place];
    if (token < WideList::marks) out.pop_back();
    out.append(list.texts[token]) += ' ';
    if (++place == tokens_.size()) place = 0;
  }
}

}  // namespace replay
