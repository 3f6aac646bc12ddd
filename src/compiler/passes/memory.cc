// LLVM copies structs as wide integers and as runs of bytes. This cuts each such access along the
// fields of its object, so that every buffer holds one type.

#include "compiler/ir/access.h"
#include "compiler/ir/records.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/congruences.h"
#include "compiler/passes/passes.h"

namespace ferrule::compiler {
namespace {

constexpr int64_t kMostUnrolledBytes = 128, kMostPieces = 1 << 14;

struct Untypable {
  Buffer* object;
  std::string_view place;
};

/// A field that an access meets `at` bytes from its start, and `within` bytes into the field.
struct Piece {
  int64_t at, within;
  Type type;  // None for padding.
  bool operator==(const Piece&) const = default;
};

/// A place in an object.
struct Spot {
  Buffer* object;
  Value offset;
  Congruence known;
  Type only = Type::none;  // It lies in an array of this type, inside a struct.

  bool is_raw() const { return object->is_in_raw_memory(); }
};

bool has_floats(const Buffer* object) {
  return any_of(object->fields, [](const Field& each) { return is_float(each.type); });
}

Piece piece_at(const Buffer* object, int64_t position, int64_t at) {
  const auto after = std::ranges::upper_bound(object->fields, position, {}, &Field::offset);
  if (after != object->fields.begin()) {
    const auto [offset, type] = after[-1];
    if (position < offset + bytes_of(type)) return {at, position - offset, type};
  }
  return {at, 0, Type::none};
}

bool has_short_float_in_raw_memory(Node* node) {
  return node->is_access() && node->buffer->is_in_raw_memory() &&
         is_short_float(Access::of(node).type);
}

/// Whether it stores one there that it has computed from another.
bool rounds_each_step(Node* node) {
  if (!node->writes()) return false;
  const Values sources = sources_of(node->args[1], INT32_MAX, &Node::is_access);
  const auto computes = [](Value each) {
    return each->op >= Op::fadd && each->op <= Op::maths && each->op != Op::fneg;
  };
  return any_of(sources, has_short_float_in_raw_memory) && any_of(sources, computes);
}

class Typer : public Rewriter {
 public:
  Typer(Module& module, const Congruences& congruences, bool general, bool on_cpu)
      : Rewriter(module), congruences_(congruences), general_(general) {
    walk(module, [&](Node* node) {
      if (whole_floats_ || module.route == Route::survey || !has_short_float_in_raw_memory(node))
        return;
      if (on_cpu)
        whole_floats_ =
            module.add(Buffer{.name = "floats", .space = Space::sparse, .type = Type::f32});
      if (!on_cpu && rounds_each_step(node))
        throw Refusal("on CUDA a 16-bit local would round", node->place);
    });
  }

 private:
  /// `exact` settles which of several fields is meant.
  std::vector<Piece> pieces(const Spot& spot, int64_t size, Type exact) const {
    const int64_t period = spot.object->period, step = std::gcd(spot.known.modulus, period);
    std::vector<Piece> all;
    for (int64_t at = 0; at < size;) {
      std::vector<Piece> found;
      for (int64_t p = ((spot.known.remainder + at) % step + step) % step; p < period; p += step) {
        const Piece each = piece_at(spot.object, p, at);
        if (spot.only != Type::none && each.type != spot.only) continue;
        if (each.type != Type::none && (p - each.within) % bytes_of(each.type) != 0) refuse(spot);
        if (!contains(found, each)) found.push_back(each);
      }
      const Piece piece = found.size() == 1 ? found[0] : Piece{at, 0, exact};
      if (found.size() != 1 && (exact == Type::none || !contains(found, piece))) refuse(spot);
      if (found.size() != 1 && spot.object->is_punned) refuse(spot);
      if (piece.type != Type::none) all.push_back(piece);
      if (std::ssize(all) > kMostPieces) refuse(spot);
      at += piece.type == Type::none ? 1 : bytes_of(piece.type) - piece.within;
    }
    return all;
  }

  [[noreturn]] void refuse(const Spot& spot) const { throw Untypable{spot.object, b.place}; }

  Spot spot(Buffer* object, Value old, int64_t alignment) {
    Congruence known = congruences_.of(old);
    if (known.modulus != 0 && alignment % known.modulus == 0) known = {alignment, 0};
    return {object, get(old), known};
  }

  Spot moved(const Spot& spot, int64_t bytes) {
    return {spot.object, b.plus(spot.offset, bytes), spot.known + bytes, spot.only};
  }

  Buffer* plane(Buffer* object, Type type) {
    if (object->space == Space::argument || object->space == Space::text) return object;
    Buffer*& known = planes_[{object->id, type}];
    if (!known) {
      known = module.add(*object);
      // A local of 16 bits keeps a whole float.
      const bool is_private = object->space == Space::local && !object->is_tile;
      known->type = is_private ? value_type(type) : type;
      known->count = (object->count + bytes_of(type) - 1) / bytes_of(type);
    }
    return known;
  }

  /// Calls `use` with the buffer and the index of a piece.
  Value reach(const Spot& spot, const Piece& piece,
              const std::function<Value(Buffer*, Value)>& use) {
    const Spot start = moved(spot, piece.at - piece.within);
    if (const int64_t size = spot.object->record_bytes) {
      const int64_t within = (start.known.remainder % size + size) % size;
      return in_column(b, *spot.object, start.offset, start.known.modulus % size ? -1 : within,
                       piece.type, use);
    }
    return use(plane(spot.object, piece.type), b.exact_div(start.offset, bytes_of(piece.type)));
  }

  Value raw_address(const Spot& spot, Value bytes) {
    if (spot.object->space == Space::raw) return spot.offset;
    Value reach = b.binary(Op::umax, spot.offset, b.plus(spot.offset, bytes));
    b.fail_if(b.below(b.index(spot.object->count), reach), kStrays + spot.object->name + b.here());
    return b.plus(b.address(spot.object), spot.offset);
  }

  Value load(const Spot& spot, Access access) {
    if (spot.is_raw()) {
      Value address = raw_address(spot, b.index(bytes_of(access.type)));
      Value value =
          b.add({Op::load, value_type(access.type), {address}, access.number(), module.raw()});
      if (!whole_floats_ || !is_short_float(access.type)) return value;
      Value whole = b.load(whole_floats_, b.quotient(address, 2));
      Value is_current = b.equal(b.to_bits(whole, access.type), b.to_bits(value, access.type));
      return b.binary(Op::like, b.select(is_current, whole, value), value);
    }
    const Type whole = integer_type(bits_of(access.type));
    Value bits = b.zero(whole);
    for (const Piece& piece :
         pieces(spot, bytes_of(whole), access.is_exact ? access.type : Type::none)) {
      Value value = reach(spot, piece, [&](Buffer* from, Value i) { return b.load(from, i); });
      if (piece == Piece{0, 0, access.type}) return value;
      value = b.bits(b.to_bits(value, piece.type), static_cast<int>(8 * piece.within), whole);
      bits = b.either(bits, b.binary(Op::shl, value, 8 * piece.at));
    }
    return b.from_bits(bits, access.type);
  }

  void write(Op op, const Spot& spot, Access access, Value value) {
    // See ferrule/reading/float16.h. A rounding that an array has had stays in what is read back.
    if (spot.object->space == Space::argument || spot.object->is_tile) rounded_.insert(value);
    if (value->op == Op::quantize && value->args[0]->op == Op::like &&
        is_short_float(access.type) && !rounded_.contains(value))
      value = b.convert(value->args[0], Type::f32);
    if (spot.is_raw()) {
      Value address = raw_address(spot, b.index(bytes_of(access.type)));
      b.add({op, Type::none, {address, value}, access.number(), module.raw()});
      if (whole_floats_ && is_short_float(access.type))
        b.store(whole_floats_, b.quotient(address, 2), value);
      return;
    }
    if (spot.object->is_read_only()) refuse(spot);
    const int64_t size = bytes_of(access.type);
    for (const Piece& piece : pieces(spot, size, access.is_exact ? access.type : Type::none)) {
      if (piece.within > 0 || piece.at + bytes_of(piece.type) > size) refuse(spot);
      // Raw memory keeps the derivative of a float that a union puts where an integer may be.
      const bool hides = is_float(access.type) && !is_float(piece.type);
      if (hides && general_ && spot.object->space == Space::local) refuse(spot);
      Value part = value;
      if (piece.type != access.type) {
        part = b.bits(b.to_bits(value, access.type), static_cast<int>(8 * piece.at),
                      integer_type(bits_of(piece.type)));
        part = b.from_bits(part, piece.type);
      }
      reach(spot, piece, [&](Buffer* to, Value index) -> Value {
        b.write(op, to, index, part);
        return nullptr;
      });
    }
  }

  /// Copies `size` bytes, or fills them with `byte` if there is no source.
  void transfer(const Spot& to, const Spot* from, Value byte, const std::vector<Piece>& parts,
                std::int8_t alignment) {
    const Values values = mapped(parts, [&](const Piece& piece) {
      if (from) return load(moved(*from, piece.at), {piece.type, is_float(piece.type), alignment});
      const Type bits = integer_type(bits_of(piece.type));
      return b.from_bits(b.times(b.convert(byte, bits), 0x0101010101010101), piece.type);
    });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      write(Op::store, moved(to, parts[i].at), {parts[i].type, true, alignment}, values[i]);
    }
  }

  /// A copy of no fixed length within one struct stays in an array, if the struct has only one.
  void confine(Spot& spot, Value size) {
    const std::vector<Field>& fields = spot.object->fields;
    if (fields.size() == 1) return;
    const auto are_alike = [](const Field& p, const Field& q) { return p.type == q.type; };
    const auto first = std::adjacent_find(fields.begin(), fields.end(), are_alike);
    if (first == fields.end() || spot.object->count != spot.object->period) refuse(spot);
    const auto last =
        std::find_if(first, fields.end(), [&](auto each) { return !are_alike(each, *first); });
    const bool has_more = std::ssize(fields) - (last - first) > 2;  // Room for an array of structs.
    if (has_more || std::adjacent_find(last, fields.end(), are_alike) != fields.end()) refuse(spot);
    spot.only = first->type;
    Value start = b.plus(spot.offset, -first->offset);
    Value length = b.index((last - first) * bytes_of(spot.only));
    Value reach = b.binary(Op::umax, start, b.plus(start, size));
    Value strays = b.both(b.below(b.index(0), size), b.below(length, reach));
    b.fail_if(strays, "a copy leaves its array" + b.here());
  }

  void copy_or_fill(Node* node, Spot to) {
    const auto alignment = Access::of(node).alignment;
    const bool copies = node->op == Op::copy;
    Spot from = copies ? spot(node->args[3]->buffer, node->args[1], alignment) : to;
    Value size = get(node->args[2]), byte = get(node->args[1]);
    if (to.is_raw() && from.is_raw()) {
      Value into = raw_address(to, size), source = copies ? raw_address(from, size) : byte;
      copy(node, {into, source, size}, module.raw());
      if (whole_floats_) b.copy_cells(whole_floats_, 2, into, copies ? source : nullptr, size);
      return;
    }
    const bool by_source = to.is_raw() || (!from.is_raw() && !has_floats(to.object));
    const Spot &model = by_source ? from : to, &other = by_source ? to : from;
    const bool is_mixed = !other.is_raw() && other.object->fields.size() > 1;
    int64_t unit = std::lcm(model.object->period, is_mixed ? other.object->period : 1);
    const auto whole_fields = [&](int64_t bytes) {
      std::vector<Piece> parts = pieces(model, bytes, Type::none);
      for (const Piece& each : parts) {
        if (each.within > 0 || each.at + bytes_of(each.type) > bytes) refuse(model);
      }
      return parts;
    };
    if (size->is_constant() && (size->number <= kMostUnrolledBytes || size->number % unit != 0)) {
      return transfer(to, copies ? &from : nullptr, byte, whole_fields(size->number), alignment);
    }
    const Congruence length = congruences_.of(node->args[2]);
    const auto is_cut = [&](const Spot& each) {
      return !each.is_raw() && !length.is_multiple_of(each.object->period);
    };
    if (!size->is_constant() && is_cut(to)) confine(to, size);
    if (!size->is_constant() && copies && is_cut(from)) confine(from, size);
    // Bytes of another type may be meant for the whole struct.
    const auto type_of = [](const Spot& each) {
      const bool is_plain = !each.is_raw() && each.object->fields.size() == 1;
      return is_plain ? each.object->fields[0].type : each.only;
    };
    for (const Spot& each : {to, from}) {
      if (each.only != Type::none && type_of(to) != type_of(from)) refuse(each);
      if (each.only != Type::none) unit = bytes_of(each.only);
    }
    if (!length.is_multiple_of(unit)) {
      if (!general_) refuse(model);
      b.fail_if(b.below(b.index(0), b.remainder(size, unit)),
                "Ferrule cannot follow a copy of part of a number" + b.here());
    }
    const std::vector<Piece> parts = whole_fields(unit);
    Value count = b.exact_div(size, unit);
    const bool may_overlap = copies && to.object == from.object;
    Value backwards = may_overlap ? b.less(from.offset, to.offset) : b.truth(false);
    b.repeat(count, [&](Value step) {
      step = b.select(backwards, b.minus(b.plus(count, -1), step), step);
      const auto advanced = [&](const Spot& spot) {
        return Spot{spot.object,
                    b.plus(spot.offset, b.times(step, unit)),
                    {std::gcd(spot.known.modulus, unit), spot.known.remainder},
                    spot.only};
      };
      const Spot source = advanced(from);
      transfer(advanced(to), copies ? &source : nullptr, byte, parts, alignment);
    });
  }

  Value rewrite(Node* node) override {
    Buffer* object = node->buffer;
    if (node->op == Op::address) {
      const bool is_real = object->space != Space::argument && object->space != Space::local;
      return is_real && object->space != Space::raw ? copy(node)
                                                    : b.index((object->id + 1LL) << 48);
    }
    if (node->op == Op::begin_life) {
      if (object->space == Space::frame && object->is_unset)
        b.add({Op::fill,
               Type::none,
               {b.address(object), b.zero(Type::i8), b.size(object)},
               Access().number(),
               module.raw()});
      std::set<Type> types;
      for (const Field& field : object->fields) types.insert(field.type);
      for (const Type type : types) {
        if (object->space == Space::local) copy(node, {b.index(0)}, plane(object, type));
      }
      return nullptr;
    }
    if (!node->touches_memory() || object->space == Space::sparse) return copy(node);
    const Access access = Access::of(node);
    const Spot at = spot(object, node->args[0], access.alignment);
    if (node->op == Op::load) return load(at, access);
    if (node->writes()) {
      write(node->op, at, access, get(node->args[1]));
    } else {
      copy_or_fill(node, at);
    }
    return nullptr;
  }

  const Congruences& congruences_;
  bool general_;
  std::set<Value> rounded_;
  Buffer* whole_floats_ =
      nullptr;  // Beside each 16-bit float in raw memory, what was stored there.
  std::map<std::pair<int, Type>, Buffer*> planes_;
};

/// A union, or storage that is declared as bytes, takes the type of the floats that it is given.
void retype_integers(Module& module) {
  walk(module, [](Node* node) {
    Buffer* object = node->buffer;
    if (!node->is_access() || object->space != Space::local || has_floats(object)) return;
    const Type type = Access::of(node).type;
    if (!is_float(type)) return;
    object->fields = {{0, type}};
    object->period = bytes_of(type);
  });
}

/// A pointer that cannot be followed is tried on each array. Most such tries never run.
void fail_at_misfits(Module& module, bool general) {
  walk(module, [&](Node* node) {
    const Buffer* array = node->buffer;
    if (!node->touches_memory() || node->op == Op::load || array->space != Space::argument) return;
    if (!(general && cuts_element(node, array)) && !array->is_read_only()) return;
    node->op = Op::fail;
    node->args.clear();
    node->buffer = nullptr;
    node->text =
        module.intern(array->name + " is written in a way that its type does not allow, at " +
                      std::string(node->place));
  });
}

}  // namespace

void type_memory(Module& module, bool on_cpu) {
  // For values, what does not fit is better built as it is written.
  const bool general = module.route >= Route::general;
  retype_integers(module);
  fail_at_misfits(module, general);
  const Congruences congruences(module);
  for (const std::deque<Function> untyped = module.functions;; module.functions = untyped) {
    try {
      return Typer(module, congruences, general, on_cpu).run();
    } catch (const Untypable& failure) {
      Space& space = failure.object->space;
      if (!general || (space != Space::local && space != Space::constant)) {
        throw Refusal("it takes the bytes of " + failure.object->name + " as other types",
                      failure.place);
      }
      space = space == Space::local ? Space::frame : Space::global;
    }
  }
}

}  // namespace ferrule::compiler
