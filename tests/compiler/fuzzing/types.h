// What random bodies use. The text before this defines `T`, `F` and `D`, and the maths.

struct Vec3 {
  T x = 0, y = 0, z = 0;

  Vec3() = default;
  FERRULE_INLINE Vec3(T x, T y, T z) : x(x), y(y), z(z) {}
  FERRULE_INLINE static Vec3 at(const T* row) { return {row[0], row[1], row[2]}; }

  FERRULE_INLINE Vec3 operator+(const Vec3& o) const { return {x + o.x, y + o.y, z + o.z}; }
  FERRULE_INLINE Vec3 operator-(Vec3 o) const { return {x - o.x, y - o.y, z - o.z}; }
  FERRULE_INLINE Vec3 operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
  FERRULE_INLINE Vec3& operator+=(const Vec3& o) { return *this = *this + o; }
  FERRULE_INLINE T dot(const Vec3& o) const { return x * o.x + y * o.y + z * o.z; }
  FERRULE_INLINE T sum() const { return x + y * 2 - z; }
  FERRULE_INLINE const T& along(int64_t axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  FERRULE_INLINE Vec3 cross(const Vec3& o) const {
    return {y * o.z - z * o.y, z * o.x - x * o.z, x * o.y - y * o.x};
  }
};

// Calling conventions and copies move the floats of these as integers and as vectors.
struct Hit {
  F t;
  int32_t id;
};

struct Span {
  F low, high;
};

struct Cell {
  int8_t tag;
  F weight;
  D mass;
  bool on;
};

FERRULE_INLINE Hit first_of(Hit a, Hit b) { return b.t < a.t ? b : a; }
FERRULE_INLINE Span first_of(Span a, Span b) { return {min(a.low, b.low), max(a.high, b.high)}; }
FERRULE_INLINE Cell first_of(const Cell& a, const Cell& b) { return a.on ? a : b; }

template <class A>
FERRULE_INLINE void exchange(A& a, A& b) {
  const A kept = a;
  a = b;
  b = kept;
}

FERRULE_INLINE uint32_t mixed(uint32_t hash, uint64_t value) {
  return hash * 31 + static_cast<uint32_t>(value ^ (value >> 32));
}

FERRULE_INLINE auto square(auto x) { return x * x; }
FERRULE_INLINE auto root_or_zero(auto x) { return x > 0 ? sqrt(x) : decltype(x)(0); }
FERRULE_INLINE auto log_or_zero(auto x) { return x > 0 ? log(x) : decltype(x)(0); }
FERRULE_INLINE auto inverse_or_zero(auto x) { return x != 0 ? 1 / x : decltype(x)(0); }
