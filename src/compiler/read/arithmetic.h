// LLVM's operations on single numbers.
//
// An integer of an odd width lies in the next wider type, below zeros. A 16-bit float is an `f32`
// that has been rounded.

#pragma once

#include "compiler/ir/builder.h"
#include "compiler/read/llvm.h"

namespace ferrule::compiler::llvm {

/// With its sign in all of its type's spare bits.
Value with_sign(Builder& b, Value value, const Type& type);
/// Clears the spare bits of an integer, or rounds a float.
Value fitted(Builder& b, Value value, const Type& type);

Value binary(Builder& b, const Instruction& instruction, const Type& type, Value x, Value y);
Value compare_integers(Builder& b, std::string_view predicate, const Type& type, Value x, Value y);
Value compare_floats(Builder& b, std::string_view predicate, Value x, Value y);
Value cast(Builder& b, std::string_view opcode, const Type& from, const Type& to, Value x);
/// The same bits as another type. Either may be a vector.
Values reinterpret(Builder& b, const Type& from, const Type& to, const Values& parts);

bool is_c_maths(std::string_view name);

/// The results of an intrinsic or of a function of the C library's maths; none if `name` is
/// neither. `type` is that of the first argument.
Values intrinsic(Builder& b, std::string_view name, const Type& type, Scalar result,
                 const Values& x);

}  // namespace ferrule::compiler::llvm
