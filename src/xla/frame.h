// Small conveniences over XLA's FFI C API, for every native module of the package.
//
// Only fields whose layout is the same in API versions 0.3 to 0.6 are touched, so one binary
// serves every supported jaxlib.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "xla/dtypes.h"
#include "xla/ffi/api/c_api.h"

namespace ferrule::xla {

inline XLA_FFI_Error* make_error(const XLA_FFI_Api* api, XLA_FFI_Error_Code code,
                                 const char* message) {
  XLA_FFI_Error_Create_Args args{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, code};
  return api->XLA_FFI_Error_Create(&args);
}

/// The entry of XLA's table that describes an error, under the name that this header gives it.
template <class Api>
auto& error_query(Api& api) {
  if constexpr (requires { api.XLA_FFI_Error_GetDetails; }) {
    return api.XLA_FFI_Error_GetDetails;
  } else {
    return api.XLA_FFI_Error_GetMessage;
  }
}

template <class Args>
const char* message_from(void (*query)(Args*), XLA_FFI_Error* error) {
  // Newer jaxlibs append an error code to these arguments; the spare room takes it.
  struct {
    Args args;
    std::int64_t spare[2];
  } get{{sizeof(get), nullptr, error, nullptr}, {}};
  query(&get.args);
  return get.args.message ? get.args.message : "";
}

/// Destroys `error` and returns its message.
inline std::string take_message(const XLA_FFI_Api* api, XLA_FFI_Error* error) {
  std::string message = message_from(error_query(*api), error);
  XLA_FFI_Error_Destroy_Args destroy{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  api->XLA_FFI_Error_Destroy(&destroy);
  return message;
}

/// Calls an entry of XLA's table, and returns its arguments, in which it has left its answer.
template <class Args>
Args ask(const XLA_FFI_Api* api, XLA_FFI_Error* (*entry)(Args*), auto... fields) {
  Args args{sizeof(Args), nullptr, fields...};
  if (XLA_FFI_Error* error = entry(&args)) throw std::runtime_error(take_message(api, error));
  return args;
}

/// The same for an entry that may be refused. Returns whether it was not.
template <class Args>
bool attempt(const XLA_FFI_Api* api, XLA_FFI_Error* (*entry)(Args*), auto... fields) {
  Args args{sizeof(Args), nullptr, fields...};
  XLA_FFI_Error* const error = entry(&args);
  if (error) take_message(api, error);
  return !error;
}

/// For a stand-in's table: fills in an entry that cannot fail. `Body` captures nothing.
template <class Args, class Body>
void provide(XLA_FFI_Error* (*&entry)(Args*), Body) {
  entry = [](Args* args) -> XLA_FFI_Error* {
    Body()(args);
    return nullptr;
  };
}

/// XLA calls each handler once at registration to ask for its version and traits.
inline bool asks_for_metadata(const XLA_FFI_CallFrame& frame) {
  return frame.extension_start && frame.extension_start->type == XLA_FFI_Extension_Metadata;
}

/// Asks as XLA does. The version is negative if `handler` does not answer as a handler would.
inline XLA_FFI_Metadata metadata_of(XLA_FFI_Handler* handler, const XLA_FFI_Api* api) {
  XLA_FFI_Metadata metadata{sizeof(metadata), {0, nullptr, -1, -1}};
  XLA_FFI_Metadata_Extension extension{{sizeof(extension), XLA_FFI_Extension_Metadata}, &metadata};
  XLA_FFI_CallFrame frame{XLA_FFI_CallFrame_STRUCT_SIZE, &extension.extension_base, api};
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  frame.args.struct_size = XLA_FFI_Args_STRUCT_SIZE;
  frame.rets.struct_size = XLA_FFI_Rets_STRUCT_SIZE;
  frame.attrs.struct_size = XLA_FFI_Attrs_STRUCT_SIZE;
  handler(&frame);
  return metadata;
}

/// Runs a handler's body, which may return an error. No exception may cross the C API.
template <class Body>
XLA_FFI_Error* guarded(const XLA_FFI_Api* api, Body&& body) noexcept {
  try {
    if constexpr (!std::is_void_v<decltype(body())>) return body();
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return make_error(api, XLA_FFI_Error_Code_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return make_error(api, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "ferrule: out of memory");
  } catch (const std::exception& error) {
    return make_error(api, XLA_FFI_Error_Code_UNKNOWN, error.what());
  } catch (...) {
    return make_error(api, XLA_FFI_Error_Code_UNKNOWN, "ferrule: unknown C++ exception");
  }
}

/// A whole handler: answers that query, or else runs `body` as `guarded` does.
XLA_FFI_Error* serve(XLA_FFI_CallFrame* frame, auto&& body, XLA_FFI_Handler_Traits traits = 0,
                     XLA_FFI_TypeId state_type = XLA_FFI_UNKNOWN_TYPE_ID) noexcept {
  if (!asks_for_metadata(*frame)) return guarded(frame->api, body);
  XLA_FFI_Metadata& metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                          XLA_FFI_API_MINOR};
  metadata.traits = traits;
  metadata.state_type_id = state_type;
  return nullptr;
}

inline std::span<XLA_FFI_Buffer* const> operands(const XLA_FFI_CallFrame& frame) {
  return {reinterpret_cast<XLA_FFI_Buffer* const*>(frame.args.args),
          static_cast<std::size_t>(frame.args.size)};
}

inline std::span<XLA_FFI_Buffer* const> results(const XLA_FFI_CallFrame& frame) {
  return {reinterpret_cast<XLA_FFI_Buffer* const*>(frame.rets.rets),
          static_cast<std::size_t>(frame.rets.size)};
}

inline std::span<const std::int64_t> shape(const XLA_FFI_Buffer& buffer) {
  return {buffer.dims, static_cast<std::size_t>(buffer.rank)};
}

/// Zero for a token, and for a type that is narrower than a byte.
inline std::int64_t bytes_of(const XLA_FFI_Buffer& buffer) {
  const Dtype* const dtype = find_dtype(buffer.dtype);
  std::int64_t bytes = dtype ? dtype->bytes : 0;
  for (const std::int64_t length : shape(buffer)) bytes *= length;
  return bytes;
}

inline bool overlap(const void* a, std::int64_t a_bytes, const void* b, std::int64_t b_bytes) {
  const auto x = reinterpret_cast<std::uintptr_t>(a), y = reinterpret_cast<std::uintptr_t>(b);
  return std::max(x, y) < std::min(x + a_bytes, y + b_bytes);
}

inline std::string_view text(const XLA_FFI_ByteSpan& span) { return {span.ptr, span.len}; }

/// Calls `visit` with the value of attribute number `i`, in its own type.
auto visit_attribute(const XLA_FFI_Attrs& attrs, std::int64_t i, auto visit) {
  const XLA_FFI_AttrType type = attrs.types[i];
  const void* const value = attrs.attrs[i];
  if (type == XLA_FFI_AttrType_STRING) return visit(*static_cast<const XLA_FFI_ByteSpan*>(value));
  if (type == XLA_FFI_AttrType_SCALAR) return visit(*static_cast<const XLA_FFI_Scalar*>(value));
  if (type == XLA_FFI_AttrType_ARRAY) return visit(*static_cast<const XLA_FFI_Array*>(value));
  if (type == XLA_FFI_AttrType_DICTIONARY) return visit(*static_cast<const XLA_FFI_Attrs*>(value));
  throw std::invalid_argument("the attribute '" + std::string(text(*attrs.names[i])) +
                              "' is not a scalar, a string, an array or a dict");
}

/// The string attribute of this name. Throws if there is none.
inline std::string_view string_attribute(const XLA_FFI_Attrs& attrs, std::string_view name) {
  for (std::int64_t i = 0; i < attrs.size; ++i) {
    if (attrs.types[i] == XLA_FFI_AttrType_STRING && text(*attrs.names[i]) == name)
      return text(*static_cast<const XLA_FFI_ByteSpan*>(attrs.attrs[i]));
  }
  throw std::invalid_argument("ferrule: the call has no string attribute '" + std::string(name) +
                              "'");
}

/// XLA's CUDA stream for this call. Throws on the CPU.
inline void* stream(const XLA_FFI_CallFrame& frame) {
  return ask(frame.api, frame.api->XLA_FFI_Stream_Get, frame.ctx).stream;
}

inline std::int32_t device_ordinal(const XLA_FFI_CallFrame& frame) {
  return ask(frame.api, frame.api->XLA_FFI_DeviceOrdinal_Get, frame.ctx).device_ordinal;
}

/// The same on all devices of one execution of a program.
inline std::int64_t run_id(const XLA_FFI_CallFrame& frame) {
  return ask(frame.api, frame.api->XLA_FFI_RunId_Get, frame.ctx).run_id;
}

inline constexpr auto kInstantiate = XLA_FFI_ExecutionStage_INSTANTIATE;

/// Gives the state of the instantiate stage to XLA.
template <class State>
void set_state(const XLA_FFI_CallFrame& frame, XLA_FFI_TypeId& type, std::unique_ptr<State> state) {
  ask(frame.api, frame.api->XLA_FFI_State_Set, frame.ctx, kInstantiate, &type, state.get());
  static_cast<void>(state.release());
}

template <class State>
State& get_state(const XLA_FFI_CallFrame& frame, XLA_FFI_TypeId& type) {
  const auto args = ask(frame.api, frame.api->XLA_FFI_State_Get, frame.ctx, kInstantiate, &type);
  return *static_cast<State*>(args.state);
}

template <auto Handle, int Slot>
XLA_FFI_Error* handler_of_slot(XLA_FFI_CallFrame* frame) {
  return Handle(frame, Slot);
}

/// A fixed stock of distinct handlers. A call frame does not hold the name of its target, and
/// `jax.ffi.ffi_call` adds no attribute of ours, so a target is known only by its handler's
/// address. Element `slot` calls `Handle(frame, slot)`, which should be `noinline`.
template <auto Handle, int Count>
inline constexpr auto kSlotHandlers = []<int... Slots>(std::integer_sequence<int, Slots...>) {
  return std::array<XLA_FFI_Handler*, Count>{handler_of_slot<Handle, Slots>...};
}
(std::make_integer_sequence<int, Count>());

}  // namespace ferrule::xla
