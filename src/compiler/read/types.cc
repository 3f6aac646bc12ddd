// The layout of LLVM's types on a 64-bit machine.

#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {
namespace {

constexpr int64_t kLargest = int64_t{1} << 40, kMostLeaves = 1 << 22;

int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

void gather(const Type& type, int64_t offset, std::vector<std::pair<int64_t, const Type*>>& found) {
  if (type.kind == Type::Kind::scalar) return found.push_back({offset, &type});
  if (type.size() > kMostLeaves) throw Refusal("it has an object of over 4 MiB");
  for (int64_t i = 0; type.size() > 0 && i < type.length(); ++i) {
    gather(type.element(i), offset + type.offset(i), found);
  }
}

}  // namespace

const Type& Type::laid_out() const {
  if (size_ >= 0) return *this;
  if (kind == Kind::unknown || alignment_ < 0) {
    throw Refusal("it uses " +
                  (name == "x86_fp80" || name == "fp128" ? "long double" : "LLVM's type " + name));
  }
  alignment_ = -1;  // A type that holds itself comes back here.
  int64_t size = 0, alignment = 1;
  if (kind == Kind::scalar) {
    size = alignment = bytes_of(scalar);
  } else if (kind == Kind::structure) {
    offsets_.clear();
    for (const Type* each : elements) {
      const int64_t unit = is_packed ? 1 : each->alignment();
      offsets_.push_back(round_up(size, unit));
      size = offsets_.back() + each->size();
      alignment = std::max(alignment, unit);
    }
  } else if (kind != Kind::nothing) {
    if (__builtin_mul_overflow(count, elements[0]->size(), &size)) size = kLargest + 1;
    alignment = elements[0]->alignment();
  }
  if (size > kLargest) throw Refusal("it has an object of over a terabyte");
  if (kind == Kind::vector) alignment = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  size_ = round_up(size, alignment);
  alignment_ = alignment;
  return *this;
}

const Type& Type::element(int64_t index) const {
  laid_out();
  if (kind != Kind::structure) index = 0;
  if (index < 0 || index >= std::ssize(elements)) throw Refusal("LLVM's text has a bad index");
  return *elements[index];
}

int64_t Type::offset(int64_t index) const {
  const int64_t each = element(index).size();
  return kind == Kind::structure ? offsets_[index] : index * each;
}

std::vector<std::pair<int64_t, const Type*>> Type::leaves() const {
  std::vector<std::pair<int64_t, const Type*>> found;
  gather(*this, 0, found);
  return found;
}

}  // namespace ferrule::compiler::llvm
