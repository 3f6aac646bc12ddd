// To a kernel, an array of structs or vectors is one object. Each of its fields is really an array.

#pragma once

#include "compiler/ir/builder.h"

namespace ferrule::compiler {

/// Of what one record has in an array, from an axis on.
inline int64_t numbers_from(Builder& b, const Buffer& array, int64_t axis) {
  int64_t count = array.unit;
  for (; axis < std::ssize(array.dims); ++axis) count *= b.extent(array.dims[axis])->number;
  return count;
}

/// The record that a view has named, and the bytes into it; or else those that a pointer reaches.
inline std::pair<Value, Value> split_record(Builder& b, Value bytes, int64_t size, int64_t within) {
  Linear rest = Linear::of(bytes);
  const auto is_step = [&](const auto& term) { return term.second % size == 0; };
  const auto step = find_if(rest.terms, is_step);
  if (count_if(rest.terms, is_step) == 1 && step->first->op == Op::axis && step->second == size &&
      rest.constant < size && rest.constant > -size) {
    Value record = step->first;
    rest.take(record);
    // What varies, but stays at one place in a record, moves to another record.
    if (rest.is_constant() ? rest.constant >= 0 : within < 0) return {record, b.sum(rest)};
  }
  if (within < 0) return {b.quotient(bytes, size), b.remainder(bytes, size)};
  return {b.exact_div(b.plus(bytes, -within), size), b.index(within)};
}

/// Names each axis where the record has, so that each is checked, and can be told apart.
inline Value index_in_column(Builder& b, const Column& column, Value record, Value number) {
  const Buffer& array = *column.array;
  if (record->op != Op::axis && column.axes > 0)
    return b.plus(b.times(record, numbers_from(b, array, column.axes)), number);
  for (int64_t axis = column.axes; axis < std::ssize(array.dims); ++axis) {
    Value stride = b.index(numbers_from(b, array, axis + 1));
    Value index = stride->is(1) ? number : b.quotient(number, stride);
    record = b.axis(record, index, b.extent(array.dims[axis]));
    number = stride->is(1) ? b.index(0) : b.remainder(number, stride);
  }
  return b.plus(b.times(record, array.unit), number);
}

/// `records` is the array of the first field.
inline void add_column(Builder& b, Buffer& records, Column column, int64_t record_bytes) {
  const Type type = column.array->type;
  const int64_t count = numbers_from(b, *column.array, column.axes);
  records.columns.push_back(column);
  records.record_bytes = record_bytes;
  if (count * bytes_of(type) == record_bytes) return;
  if (records.columns.size() == 1) records.fields.clear();
  for (int64_t i = 0; i < count; ++i)
    records.fields.push_back({column.offset + i * bytes_of(type), type});
  records.period = record_bytes;
}

/// Calls `use` with the array and the index of the `type` that lies `bytes` into the records.
/// `within` is how far that is into a record, or negative if that is not known.
inline Value in_column(Builder& b, const Buffer& records, Value bytes, int64_t within, Type type,
                       const std::function<Value(Buffer*, Value)>& use) {
  const auto parts = records.columns[0].axes == 0
                         ? std::pair(b.index(0), bytes)
                         : split_record(b, bytes, records.record_bytes, within);
  Value found = b.zero(value_type(type)), is_lost = b.truth(true);
  for (const Column& column : records.columns) {
    if (column.array->type != type) continue;
    Value number = b.exact_div(b.plus(parts.second, -column.offset), bytes_of(type));
    if (records.columns.size() == 1)
      return use(column.array, index_in_column(b, column, parts.first, number));
    Value is_here = b.below(number, numbers_from(b, *column.array, column.axes));
    Value value = nullptr;
    b.when(is_here,
           [&] { value = use(column.array, index_in_column(b, column, parts.first, number)); });
    if (value) found = b.select(is_here, value, found);
    is_lost = b.both(is_lost, b.negate(is_here));
  }
  b.fail_if(is_lost, "an index is out of range for a field" + b.here());
  return found;
}

}  // namespace ferrule::compiler
