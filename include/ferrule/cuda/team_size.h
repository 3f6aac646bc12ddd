// The threads of a Team, which the launch chooses or, if it knows the dims, the compiler.

#pragma once

#include <algorithm>
#include <cstdint>

namespace ferrule::detail::cuda {

inline constexpr int kUsualBlock = 256;  // Fits whatever registers a kernel takes.

/// About eight elements for each thread. The batch has no say, so that the order of a reduction,
/// and with it every bit of a member's result, is the same in any batch.
class TeamSize {
 public:
  TeamSize(std::int64_t points, bool has_index) : points_(points), has_index_(has_index) {}

  /// Takes account of a member's part of an array.
  void add(std::int64_t size, bool is_sum, bool is_scratch) {
    if (!is_scratch && points_ > 0) size /= points_;
    // An invocation adds to little of a table.
    work_ = std::max(work_, is_sum ? std::min(size, 2 * kUsual) : size);
  }

  int threads() const {
    if (work_ == 1) return kUsual / 2;  // The dims do not tell.
    // Beside an Index, the work for one point is often more than its share of the arrays.
    const std::int64_t wanted = has_index_      ? std::min(work_ / 4, kUsual)
                                : work_ <= 4096 ? std::min(work_ / 8, kUsual)
                                                : work_ / 16;
    int threads = 32;
    while (threads < wanted && threads < 1024) threads *= 2;
    return threads;
  }

 private:
  static constexpr std::int64_t kUsual = kUsualBlock;
  std::int64_t points_, work_ = 1;
  bool has_index_;
};

}  // namespace ferrule::detail::cuda
