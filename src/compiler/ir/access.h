// What a load, a store or a copy knows of memory before it has a buffer. It is kept in `number`.

#pragma once

#include "compiler/ir/ir.h"

namespace ferrule::compiler {

struct Access {
  Type type = Type::none;
  bool is_exact = false;  // The memory holds this type. Otherwise an integer may carry anything.
  std::int8_t alignment = 1;
  bool is_pointer = false;

  static Access aligned(Type type, bool is_exact, int64_t alignment, bool is_pointer = false) {
    return {type, is_exact || is_float(type),
            static_cast<std::int8_t>(std::clamp<int64_t>(alignment, 1, 16)), is_pointer};
  }
  static Access whole(Type type) { return aligned(type, true, bytes_of(type)); }
  static Access of(const Node* node) {
    return std::bit_cast<Access>(static_cast<std::int32_t>(node->number));
  }
  int64_t number() const { return std::bit_cast<std::int32_t>(*this); }
};

/// Whether it would write a part of an element of an argument.
inline bool cuts_element(const Node* node, const Buffer* array) {
  return node->writes() && array->space == Space::argument && array->fields.size() == 1 &&
         bytes_of(Access::of(node).type) < bytes_of(array->type);
}

}  // namespace ferrule::compiler
