// Queries of the dynamic loader, the allocator and the kernel.

#include "check/process.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <span>

namespace ferrule::check {
namespace {

using Range = std::pair<std::uintptr_t, std::uintptr_t>;

std::vector<Range> heap_ranges() {
  std::vector<Range> ranges;
  std::FILE* maps = std::fopen("/proc/self/maps", "r");
  if (!maps) return ranges;
  char line[8192];
  while (std::fgets(line, sizeof(line), maps)) {
    Range range;
    char access[5];
    std::uintptr_t inode = 1;
    std::sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNuPTR, &range.first,
                &range.second, access, &inode);
    if (inode == 0 && std::strcmp(access, "rw-p") == 0) ranges.push_back(range);
  }
  std::fclose(maps);
  return ranges;
}

std::int64_t nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

Library library_at(std::uintptr_t address) {
  struct Search {
    std::uintptr_t address;
    Library found;
  } search{address, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        Search& search = *static_cast<Search*>(data);
        Library library{info->dlpi_name, info->dlpi_addr, {}};
        bool holds = false;
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD) continue;
          const std::uintptr_t start = info->dlpi_addr + segment.p_vaddr;
          holds |= search.address - start < segment.p_memsz;
          if (segment.p_flags & PF_W) library.writable.emplace_back(start, segment.p_memsz);
        }
        if (holds) search.found = std::move(library);
        return static_cast<int>(holds);
      },
      &search);
  return search.found;
}

std::vector<std::vector<std::uintptr_t>> words_before(std::uintptr_t execute) {
  constexpr std::size_t kWords = 3;
  const std::uintptr_t page = sysconf(_SC_PAGESIZE);
  const std::vector<Range> ranges = heap_ranges();
  std::vector<std::vector<std::uintptr_t>> found;
  for (const auto& [start, end] : ranges) {
    for (std::uintptr_t at = start; at < end; at += page * 512) {
      // Stacks and arenas are mostly untouched, and reading them would fault every page in.
      unsigned char resident[512];
      const std::uintptr_t bytes = std::min(end - at, page * 512);
      if (mincore(reinterpret_cast<void*>(at), bytes, resident) != 0) continue;
      for (std::uintptr_t index = 0; index < bytes / page; ++index) {
        if (!(resident[index] & 1)) continue;
        const auto* word = reinterpret_cast<const std::uintptr_t*>(at + index * page);
        const auto* last = word + page / sizeof(*word);
        for (; (word = std::find(word, last, execute)) != last; ++word) {
          if (reinterpret_cast<std::uintptr_t>(word - kWords) < start) continue;
          std::vector<std::uintptr_t> words(word - kWords, word);
          if (std::ranges::find(found, words) == found.end()) found.push_back(std::move(words));
        }
      }
    }
  }
  return found;
}

std::int64_t nanoseconds_on_other_threads() {
  const std::int64_t own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  return nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - own;
}

std::int64_t heap_bytes_in_use() {
#if __GLIBC_PREREQ(2, 33)
  const auto info = mallinfo2();
#else
  const auto info = mallinfo();
#endif
  return static_cast<std::int64_t>(info.uordblks + info.hblkhd);
}

void dirty_the_heap() { mallopt(M_PERTURB, 0xBB); }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace ferrule::check
