#include "serving/block_pool.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "base/random.hpp"
#include "serving/requests.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::BlockPool;
using serving::Hold;
using serving::Tokens;

/// vLLM's pool as its source has it: a page at a time, and a queue of the free ones.
class PlainPool {
 public:
  using Page = std::pair<uint64_t, uint32_t>;  // The piece that has its last token, and its place.
  struct Held {
    std::vector<Page> cached;
    uint32_t own = 0;
  };

  PlainPool(uint64_t pages, uint32_t page_size) : empty(pages), page_size_(page_size) {}

  [[nodiscard]] BlockPool::Match match(const Tokens& tokens, uint32_t most) const {
    BlockPool::Match found;
    for (; found.pages < most; ++found.pages) {
      const auto page = holders_.find(page_at(tokens, found.pages));
      if (page == holders_.end()) break;
      if (page->second == 0) ++found.unheld;
    }
    return found;
  }

  bool grow(Held& held, uint32_t pages) {
    if (pages > held.cached.size() + held.own + empty + unheld.size()) return false;
    for (; held.cached.size() + held.own < pages; ++held.own) {
      if (empty > 0) {
        --empty;
        continue;
      }
      holders_.erase(unheld.front());
      unheld.pop_front();
      ++evicted;
    }
    return true;
  }

  void cache(Held& held, const Tokens& tokens, uint32_t pages) {
    for (auto place = static_cast<uint32_t>(held.cached.size()); place < pages; ++place) {
      const Page& page = held.cached.emplace_back(page_at(tokens, place));
      if (held.own > 0) {
        --held.own;
        if (holders_.contains(page)) ++empty;
      }
      if (holders_[page]++ == 0) unheld.remove(page);
    }
  }

  void release(Held& held) {
    empty += std::exchange(held.own, 0);
    for (; !held.cached.empty(); held.cached.pop_back()) {
      if (--holders_[held.cached.back()] == 0) unheld.push_back(held.cached.back());
    }
  }

  uint64_t empty;
  uint64_t evicted = 0;
  std::list<Page> unheld;

 private:
  [[nodiscard]] Page page_at(const Tokens& tokens, uint32_t place) const {
    const auto piece = std::ranges::find_if(tokens.pieces(), [&](const serving::Piece& one) {
      return one.end >= (place + 1) * page_size_;
    });
    return {piece->id, place};
  }

  uint32_t page_size_;
  std::map<Page, uint32_t> holders_;
};

/// A request that uses both pools alike.
struct PoolUser {
  Tokens tokens;
  Hold hold;
  PlainPool::Held held;
};

void use_at_random(PoolUser& user, BlockPool& pool, PlainPool& plain, Random& random) {
  const uint32_t choice = random.below(5);
  if (user.hold.pages() == 0) {
    user.tokens = random_tokens(random);
    const uint32_t hit = pool.match(user.tokens, random.below(40)).pages;
    pool.cache(user.hold, user.tokens, hit);
    plain.cache(user.held, user.tokens, hit);
  }
  if (choice < 2) {
    const uint32_t pages = user.hold.pages() + random.below(12);
    REQUIRE(pool.grow(user.hold, pages) == plain.grow(user.held, pages));
  } else if (choice < 4) {
    const uint32_t pages = user.hold.cached + random.below(user.hold.own + 1);
    pool.cache(user.hold, user.tokens, pages);
    plain.cache(user.held, user.tokens, pages);
  } else {
    pool.release(user.hold);
    plain.release(user.held);
  }
}

}  // namespace

TEST_CASE("the pool hits and evicts as one that goes page by page") {
  uint64_t hits = 0;
  uint64_t evicted = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const uint32_t page_size = 1 + random.below(9);
    const uint32_t capacity = 1 + random.below(120);
    BlockPool pool(capacity, page_size);
    PlainPool plain(capacity, page_size);
    std::vector<PoolUser> users(1 + random.below(6));
    for (int step = 0; step < 300; ++step) {
      PoolUser& user = users[random.below(static_cast<uint32_t>(users.size()))];
      use_at_random(user, pool, plain, random);
      REQUIRE(user.hold.cached == user.held.cached.size());
      REQUIRE(user.hold.own == user.held.own);
      REQUIRE(pool.empty_pages() == plain.empty);
      REQUIRE(pool.free_pages() == plain.empty + plain.unheld.size());
      REQUIRE(pool.evicted_pages() == plain.evicted);
      const Tokens probe = random_tokens(random);
      const BlockPool::Match match = pool.match(probe, 100);
      REQUIRE(match.pages == plain.match(probe, 100).pages);
      REQUIRE(match.unheld == plain.match(probe, 100).unheld);
      hits += match.pages;
    }
    evicted += pool.evicted_pages();
  }
  CHECK(hits > 10'000);
  CHECK(evicted > 1000);
}

TEST_CASE("a pool never evicts what is held, and gets all its pages back") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const uint32_t capacity = 1 + random.below(120);
    BlockPool pool(capacity, 1 + random.below(9),
                   seed % 2 == 0 ? BlockPool::Eviction::pages : BlockPool::Eviction::whole_leaves);
    std::vector<std::pair<Tokens, Hold>> users(5);
    for (int step = 0; step < 200; ++step) {
      auto& [tokens, hold] = users[random.below(5)];
      pool.release(hold);
      tokens = random_tokens(random);
      hold = pool.hold_prefix(tokens, random.below(60));
      uint64_t sum = 0;
      for (const auto& [its_tokens, its_hold] : users) {
        const BlockPool::Match match = pool.match(its_tokens, its_hold.cached);
        REQUIRE(match.pages == its_hold.cached);
        REQUIRE(match.unheld == 0);
        REQUIRE(pool.held_pages() >= its_hold.pages());
        sum += its_hold.pages();
      }
      REQUIRE(pool.held_pages() <= sum);
      REQUIRE(pool.empty_pages() <= pool.free_pages());
    }
    for (auto& user : users) pool.release(user.second);
    CHECK(pool.free_pages() == capacity);
    pool.drop_unheld();
    CHECK(pool.empty_pages() == capacity);
  }
}

TEST_CASE("what was released first is evicted first, from its end or as a whole leaf") {
  for (const auto& [eviction, left] :
       {std::pair(BlockPool::Eviction::pages, 3U), {BlockPool::Eviction::whole_leaves, 0U}}) {
    BlockPool pool(8, 16, eviction);
    Hold first = pool.hold_prefix(text_of(1), 4);
    Hold second = pool.hold_prefix(text_of(2), 4);
    pool.release(second);
    pool.release(first);
    pool.remember(text_of(3), 1);
    CHECK(pool.match(text_of(1), 4).pages == 4);
    CHECK(pool.match(text_of(2), 4).pages == left);
  }
}

}  // namespace replay::test
