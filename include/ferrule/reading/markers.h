// Calls that stand for Ferrule's own operations, so that their meaning survives LLVM's optimiser.
// Nothing defines them: src/compiler/read/calls.cc knows their names.

#pragma once

#include <cstdint>

#define FERRULE_PURE(name) noexcept asm("ferrule." name) __attribute__((const))
#define FERRULE_EFFECT_NAMED(name) noexcept asm("ferrule.effect." name) __attribute__((nomerge))

namespace ferrule::detail::reading {

using std::int64_t;

int64_t extent(int slot) FERRULE_PURE("extent");
int64_t coordinate(int axis) FERRULE_PURE("coordinate");
int64_t static_integer(int slot) FERRULE_PURE("static.i64");
double static_real(int slot) FERRULE_PURE("static.f64");
const char* text(int slot) FERRULE_PURE("text");
int64_t text_size(int slot) FERRULE_PURE("text_size");

/// `outer * extent + index`.
int64_t axis(int64_t outer, int64_t index, int64_t extent) FERRULE_PURE("axis");
void check(const void* array, int axis, int64_t index, int64_t extent)
    FERRULE_EFFECT_NAMED("check");
/// What lies `offset` bytes into each of the `records`, which have `axes`, is kept in `array`.
void field(const void* records, const void* array, int64_t offset, int64_t axes, int64_t bytes)
    FERRULE_EFFECT_NAMED("field");
[[noreturn]] void fail(const char* message, const char* file, int line) noexcept
    asm("ferrule.fail");

/// Returns `count`, of which LLVM then knows nothing, so that the loop stays one.
int64_t team_size(int64_t count) FERRULE_EFFECT_NAMED("team_size");
void team_step(int64_t step, int64_t is_reduction) FERRULE_EFFECT_NAMED("team_step");
/// An array of `count` objects of the type of the local at `like`.
void* tile(void* like, int64_t count) FERRULE_EFFECT_NAMED("tile");

void add(std::uint8_t*, std::uint8_t) FERRULE_EFFECT_NAMED("add.i8");
void add(std::uint16_t*, std::uint16_t) FERRULE_EFFECT_NAMED("add.i16");
void add(std::uint32_t*, std::uint32_t) FERRULE_EFFECT_NAMED("add.i32");
void add(unsigned long*, unsigned long) FERRULE_EFFECT_NAMED("add.i64");
void add(unsigned long long*, unsigned long long) FERRULE_EFFECT_NAMED("add.l64");

/// Which pass of a derivative a helper's next rule is for; zero if none is left.
/// python/ferrule/_native/helper_rules.py puts in the answer.
int next_pass() FERRULE_PURE("next_pass");

/// The first argument, in another type and yet with the same value.
float unrounded(_Float16) FERRULE_PURE("unrounded.f16");
float unrounded(__bf16) FERRULE_PURE("unrounded.bf16");
_Float16 unrounded(float, _Float16) FERRULE_PURE("unrounded.f32.f16");
__bf16 unrounded(float, __bf16) FERRULE_PURE("unrounded.f32.bf16");

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_FLOAT_MARKERS(F, suffix)                 \
  void add(F*, F) FERRULE_EFFECT_NAMED("add." suffix);   \
  F min(F, F) FERRULE_PURE("min." suffix);               \
  F max(F, F) FERRULE_PURE("max." suffix);               \
  F rsqrt(F) FERRULE_PURE("rsqrt." suffix);              \
  F erfinv(F) FERRULE_PURE("erfinv." suffix);            \
  F pow(F, F) FERRULE_PURE("pow." suffix);               \
  F pow(F, int64_t) FERRULE_PURE("powi." suffix);        \
  F like(F value, F other) FERRULE_PURE("like." suffix); \
  F for_pass(F value, F other, int pass, int part) FERRULE_PURE("for_pass." suffix);
// NOLINTEND(bugprone-macro-parentheses)
FERRULE_FLOAT_MARKERS(float, "f32")
FERRULE_FLOAT_MARKERS(double, "f64")
FERRULE_FLOAT_MARKERS(long double, "f80")

}  // namespace ferrule::detail::reading

#undef FERRULE_FLOAT_MARKERS
#undef FERRULE_EFFECT_NAMED
#undef FERRULE_PURE
