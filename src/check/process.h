// What the checker needs to know of the process's libraries, heap and threads.

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace ferrule::check {

struct Library {
  std::string path;
  std::uintptr_t base;
  std::vector<std::pair<std::uintptr_t, std::size_t>> writable;  // starts and sizes
};

/// The loaded library that holds this address. Its path is empty if there is none.
Library library_at(std::uintptr_t address);

/// The three words before each place in the heap that holds the address `execute`.
std::vector<std::vector<std::uintptr_t>> words_before(std::uintptr_t execute);

/// The CPU time that the process's other threads, living or not, have used.
std::int64_t nanoseconds_on_other_threads();

std::int64_t heap_bytes_in_use();

/// Makes `malloc` fill new blocks with a byte that is not zero.
void dirty_the_heap();

/// Ends this process when the thread that forked it ends.
void die_with_parent();

}  // namespace ferrule::check
