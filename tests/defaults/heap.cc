// Kernels that use the heap. Each is right for one `k`, and has a mistake for another, on the line
// that names it.

#include <ferrule/ferrule.h>

#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

using namespace ferrule;

// NOLINTBEGIN(clang-analyzer-*,bugprone-misplaced-pointer-arithmetic-in-alloc)

FERRULE_KERNEL void rows(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  auto** triangle = new float*[x.size()];
  for (int64_t i = 0; i < x.size(); ++i) {
    triangle[i] = new float[i + 1];
    for (int64_t j = 0; j <= i; ++j) triangle[i][j] = x(i) * x(j);
  }
  y = triangle[x.size() - 2][k];  // rows
  for (int64_t i = 0; i < x.size(); ++i) delete[] triangle[i];
  delete[] triangle;
}

FERRULE_KERNEL void interior(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float> all(x.begin(), x.end());
  std::vector<const float*> marks;
  for (const float& each : all) {
    if (each > 1) marks.push_back(&each);
  }
  y = marks[k % 2][-k];  // interior
}

FERRULE_KERNEL void grown(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float> all(x.size());
  all.resize(1);
  float& first = all[0];
  first = x(1);
  for (int i = 0; i < k; ++i) all.push_back(x(i % x.size()));
  y = first + all.back();  // grown
}

struct Link {
  float value;
  Link* next;
};

Link* chain_of(In<float, "n"> x) {
  Link* head = nullptr;
  for (const float each : x) head = new Link{each, head};
  return head;
}

float consume(Link* link, int early = -1) {
  float sum = 0;
  for (int i = 0; link; ++i) {
    Link* const next = link->next;
    if (i == early) delete link;
    sum += link->value;  // unlinked
    if (i != early) delete link;
    link = next;
  }
  return sum;
}

FERRULE_KERNEL void unlinked(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  y = consume(chain_of(x), k);
}

FERRULE_KERNEL void past_the_end(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  Link *const head = chain_of(x), *link = head;
  for (int i = 0; i < k; ++i) link = link->next;
  y = link->value;  // past_the_end
  consume(head);
}

float halves(const float* p, int64_t n) {
  return n == 1 ? *p : halves(p, n / 2) + halves(p + n / 2, n - n / 2);  // handed_on
}

FERRULE_KERNEL void handed_on(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float> all(x.begin(), x.end());
  const float* const first = all.data();
  all.reserve(k);
  y = halves(first, x.size()) + all[0];
}

FERRULE_KERNEL void twice(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float*> owned;
  for (int64_t i = 0; i < x.size(); ++i) owned.push_back(i == k ? owned[0] : new float(x(i)));
  for (const float* each : owned) y += *each;
  for (const float* each : owned) delete each;  // twice
}

FERRULE_KERNEL void taken_again(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float*> rows;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (i == k) delete[] rows[0];
    rows.push_back(new float[x.size()]);
    rows.back()[1] = x(i);
  }
  for (const float* row : rows) y += row[1];  // taken_again
  for (const float* row : rows) delete[] row;
}

FERRULE_KERNEL void moved(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  auto* p = static_cast<float*>(std::malloc(x.size() * sizeof(float)));
  for (const float each : x) *p++ = each;
  p -= k;
  y = *p;
  std::free(p);  // moved
}

FERRULE_KERNEL void counts_from_one(In<double, "n"> x, In<int32_t> k, Out<double> y) {
  y = std::vector<double>(1000, x(0))[k];
  std::vector<double*> rows;
  for (int64_t i = 1; i <= x.size(); ++i) {
    rows.push_back(new double[i] - 1);
    for (int64_t j = 1; j <= i; ++j) rows.back()[j] = x(j - 1);
  }
  for (const double* row : rows) y += row[1];
  for (double* row : rows) delete[](row + 1);
}

FERRULE_KERNEL void containers(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  for (int turn = 0; turn < k; ++turn) {
    std::map<int, std::list<float>> groups;
    for (int i = 0; i < x.size(); ++i) groups[i % 3].push_front(x(i));
    groups.erase(1);
    for (const auto& group : groups) y += group.second.back();
  }
}

FERRULE_KERNEL void beside_a_library(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<std::string> words(x.size());
  for (int turn = 0; turn < k; ++turn) {
    for (std::string& word : words) word = std::string(20 + turn % 7, 'a') + word.substr(0, 9);
  }
  y = static_cast<float>(words[0].size());
}

float deepen(const float* above, int depth, int k) {
  if (depth == 0) return above[0];
  float large[5000];
  {
    std::vector<float> freed(k + depth);
    freed[depth] = 2 * above[0];
    large[k % 2] = large[0] = freed[depth];
  }
  const float first = deepen(large, depth - 1, k);
  return first + deepen(large, depth - 1, k);
}

FERRULE_KERNEL void large_frames(In<float> x, In<int32_t> k, Out<float> y) {
  const float first = x;
  y = deepen(&first, 4, k);
}

FERRULE_KERNEL void too_much(In<float> x, In<int32_t> k, Out<float> y) {
  auto* const block = static_cast<float*>(std::malloc(std::size_t(k) << 30));
  for (int i = 0; block && i < k % 7; ++i) block[i] = x * static_cast<float>(i);
  y = block ? block[k % 3] : -x;
  std::free(block);
}

struct Sample {
  Sample() {}  // NOLINT(modernize-use-equals-default)
  float weight;
};

float unset(In<float, "n"> x, int k) {
  const int64_t n = x.size();
  auto* const from_c = static_cast<float*>(std::malloc(n * sizeof(float)));
  const std::unique_ptr<float[]> array(new float[n]);
  const std::unique_ptr<Link> one(new Link);
  std::vector<Sample> samples(n);
  for (int i = 0; i < k; ++i) from_c[i] = array[i] = samples[i].weight = one->value += x(i);
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += from_c[i] + array[i] + samples[i].weight;
  std::free(from_c);
  return sum;
}

FERRULE_KERNEL void unset_in_a_kernel(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  y = unset(x, k);
}

FERRULE_FUNCTION void unset_in_a_function(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  y = unset(x, k);
}

struct alignas(64) Line {
  float cells[16];
};

/// Adds up a block, and leaves ones in it for the next that has its memory.
float drain(float* block, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += std::exchange(block[i], 1.f);
  return sum;
}

float other_blocks(int k) {
  const std::unique_ptr<Line[]> lines(new Line[k]);
  const std::unique_ptr<Line> line(new Line);
  const std::unique_ptr<float[]> modest(new (std::nothrow) float[k]);
  std::vector<float> spare;
  spare.reserve(std::size_t{2000} * k);
  auto* const aligned = static_cast<float*>(std::aligned_alloc(64, std::size_t{64} * k));
  void* posix = nullptr;
  if (posix_memalign(&posix, 64, std::size_t{64} * k)) return -1;
  auto* grown = static_cast<float*>(std::realloc(nullptr, 24));
  grown[4] = 7;
  grown = static_cast<float*>(std::realloc(grown, 8));
  grown[1] = 5;
  grown = static_cast<float*>(std::realloc(grown, std::size_t{400} * k));
  const float sum = drain(lines[k - 1].cells, 16) + drain(line->cells, k) + drain(modest.get(), k) +
                    drain(spare.data(), 2000 * k) + drain(aligned, 16 * k) +
                    drain(static_cast<float*>(posix), 16 * k) + drain(grown, 100 * k);
  for (void* each : {static_cast<void*>(aligned), posix, static_cast<void*>(grown)})
    std::free(each);
  return sum;
}

FERRULE_KERNEL void other_blocks_in_a_kernel(In<int32_t> k, Out<float> y) { y = other_blocks(k); }
FERRULE_FUNCTION void other_blocks_in_a_function(In<int32_t> k, Out<float> y) {
  y = other_blocks(k);
}

FERRULE_KERNEL void spare_capacity(In<float, "n"> x, In<int32_t> k, Out<float> y) {
  std::vector<float> all;
  all.reserve(3000);
  for (int i = 0; i < k; ++i) all.push_back(x(i % x.size()));
  for (int i = 0; i < 3000; ++i) y += all.data()[i];
}

// NOLINTEND(clang-analyzer-*,bugprone-misplaced-pointer-arithmetic-in-alloc)
