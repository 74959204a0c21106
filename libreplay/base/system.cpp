#include "base/system.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>
#include <vector>

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/limits.hpp"

namespace replay {

std::string_view version() { return REPLAY_VERSION; }

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path executable_path() { return fs::read_symlink("/proc/self/exe"); }

uint64_t memory_limit() {
  auto bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) bytes = std::min<uint64_t>(bytes, limit.rlim_cur);
  }
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    uint64_t limit = 0;
    if (std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

unsigned usable_cores() {
  cpu_set_t allowed{};
  auto cores = static_cast<uint64_t>(sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                         ? CPU_COUNT(&allowed)
                                         : sysconf(_SC_NPROCESSORS_ONLN));
  uint64_t quota = 0;
  uint64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, quota / period);
  }
  return static_cast<unsigned>(std::max<uint64_t>(cores, 1));
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  // Once there are threads, each doubling of the kernel's table blocks the caller for some 10 ms.
  const auto highest = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 131'072)) - 1;
  close(fcntl(STDERR_FILENO, F_DUPFD, highest));
}

void sharpen_timers() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  // From Linux 6.12, a thread that asks for short time slices preempts others when it wakes. It
  // gets no more of the core, and needs no privilege. Older C libraries lack this struct and the
  // call.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime = 100'000;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void favour_speed_over_memory() {
#ifdef __GLIBC__
  static std::once_flag once;
  std::call_once(once, [] {
    constexpr int block_bytes =
        30 * limits::mebibyte;  // The heap gives no more than 32 MiB at once.
    if (mallopt(M_MMAP_THRESHOLD, block_bytes + limits::mebibyte) != 1) return;
    mallopt(M_TRIM_THRESHOLD, 8 * block_bytes);
    // The advice stays with this part of the heap, which takes no memory until it is used.
    std::array<std::unique_ptr<std::array<char, block_bytes>>, 2> blocks;
    for (auto& block : blocks) {
      block.reset(new (std::nothrow) std::array<char, block_bytes>);
      void* start = block.get();
      size_t bytes = block_bytes;
      if (block && std::align(static_cast<size_t>(getpagesize()), 1, start, bytes) != nullptr)
        madvise(start, bytes, MADV_HUGEPAGE);
    }
  });
#endif
}

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void touch_heap() {
  // Less than the C library would give back to the kernel when it is freed.
  std::vector<char> memory(96 * limits::kibibyte);
  explicit_bzero(memory.data(), memory.size());  // No compiler leaves this out.
}

std::optional<fs::path> system_authorities() {
  if (auto named = environment("SSL_CERT_FILE")) return named;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (is_present(file)) return file;
  }
  return std::nullopt;
}

}  // namespace replay
