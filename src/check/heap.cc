#include "check/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <string>

namespace ferrule::check {

std::vector<std::vector<std::uintptr_t>> words_before(std::uintptr_t execute) {
  constexpr std::size_t kWords = 3;
  const std::uintptr_t page = sysconf(_SC_PAGESIZE);
  std::vector<std::vector<std::uintptr_t>> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0, end = 0, inode = 1;
    std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " rw-p %*s %*s %" SCNuPTR, &start, &end,
                &inode);
    if (inode != 0) continue;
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

std::int64_t heap_bytes_in_use() {
#if __GLIBC_PREREQ(2, 33)
  const auto info = mallinfo2();
#else
  const auto info = mallinfo();
#endif
  return static_cast<std::int64_t>(info.uordblks + info.hblkhd);
}

}  // namespace ferrule::check
