// What the checker needs to know of the process's heap.

#pragma once

#include <cstdint>
#include <vector>

namespace ferrule::check {

/// The three words before each place in the heap that holds the address `execute`.
std::vector<std::vector<std::uintptr_t>> words_before(std::uintptr_t execute);

std::int64_t heap_bytes_in_use();

}  // namespace ferrule::check
