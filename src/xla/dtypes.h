// XLA's element types: their NumPy names and sizes.

#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "xla/ffi/api/c_api.h"

namespace ferrule::xla {

struct Dtype {
  XLA_FFI_DataType code;
  std::string_view name;
  std::int64_t bytes;
};

inline constexpr Dtype kDtypes[] = {
    {XLA_FFI_DataType_PRED, "bool", 1},
    {XLA_FFI_DataType_S8, "int8", 1},
    {XLA_FFI_DataType_S16, "int16", 2},
    {XLA_FFI_DataType_S32, "int32", 4},
    {XLA_FFI_DataType_S64, "int64", 8},
    {XLA_FFI_DataType_U8, "uint8", 1},
    {XLA_FFI_DataType_U16, "uint16", 2},
    {XLA_FFI_DataType_U32, "uint32", 4},
    {XLA_FFI_DataType_U64, "uint64", 8},
    {XLA_FFI_DataType_F16, "float16", 2},
    {XLA_FFI_DataType_BF16, "bfloat16", 2},
    {XLA_FFI_DataType_F32, "float32", 4},
    {XLA_FFI_DataType_F64, "float64", 8},
    {XLA_FFI_DataType_C64, "complex64", 8},
    {XLA_FFI_DataType_C128, "complex128", 16},
    {XLA_FFI_DataType_F8E5M2, "float8_e5m2", 1},
    {XLA_FFI_DataType_F8E3M4, "float8_e3m4", 1},
    {XLA_FFI_DataType_F8E4M3, "float8_e4m3", 1},
    {XLA_FFI_DataType_F8E4M3FN, "float8_e4m3fn", 1},
    {XLA_FFI_DataType_F8E4M3B11FNUZ, "float8_e4m3b11fnuz", 1},
    {XLA_FFI_DataType_F8E5M2FNUZ, "float8_e5m2fnuz", 1},
    {XLA_FFI_DataType_F8E4M3FNUZ, "float8_e4m3fnuz", 1},
    {XLA_FFI_DataType_F8E8M0FNU, "float8_e8m0fnu", 1},
    {XLA_FFI_DataType_TOKEN, "token", 0},
};

/// Null for the types narrower than a byte.
constexpr const Dtype* find_dtype(XLA_FFI_DataType code) {
  const Dtype* const found = std::ranges::find(kDtypes, code, &Dtype::code);
  return found == std::end(kDtypes) ? nullptr : found;
}

constexpr const Dtype* find_dtype(std::string_view name) {
  const Dtype* const found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == std::end(kDtypes) ? nullptr : found;
}

}  // namespace ferrule::xla
