// Containers and owners.

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <unordered_map>
#include <vector>

CASE(growing_vector) {
  std::vector<T> kept{x[0]};
  for (int i = 0; i < n; ++i) {
    if (x[i] > -0.5) kept.push_back(x[i] * kept.back());
  }
  kept.insert(kept.begin(), x[1]);
  kept.resize(12);
  return std::inner_product(x, x + n, kept.begin(), kept.at(1));
}

CASE(nested_vectors) {
  std::vector<std::vector<T>> rows(3, std::vector<T>(1, x[0]));
  for (int i = 0; i < n; ++i) rows[slot(x[i], 3)].push_back(x[i]);
  const auto copy = rows;
  T sum = 0;
  for (const auto& row : copy) sum += row.front() * row.back() * row.size();
  return sum;
}

CASE(maps) {
  std::map<int, T> ordered;
  std::unordered_map<int, T> hashed;
  for (int i = 0; i < n; ++i) ordered[slot(x[i], 5)] += x[i], hashed[slot(x[i], 3)] += x[i] * x[i];
  T sum = 0;
  for (const auto& [key, value] : ordered) sum = sum / 2 + value * hashed[key % 3];
  return sum;
}

struct Link {
  T value;
  std::unique_ptr<Link> next;
};

CASE(owned_links) {
  std::unique_ptr<Link> head;
  for (int i = 0; i < n; ++i) head = std::make_unique<Link>(Link{x[i], std::move(head)});
  T sum = 0;
  for (const Link* at = head.get(); at; at = at->next.get()) sum = sum * x[0] / 2 + at->value;
  return sum;
}

CASE(queues) {
  std::priority_queue<std::pair<T, int>> queue;
  std::list<T> list;
  for (int i = 0; i < n; ++i) queue.push({x[i] * x[0], i}), list.push_front(x[i]);
  queue.pop();
  list.reverse();
  return queue.top().first * x[queue.top().second] + list.front() * list.back();
}

CASE(long_sorts) {
  struct Keyed {
    Narrow key;
    int id;
  };
  std::vector<Keyed> all;
  for (int i = 0; i < 3 * n; ++i) all.push_back({Narrow(x[i % n] * (1 + i / n)), i % n});
  std::sort(all.begin(), all.end(), [](Keyed a, Keyed b) { return a.key < b.key; });
  return all[3].key * x[all[17].id] + all[20].key;
}

CASE(c_allocation) {
  T* const row = static_cast<T*>(std::calloc(n, sizeof(T)));
  for (int i = 0; i < n; ++i) row[slot(x[i], n)] += x[i] * x[i];
  const T result = row[0] * x[0] + row[3] * row[5] + row[7];
  std::free(row);
  return result;
}
