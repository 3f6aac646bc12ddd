// To a kernel, an array of structs or vectors is one object. Each of its fields is really an array.

#pragma once

#include "compiler/ir/builder.h"

namespace ferrule::compiler {

/// `records` is the array of the first field.
void add_column(Builder& b, Buffer& records, Column column, int64_t record_bytes);

/// Calls `use` with the array and the index of the `type` that lies `bytes` into the records.
/// `within` is how far that is into a record, or negative if that is not known.
Value in_column(Builder& b, const Buffer& records, Value bytes, int64_t within, Type type,
                const std::function<Value(Buffer*, Value)>& use);

}  // namespace ferrule::compiler
