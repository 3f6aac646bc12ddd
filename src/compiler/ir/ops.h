// The types and operations of the IR.

#pragma once

#include <cstdint>
#include <string_view>

namespace ferrule::compiler {

/// Integers have no sign, and wrap. The 16-bit floats are only stored: loading one gives an `f32`.
enum class Type : std::uint8_t { none, boolean, i8, i16, i32, i64, i128, f16, bf16, f32, f64 };

inline int bytes_of(Type type) {
  constexpr int kBytes[] = {0, 1, 1, 2, 4, 8, 16, 2, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}
inline int bits_of(Type type) { return type == Type::boolean ? 1 : 8 * bytes_of(type); }
inline bool is_float(Type type) { return type >= Type::f16; }
inline bool is_integer(Type type) { return type >= Type::i8 && type <= Type::i128; }
inline bool is_short_float(Type type) { return type == Type::f16 || type == Type::bf16; }
inline Type value_type(Type stored) { return is_short_float(stored) ? Type::f32 : stored; }
/// The narrowest integer of at least `bits`.
inline Type integer_type(int bits) {
  for (const Type type : {Type::i8, Type::i16, Type::i32, Type::i64}) {
    if (bits <= bits_of(type)) return type;
  }
  return Type::i128;
}
inline std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"void", "bool", "i8",   "i16", "i32", "i64",
                                         "i128", "f16",  "bf16", "f32", "f64"};
  return kNames[static_cast<int>(type)];
}

enum class Purity : std::uint8_t {
  pure,     // May run anywhere, also on values that mean nothing.
  partial,  // A function of its operands, which must be valid.
  effect,
};

// The second column has a letter for each operand: `t` has the node's type, `b` is a boolean, `l`
// an i64, `i` any integer, `f` any float, `=` has the first operand's type, and `?` any. `*` ends
// it.
// clang-format off
#define FERRULE_EACH_OP(X)                                                                       \
  /* Values that the call gives. `number` says which. */                                         \
  X(constant, "", pure) X(extent, "", pure) X(static_value, "", pure)                            \
  X(coordinate, "l", pure) /* Below the extent. */                                               \
  X(range, "", pure)      /* The begin (0) or the end (1) of a run on the CPU. */                \
  X(stride, "", pure)     /* From one member's array to the next one's. */                       \
  X(address, "", pure)    /* Of `buffer`. */                                                     \
  X(text_size, "", pure)  /* Of a static string. */                                              \
  X(add, "tt", pure) X(sub, "tt", pure) X(mul, "tt", pure)                                       \
  X(sdiv, "tt", partial) X(udiv, "tt", partial) X(srem, "tt", partial) X(urem, "tt", partial)    \
  X(exact_div, "t", pure) /* By `number`, which divides it. */                                   \
  X(shl, "tt", pure) X(lshr, "tt", pure) X(ashr, "tt", pure)                                     \
  X(bit_and, "tt", pure) X(bit_or, "tt", pure) X(bit_xor, "tt", pure) X(negation, "b", pure)     \
  X(smin, "tt", pure) X(smax, "tt", pure) X(umin, "tt", pure) X(umax, "tt", pure)                \
  X(popcount, "t", pure) X(leading_zeros, "t", pure) X(trailing_zeros, "t", pure)                \
  X(eq, "i=", pure) X(slt, "i=", pure) X(ult, "i=", pure)                                        \
  X(fadd, "tt", pure) X(fsub, "tt", pure) X(fmul, "tt", pure) X(fdiv, "tt", pure)                \
  X(fneg, "t", pure)                                                                             \
  X(mul_add, "ttt", pure) /* Rounds once where that is quicker. */                               \
  X(scale, "tt", pure)    /* A product that is zero if either factor is. */                      \
  X(scale_add, "ttt", pure) /* That product and a sum, rounded once where that is quicker. */     \
  X(maths, "t*", pure)    /* The function `text`. */                                             \
  X(exponent, "f", pure)  /* As `frexp` gives it. */                                             \
  X(feq, "f=", pure) X(flt, "f=", pure) X(fle, "f=", pure)                                       \
  X(trunc, "i", pure) X(zext, "?", pure) X(sext, "i", pure) X(float_cast, "f", pure)             \
  X(from_signed, "i", pure) X(from_unsigned, "i", pure)                                          \
  X(to_signed, "f", pure) X(to_unsigned, "f", pure) X(bitcast, "?", pure)                        \
  /* Rounding to the 16-bit float `number`: to its value, to its bits, and back from those. */   \
  X(quantize, "f", pure) X(pack, "f", pure) X(unpack, "i", pure)                                 \
  X(select, "btt", pure)                                                                         \
  /* The first, with the second's derivative. With a `number`, only in the pass of that layer. */\
  X(like, "tt", pure)                                                                            \
  X(lost, "f*", pure)     /* Has no known derivative by its operands. `text` says why. */        \
  X(offset, "ll", pure)   /* A pointer, and bytes. */                                            \
  X(forge, "l", pure)     /* An integer as a pointer. */                                         \
  X(axis, "lll", pure)    /* `outer * extent + index`, from `outer, index, extent`. */           \
  X(gang_within, "lll", partial) /* Whether each lane's counter is in [low, high). */            \
  /* Memory. The first operand is an address or, with a `buffer`, an index. */                   \
  X(load, "l*", partial) X(store, "l?*", effect) X(accumulate, "l?*", effect)                    \
  X(copy, "lll*", effect) /* To, from, bytes. They may overlap. */                               \
  X(fill, "lil", effect)  /* To, byte, bytes. */                                                 \
  X(atomic, "l*", effect) /* An update of an integer. */                                         \
  X(begin_life, "l", effect)                                                                     \
  X(push, "?", effect) X(pop, "", effect)                                                        \
  X(check, "ll*", effect) /* Fails unless 0 <= index < extent, on axis `number` of `buffer`. */  \
  X(fail, "*", effect)    /* With `text`, or with the message, file and line of a `require`. */  \
  X(call, "", effect)     /* Of function `number`. */                                            \
  X(external, "*", effect)                                                                       \
  X(team_size, "l", effect) X(team_step, "l", effect) /* Mark a Team's loop until it is found. */\
  X(barrier, "", effect)  /* Where threads meet, on CUDA. */                                     \
  X(branch, "b", effect) X(loop, "", effect)                                                     \
  X(counter, "", partial) X(param, "", partial) X(result, "", partial)
// clang-format on

enum class Op : std::uint8_t {
#define FERRULE_OP(name, operands, purity) name,
  FERRULE_EACH_OP(FERRULE_OP)
#undef FERRULE_OP
};

struct OpInfo {
  std::string_view name, operands;
  Purity purity;
};

inline const OpInfo& info(Op op) {
#define FERRULE_OP(name, operands, purity) {#name, operands, Purity::purity},
  static constexpr OpInfo kOps[] = {FERRULE_EACH_OP(FERRULE_OP)};
#undef FERRULE_OP
  return kOps[static_cast<int>(op)];
}

/// The `number` of an `external` call that may read and write any raw memory.
inline constexpr std::int64_t kReachesMemory = -1;
/// That of one which `Quarantine` puts off, or which has it make those calls if it takes nothing.
inline constexpr std::int64_t kQuarantined = -2;

/// The `text` of a store that must be atomic, unless workers that meet there take turns.
inline constexpr std::string_view kAtomic = "atomic";

/// Starts the `text` of a failure.
inline constexpr char kStrays[] = "a pointer is out of range for ";

}  // namespace ferrule::compiler
