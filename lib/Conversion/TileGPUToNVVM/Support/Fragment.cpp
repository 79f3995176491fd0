//===- Fragment.cpp - One thread's part of a tile -------------------------===//

#include "Fragment.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static bool isPacked(Type type) {
  unsigned bits = tile::getElementBitWidth(type);
  return bits > 1 && bits < 32;
}

static unsigned getFieldBits(Type type) {
  unsigned bits = tile::getElementBitWidth(type);
  return bits == 1 ? 8 : bits;
}

Type lowering::getScalarType(Type type) {
  type = getElementTypeOrSelf(type);
  if (isa<tile::PointerType>(type))
    return LLVM::LLVMPointerType::get(type.getContext(), globalSpace);
  if (isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8)
    return IntegerType::get(type.getContext(), 8);
  return type;
}

SmallVector<Type> lowering::getLoweredTypes(Type type) {
  const LinearLayout *layout = tilegpu::getLayout(type);
  unsigned size = layout ? layout->getSize(Dim::Register) : 1;
  if (!layout || !isPacked(type))
    return SmallVector<Type>(size, getScalarType(type));
  return SmallVector<Type>(llvm::divideCeil(size * getFieldBits(type), 32),
                           IntegerType::get(type.getContext(), 32));
}

Fragment::Fragment(Type type) : elementType(getElementTypeOrSelf(type)) {}

Fragment::Fragment(Type type, ValueRange values) : Fragment(type) {
  const LinearLayout *layout = tilegpu::getLayout(type);
  if (!layout || !isPacked(type)) {
    *this = fromElements(type, values);
    return;
  }
  unsigned perWord = 32 / getFieldBits(type);
  for (unsigned index : llvm::seq(layout->getSize(Dim::Register)))
    places.emplace_back(values[index / perWord], index % perWord);
}

Fragment Fragment::fromElements(Type type, ValueRange elements) {
  Fragment result(type);
  for (Value element : elements)
    result.places.emplace_back(element, whole);
  return result;
}

/// Looks through `Emitter::vector`, so that a chain of ops on single elements
/// does not pack and unpack them at each step.
static Value extractFromVector(Emitter &e, Value vector, int64_t index) {
  for (auto insert = vector.getDefiningOp<LLVM::InsertElementOp>(); insert;
       insert = insert.getVector().getDefiningOp<LLVM::InsertElementOp>()) {
    auto position = insert.getPosition().getDefiningOp<LLVM::ConstantOp>();
    if (cast<IntegerAttr>(position.getValue()).getInt() == index)
      return insert.getValue();
  }
  return LLVM::ExtractElementOp::create(e, vector, e.i32(index));
}

Fragment Fragment::fromWords(Emitter &e, Type type, unsigned size,
                             ValueRange words) {
  Fragment result(type);
  Type scalar = getScalarType(type);
  unsigned bits = getFieldBits(type);
  for (unsigned index : llvm::seq(size)) {
    Place place = {words[index * bits / 32], whole};
    if (isPacked(type)) {
      place.second = static_cast<int>(index % (32 / bits));
    } else if (bits == 8) {
      place.first = e.ne(e.bitAnd(place.first, 0xFFll << index % 4 * 8), 0);
    } else if (bits == 32) {
      place.first = e.bitcast(place.first, scalar);
    } else {
      Value pair = e.vector({place.first, words[2 * index + 1]}, 2);
      place.first = isa<LLVM::LLVMPointerType>(scalar)
                        ? LLVM::IntToPtrOp::create(
                              e, scalar, e.bitcast(pair, e.getI64Type()))
                        : e.bitcast(pair, scalar);
    }
    result.places.push_back(place);
  }
  return result;
}

Value Fragment::getElement(Emitter &e, unsigned index) const {
  auto [value, field] = places[index];
  if (field == whole)
    return value;
  unsigned bits = getFieldBits(elementType);
  if (bits == 4)
    return e.resize(e.bitAnd(e.lshr(value, int64_t{4} * field), 0xF), 8);
  Type vector = VectorType::get(32 / bits, getScalarType(elementType));
  return extractFromVector(e, e.bitcast(value, vector), field);
}

SmallVector<Value> Fragment::getElements(Emitter &e) const {
  SmallVector<Value> elements;
  llvm::SmallDenseMap<Place, Value> known;
  for (auto [index, place] : llvm::enumerate(places)) {
    Value &element = known[place];
    if (!element)
      element = getElement(e, index);
    elements.push_back(element);
  }
  return elements;
}

/// Gathers up to four bytes, each given as a word and a position in it.
static Value packBytes(Emitter &e, ArrayRef<std::pair<Value, int>> bytes) {
  SmallVector<Value, 4> sources;
  int64_t selector = 0;
  for (auto [index, byte] : llvm::enumerate(bytes)) {
    if (!llvm::is_contained(sources, byte.first))
      sources.push_back(byte.first);
    int64_t source = llvm::find(sources, byte.first) - sources.begin();
    selector |= (4 * source + byte.second) << 4 * index;
  }
  if (sources.size() > 2)
    return e.permute(packBytes(e, bytes.take_front(2)),
                     packBytes(e, bytes.drop_front(2)), 0x5410);
  if (selector == (0x3210 & ((int64_t{1} << 4 * bytes.size()) - 1)))
    return sources.front();
  return e.permute(sources.front(), sources.back(), selector);
}

/// Gathers up to eight nibbles, as whole bytes if they come in pairs.
static Value packNibbles(Emitter &e, ArrayRef<std::pair<Value, int>> nibbles) {
  SmallVector<std::pair<Value, int>> bytes;
  for (size_t index = 0; index + 1 < nibbles.size(); index += 2) {
    auto [word, field] = nibbles[index];
    if (field % 2 == 0 && nibbles[index + 1] == std::pair(word, field + 1))
      bytes.emplace_back(word, field / 2);
  }
  if (2 * bytes.size() == nibbles.size())
    return packBytes(e, bytes);

  // Nibbles of one word that move by one distance move together.
  llvm::MapVector<std::pair<Value, int>, int64_t> masks;
  for (auto [index, nibble] : llvm::enumerate(nibbles))
    masks[{nibble.first, 4 * (static_cast<int>(index) - nibble.second)}] |=
        int64_t{0xF} << 4 * index;
  Value result = e.i32(0);
  for (auto [move, mask] : masks) {
    auto [word, distance] = move;
    Value moved =
        distance > 0 ? e.shl(word, distance) : e.lshr(word, -distance);
    result = e.bitOr(result, e.bitAnd(moved, mask));
  }
  return result;
}

Value Fragment::pack(Emitter &e, ArrayRef<Place> fields) const {
  unsigned bits = getFieldBits(elementType);
  auto isWhole = [](Place place) { return place.second == whole; };
  if (bits > 4 && isPacked(elementType) && llvm::all_of(fields, isWhole))
    return e.bitcast(
        e.vector(llvm::to_vector(llvm::make_first_range(fields)), 32 / bits),
        e.getI32Type());

  SmallVector<Place> parts;
  for (auto [value, field] : fields) {
    if (field == whole) {
      Type integer = e.getIntegerType(value.getType().getIntOrFloatBitWidth());
      value = e.resize(e.bitcast(value, integer), 32);
      field = 0;
    }
    int count = bits == 16 ? 2 : 1;
    for (int part = 0; part < count; ++part)
      parts.emplace_back(value, field * count + part);
  }
  return bits == 4 ? packNibbles(e, parts) : packBytes(e, parts);
}

SmallVector<Value> Fragment::getWords(Emitter &e) const {
  SmallVector<Value> words;
  unsigned bits = getFieldBits(elementType);
  if (bits < 32) {
    llvm::SmallDenseMap<ArrayRef<Place>, Value> known;
    for (ArrayRef<Place> left = places; !left.empty();) {
      ArrayRef<Place> fields = left.take_front(32 / bits);
      left = left.drop_front(fields.size());
      Value &word = known[fields];
      if (!word)
        word = pack(e, fields);
      words.push_back(word);
    }
    return words;
  }
  for (Value value : llvm::make_first_range(places)) {
    if (bits == 32) {
      words.push_back(e.bitcast(value, e.getI32Type()));
      continue;
    }
    if (isa<LLVM::LLVMPointerType>(value.getType()))
      value = LLVM::PtrToIntOp::create(e, e.getI64Type(), value);
    Value pair = e.bitcast(value, VectorType::get(2, e.getI32Type()));
    words.append(
        {extractFromVector(e, pair, 0), extractFromVector(e, pair, 1)});
  }
  return words;
}

SmallVector<Value> Fragment::lower(Emitter &e, Type type) const {
  return isa<RankedTensorType>(type) && isPacked(type) ? getWords(e)
                                                       : getElements(e);
}

Fragment Fragment::gather(unsigned count,
                          function_ref<unsigned(unsigned)> source) const {
  Fragment result(elementType);
  for (unsigned index : llvm::seq(count))
    result.places.push_back(places[source(index)]);
  return result;
}

Fragment Fragment::map(Emitter &e, Type type,
                       function_ref<Value(Value)> function) const {
  SmallVector<Value> results;
  llvm::SmallDenseMap<Value, Value> known;
  for (Value element : getElements(e)) {
    Value &result = known[element];
    if (!result)
      result = function(element);
    results.push_back(result);
  }
  return fromElements(type, results);
}

Fragment Fragment::slice(unsigned first, unsigned count) const {
  return gather(count, [&](unsigned index) { return first + index; });
}

void Fragment::append(const Fragment &other) { places.append(other.places); }

unsigned lowering::getRegister(const LinearLayout &layout, uint32_t element) {
  unsigned index = 0, bit = 1;
  for (uint32_t basis : layout.getBases(Dim::Register)) {
    index |= element & basis ? bit : 0;
    bit *= 2;
  }
  return index;
}

Fragment lowering::reorder(const Fragment &fragment, const LinearLayout &from,
                           const LinearLayout &to, uint32_t fixed) {
  SmallVector<unsigned> sources = {getRegister(from, fixed)};
  for (uint32_t basis : to.getBases(Dim::Register)) {
    unsigned step = getRegister(from, basis);
    for (size_t index : llvm::seq(sources.size()))
      sources.push_back(sources[index] ^ step);
  }
  return fragment.gather(sources.size(),
                         [&](unsigned index) { return sources[index]; });
}
