#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "datasets/lock.hpp"

// What is particular to the Hugging Face hub.

namespace replay {

std::string hub_address(const LockEntry& entry);

/// The copies of an entry's file that `hf download` has left in its cache, that of the entry's
/// revision first.
std::vector<fs::path> copies_in_hub_cache(const LockEntry& entry);
/// Whether a copy is stored under the entry's revision or its hash.
bool claims_to_be(const LockEntry& entry, const fs::path& copy);

/// The variable that forbids requests to the hub, if one does.
std::optional<std::string_view> hub_offline_variable();

/// The user's token, from where huggingface_hub takes it: the environment, or else the file that
/// `hf auth login` writes.
std::optional<std::string> hub_token();

/// How long until a used-up quota is renewed, by a RateLimit header: `"resolvers";r=0;t=55`.
std::optional<Nanos> rate_limit_reset(std::string_view header);

}  // namespace replay
