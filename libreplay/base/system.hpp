#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace replay {

/// This build's version.
std::string_view version();

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

fs::path executable_path();

/// The file of certificate authorities that SSL_CERT_FILE names or this distribution has. Libraries
/// that were built elsewhere, as the tarball's, would look in another place.
std::optional<fs::path> system_authorities();

/// The bytes that this process may use: the least of the machine's, its cgroup's and its own limit.
uint64_t memory_limit();

/// The cores that this process may keep busy, by its affinity and its cgroup's quota.
unsigned usable_cores();

/// Raises the limit on open descriptors as far as it goes, and makes room for them.
void raise_descriptor_limit();

/// Asks the kernel to wake the calling thread on time, and to let it run as soon as it wakes.
void sharpen_timers();
/// Spares this thread's first allocations their page faults, a fifth of a first burst's lateness.
void touch_heap();

/// For work that is not timed and fills the heap quickly: keeps freed memory for reuse, and asks
/// for huge pages. Page faults were a fifth of a simulation's time.
void favour_speed_over_memory();
/// Gives freed memory back to the system. What one thread has freed, no other would use again.
void release_free_memory();

}  // namespace replay
