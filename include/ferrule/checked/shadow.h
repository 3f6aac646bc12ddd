// What a checked build knows of one array: which bytes are written, and by which invocation.
//
// The op's own loads and stores are seen. A library's are not, so the array starts out filled with
// poison, and an element that no longer holds it counts as written.

#ifndef FERRULE_CHECKED_SHADOW_H_
#define FERRULE_CHECKED_SHADOW_H_

#include <cstdint>
#include <cstdlib>
#include <new>
#include <type_traits>

#include "ferrule/checked/text.h"
#include "ferrule/glue.h"

/// Marks a function whose own loads and stores are not seen.
#define FERRULE_UNSEEN __attribute__((no_sanitize("thread")))

namespace ferrule::detail::checked {

using glue::Role;
using std::int64_t;

// Twice the limit of a declaration leaves room for the axis that `...` adds.
inline constexpr int kMaxRank = 16;

/// An array parameter of one batch member, or the grid of an `Index`.
struct Parameter {
  const char* name = "";
  Role role = Role::in;
  int64_t width = 0;        // Of an element, in bytes.
  bool is_telling = false;  // No library would write the poison as a value of this type.
  int rank = 0;
  int64_t extents[kMaxRank] = {};
  int64_t stored_width = 0;  // Less than `width` for a Sum that is added up in a wider type.

  template <class T, class... Extents>
  static Parameter of(const char* name, Role role, const int64_t* extents) {
    const bool telling = std::is_same_v<T, bool> || sizeof(T) >= (std::is_integral_v<T> ? 8U : 4U);
    return {name, role, sizeof(T), telling, sizeof...(Extents), {Extents::of(extents)...}};
  }

  int64_t size() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= extents[axis];
    return product;
  }

  /// Adds the index of element number `offset` to `text`.
  Text& index(Text& text, int64_t offset) const {
    int64_t at[kMaxRank];
    for (int axis = rank - 1; axis >= 0; offset /= extents[axis--])
      at[axis] = offset % extents[axis];
    return text.index({at, rank});
  }
};

template <class T>
class Zeroed {
 public:
  Zeroed() = default;
  Zeroed(const Zeroed&) = delete;
  Zeroed& operator=(const Zeroed&) = delete;
  ~Zeroed() { std::free(items); }

  void allocate(int64_t count) {
    std::free(items);
    items = static_cast<T*>(std::calloc(count + 1, sizeof(T)));
    if (!items) throw std::bad_alloc();
  }

  T* items = nullptr;
};

/// Counts invocations from 1.
using Invocation = std::uint32_t;
inline constexpr Invocation kNobody = 0, kSeveral = ~kNobody;

inline Invocation invocation_at(int64_t point) {
  return static_cast<Invocation>(point % (kSeveral - 1) + 1);
}

enum class Fault { none, read_unwritten, never_written, two_writers, read_and_written };

struct Finding {
  Fault fault = Fault::none;
  int64_t element = 0;
  Invocation first = kNobody, second = kNobody;  // For `read_and_written`: reader, then writer.
};

class Shadow {
 public:
  /// `count` elements, which several invocations may reach if `is_contested`.
  void allocate(const Parameter& described, int64_t count, bool is_contested) {
    // Two floats or one double, all NaN, and no bool. The rest varies, so no input is unlucky
    // twice.
    static std::uint64_t calls = 0;
    const std::uint64_t noise =
        (__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) ^ reinterpret_cast<std::uintptr_t>(this)) *
        0x9E3779B97F4A7C15U;
    const std::uint64_t pattern = 0xFFF08080'FFF08080U | (noise >> 32 & 0xFFFFF) * 0x100000001U;
    __builtin_memcpy(poison_, &pattern, sizeof poison_);
    parameter = &described;
    size = count;
    width_ = described.width;
    cells_.allocate(count);
    if (is_contested) users_.allocate(count);
  }

  /// Forgets every access, and poisons the array unless it is an `InOut`. Where invocations take
  /// turns with one shadow, `turn` says whose it is.
  FERRULE_UNSEEN void reset(void* array, Invocation turn = kNobody) {
    turn_ = turn;
    data = static_cast<unsigned char*>(array);
    bytes = size * width_;
    const bool keeps = parameter->role == Role::inout;
    for (int64_t i = 0; i < size; ++i) {
      Cell& cell = cells_.items[i];
      cell.written = keeps ? kAll : 0;
      if (users_.items) users_.items[i].writer = users_.items[i].reader = kNobody;
      for (int64_t at = i * width_; !keeps && at < (i + 1) * width_; ++at) {
        data[at] = poison_[at & 7] + cell.strikes;
      }
    }
  }

  /// Notes an access to the bytes [begin, end). `by` is `kNobody` for an atomic one.
  FERRULE_UNSEEN Finding access(int64_t begin, int64_t end, bool writes, Invocation by) {
    const int shift = __builtin_ctzll(width_);
    for (int64_t i = begin >> shift; i << shift < end; ++i) {
      const int64_t from = begin - (i << shift), to = end - (i << shift);
      const unsigned mask = (1U << (to < width_ ? to : width_)) - (1U << (from > 0 ? from : 0));
      if (users_.items && by != kNobody) {
        Users& users = users_.items[i];
        if (users.writer != kNobody && users.writer != by) {
          if (writes) return {Fault::two_writers, i, users.writer, by};
          return {Fault::read_and_written, i, by, users.writer};
        }
        if (!writes) {
          users.reader = users.reader == kNobody || users.reader == by ? by : kSeveral;
        } else if (users.reader != kNobody && users.reader != by) {
          return {Fault::read_and_written, i, users.reader, by};
        } else {
          users.writer = by;
        }
      }
      Cell& cell = cells_.items[i];
      if (!writes && (~cell.written & mask) && holds_poison(i)) {
        return {Fault::read_unwritten, i, by};
      }
      cell.written |= mask;
    }
    return {};
  }

  /// The first element from `i` on that still holds poison, or `size`.
  FERRULE_UNSEEN int64_t find_poison(int64_t i) {
    const unsigned whole = (1U << width_) - 1;
    while (i < size && ((cells_.items[i].written & whole) == whole || !holds_poison(i))) ++i;
    return i;
  }

  /// Only one turn counts against an element: over many, chance would add up to a fault.
  bool may_strike(int64_t i) {
    Cell& cell = cells_.items[i];
    if (cell.strikes == 0) cell.turn = turn_;
    if (cell.turn != turn_) cell.written = kAll;
    return cell.turn == turn_;
  }

  /// Counts against an element that holds poison, which a library may have written by chance. It
  /// gets another poison in the next run. Returns whether chance is now ruled out.
  bool strike(int64_t i) {
    Cell& cell = cells_.items[i];
    cell.written = kAll;
    has_strikes_ = true;
    return parameter->is_telling || ++cell.strikes * width_ >= 8;
  }

  /// The same for code that cannot run again: only a stretch of poison rules out chance.
  bool strike_once(int64_t i) {
    const int64_t needed = parameter->is_telling || width_ >= 4 ? 1 : 8 / width_;
    int64_t end = i + 1;
    while (end < size && end - i < needed && holds_poison(end)) ++end;
    cells_.items[i].written = kAll;
    return end - i == needed;
  }

  void forget_strikes() {
    for (int64_t i = 0; has_strikes_ && i < size; ++i) cells_.items[i].strikes = 0;
    has_strikes_ = false;
  }

  const Parameter* parameter = nullptr;
  unsigned char* data = nullptr;
  int64_t size = 0;
  int64_t bytes = 0;

 private:
  static constexpr std::uint16_t kAll = 0xFFFF;

  struct Cell {
    std::uint16_t written;  // A bit for each byte.
    std::uint8_t strikes;
    Invocation turn;
  };

  struct Users {
    Invocation writer, reader;
  };

  /// Whether some bytes of an element were not seen written, and all of those are poison.
  FERRULE_UNSEEN bool holds_poison(int64_t i) {
    Cell& cell = cells_.items[i];
    bool any = false;
    for (int64_t byte = 0, at = i * width_; byte < width_; ++byte, ++at) {
      if (cell.written >> byte & 1) continue;
      any = data[at] == static_cast<unsigned char>(poison_[at & 7] + cell.strikes);
      if (!any) break;
    }
    if (!any) cell.written = kAll;
    return any;
  }

  int64_t width_ = 0;
  unsigned char poison_[8] = {};
  Invocation turn_ = kNobody;
  bool has_strikes_ = false;
  Zeroed<Cell> cells_;
  Zeroed<Users> users_;
};

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_SHADOW_H_
