//===- SharedMemory.cpp - Tiles in shared memory --------------------------===//
//
// An offset is the XOR of a part that depends on the thread and a part that
// depends on the register. Where the two have no bit in common the latter is
// added instead, and ends up in the instruction.
//
//===----------------------------------------------------------------------===//

#include "SharedMemory.h"

#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static constexpr unsigned vectorBits = 128;

namespace {
enum class Direction : uint8_t { Load, LoadRemote, Store };

/// Splits the transfer of a tile into the widest instructions possible.
class Transfer {
public:
  Transfer(Emitter &e, Value origin, const LinearLayout &memory,
           const LinearLayout &layout, Type type, Direction direction);

  Fragment load();
  void store(const Fragment &fragment);

  /// The elements in one instruction.
  unsigned width = 1;

private:
  uint32_t getOffset(uint32_t element) const;
  bool tryMatrices(bool transposed);
  void placeFirst(uint32_t element, unsigned position);
  Value getPointer(unsigned index);
  Type getVectorType() const;
  SmallVector<Value> loadMatrices(Value pointer);
  SmallVector<Value> loadVector(unsigned index);

  Emitter &e;
  Value origin;
  const LinearLayout &memory;
  const LinearLayout &layout;
  Type type;
  bool isRemote;
  unsigned bits;
  /// `layout` with the registers of one instruction first.
  LinearLayout ordered;
  /// Which element's address each thread supplies.
  LinearLayout addressing;
  /// Set if the instructions move 8x8 matrices of 16-bit units.
  std::optional<NVVM::MMALayout> matrices;

  /// The bits of an offset that the origin of a slice may have set.
  uint32_t originBits = 0;
  uint32_t threadBits = 0;
  Value threadOffset;
  DenseMap<uint32_t, Value> bases;
};
} // namespace

uint32_t Transfer::getOffset(uint32_t element) const {
  element = memory.getElement(layout.getCoordinates(element));
  return memory.find(element).value_or(Position())[Dim::Offset];
}

void Transfer::placeFirst(uint32_t element, unsigned position) {
  SmallVector<uint32_t> registers(ordered.getBases(Dim::Register));
  llvm::erase(registers, element);
  registers.insert(registers.begin() + position, element);
  ordered.setBases(Dim::Register, registers);
}

Transfer::Transfer(Emitter &e, Value origin, const LinearLayout &memory,
                   const LinearLayout &layout, Type type, Direction direction)
    : e(e), origin(origin), memory(memory), layout(layout), type(type),
      isRemote(direction == Direction::LoadRemote),
      bits(tile::getElementBitWidth(type) == 1
               ? 8
               : tile::getElementBitWidth(type)),
      ordered(layout), addressing(layout) {
  for (auto [axis, extent] : llvm::enumerate(layout.getShape()))
    for (int64_t step = extent; step < memory.getShape()[axis]; step *= 2)
      originBits |= memory.find(memory.getElement(axis, step))
                        .value_or(Position())[Dim::Offset];

  // A run of offsets stays together unless a swizzle touches its bits.
  uint32_t swizzled = originBits;
  for (uint32_t bit = 1; bit < layout.getNumElements(); bit *= 2)
    if (uint32_t offset = getOffset(bit); !llvm::isPowerOf2_32(offset))
      swizzled |= offset;
  for (; width * bits < vectorBits && !(swizzled & width); width *= 2) {
    ArrayRef<uint32_t> registers = layout.getBases(Dim::Register);
    const auto *next = llvm::find_if(
        registers, [&](uint32_t basis) { return getOffset(basis) == width; });
    if (next == registers.end())
      break;
    placeFirst(*next, llvm::Log2_32(width));
  }
  if (!(swizzled & (vectorBits / bits - 1)) && !isRemote &&
      (direction != Direction::Store ||
       (e.target.hasMatrixStores && !layout.getCopyMask(Dim::Lane))))
    if (!tryMatrices(/*transposed=*/false))
      tryMatrices(/*transposed=*/true);

  threadOffset = e.applyToThread(addressing, [&](uint32_t element) {
    threadBits |= getOffset(element);
    return getOffset(element);
  });
}

/// In a matrix, a row of 16 bytes goes to four lanes, a word each. Transposed,
/// it goes to eight lanes, and each lane takes its word from two rows.
bool Transfer::tryMatrices(bool transposed) {
  ArrayRef<uint32_t> lanes = layout.getBases(Dim::Lane);
  ArrayRef<uint32_t> registers = ordered.getBases(Dim::Register);
  ArrayRef<uint32_t> alongRow =
      transposed ? lanes.drop_front(2) : lanes.take_front(2);
  if (transposed
          ? width * bits != 16 || registers.size() <= llvm::Log2_32(width)
          : width * bits != 32)
    return false;
  for (auto [index, lane] : llvm::enumerate(alongRow))
    if (getOffset(lane) != width << index)
      return false;

  // Lane `i` supplies the address of row `i`, counting on through the matrices.
  unsigned perWord = llvm::Log2_32(32 / bits);
  ArrayRef<uint32_t> others = registers.drop_front(perWord).take_front(2);
  SmallVector<uint32_t> rows(lanes.drop_front(2));
  if (transposed)
    rows = {registers[perWord - 1], lanes[0], lanes[1]};
  llvm::append_range(rows, others);
  rows.resize(lanes.size());
  addressing.setBases(Dim::Lane, rows);
  width = 1u << (perWord + others.size());
  matrices = transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row;
  return true;
}

Value Transfer::getPointer(unsigned index) {
  auto toBytes = [&](uint32_t offset) { return offset * bits / 8; };
  uint32_t offset = getOffset(ordered.apply(Dim::Register, index));
  uint32_t overlap = offset & (threadBits | originBits);
  Value &base = bases[overlap];
  if (!base) {
    Value bytes =
        bits == 4 ? e.lshr(threadOffset, 1) : e.mul(threadOffset, bits / 8);
    bytes = e.bitXor(bytes, toBytes(overlap));
    // Only swizzled bits, which alignment covers, can be in the origin too.
    uint32_t shared = toBytes(originBits & (threadBits | overlap));
    // LLVM would make the sum of so small an offset an `or`, which `ptxas`
    // cannot leave to the instruction.
    if (matrices && !shared && e.target.mma.needsFactorsInRegisters &&
        toBytes(threadBits | overlap) < tilegpu::patternBytes)
      bytes = e.ptx("mov.b32 $0, $1;", e.getI32Type(), bytes,
                    /*hasEffects=*/false)[0];
    // Where they are constant there, the thread's part is the same for all
    // slots of a ring.
    base = shared ? e.add(e.bitAnd(origin, ~shared),
                          e.bitXor(bytes, e.bitAnd(origin, shared)))
                  : e.add(origin, bytes);
  }
  Value address = e.add(base, toBytes(offset ^ overlap));
  return isRemote ? e.toClusterPointer(address) : e.toSharedPointer(address);
}

Type Transfer::getVectorType() const {
  if (width * bits <= 32)
    return e.getIntegerType(std::max(width * bits, 8u));
  return VectorType::get(width * bits / 32, e.getI32Type());
}

static NVVM::LdStMatrixShapeAttr getMatrixShape(Emitter &e) {
  return e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8);
}

SmallVector<Value> Transfer::loadMatrices(Value pointer) {
  unsigned count = width * bits / 32;
  Type result = e.getI32Type();
  if (count > 1)
    result = LLVM::LLVMStructType::getLiteral(e.getContext(),
                                              SmallVector<Type>(count, result));
  Value loaded =
      NVVM::LdMatrixOp::create(e, result, pointer, count, *matrices,
                               getMatrixShape(e), NVVM::LdStMatrixEltType::B16);
  if (count == 1)
    return {loaded};
  SmallVector<Value> words;
  for (int64_t index : llvm::seq<int64_t>(count))
    words.push_back(LLVM::ExtractValueOp::create(e, loaded, index));
  return words;
}

SmallVector<Value> Transfer::loadVector(unsigned index) {
  Value loaded = LLVM::LoadOp::create(e, getVectorType(), getPointer(index),
                                      llvm::divideCeil(width * bits, 8));
  if (width * bits == 4) {
    Value offset =
        e.bitXor(threadOffset, getOffset(ordered.apply(Dim::Register, index)));
    return {e.lshr(e.resize(loaded, 32), e.shl(e.bitAnd(offset, 1), 2))};
  }
  if (width * bits <= 32)
    return {e.resize(loaded, 32)};
  SmallVector<Value> words;
  for (unsigned word : llvm::seq(width * bits / 32))
    words.push_back(LLVM::ExtractElementOp::create(e, loaded, e.i32(word)));
  return words;
}

Fragment Transfer::load() {
  Fragment result(type);
  for (unsigned index = 0; index < layout.getSize(Dim::Register);
       index += width)
    result.append(Fragment::fromWords(e, type, width,
                                      matrices ? loadMatrices(getPointer(index))
                                               : loadVector(index)));
  return reorder(result, ordered, layout);
}

void Transfer::store(const Fragment &fragment) {
  assert(width * bits >= 8 && "two threads would write one byte");
  Fragment source = reorder(fragment, layout, ordered);
  for (unsigned index = 0; index < source.size(); index += width) {
    SmallVector<Value> words = source.slice(index, width).getWords(e);
    if (matrices) {
      NVVM::StMatrixOp::create(e, getPointer(index), words, *matrices,
                               getMatrixShape(e), NVVM::LdStMatrixEltType::B16);
      continue;
    }
    Value vector =
        words.size() == 1 ? e.resize(words[0], width * bits) : e.vector(words);
    LLVM::StoreOp::create(e, vector, getPointer(index), width * bits / 8);
  }
}

Fragment lowering::loadShared(Emitter &e, Value origin,
                              const LinearLayout &memory,
                              const LinearLayout &layout, Type type) {
  return Transfer(e, origin, memory, layout, type, Direction::Load).load();
}

Fragment lowering::loadRemote(Emitter &e, Value origin,
                              const LinearLayout &memory,
                              const LinearLayout &layout, Type type) {
  return Transfer(e, origin, memory, layout, type, Direction::LoadRemote)
      .load();
}

void lowering::storeShared(Emitter &e, Value origin, const LinearLayout &memory,
                           const LinearLayout &layout,
                           const Fragment &fragment) {
  e.when(e.isFirstHolder(layout), [&] {
    Transfer(e, origin, memory, layout, fragment.getElementType(),
             Direction::Store)
        .store(fragment);
  });
}

/// For FP4, the element of a tile in `buffer` that shares the first one's byte,
/// or zero if the tile lacks it.
static std::optional<uint32_t> getOtherNibble(tilegpu::BufferType buffer,
                                              const LinearLayout &layout) {
  if (buffer.getElementBits() != 4)
    return std::nullopt;
  const LinearLayout &memory = buffer.getMap();
  return layout.getElement(memory.getCoordinates(memory.apply(Dim::Offset, 1)));
}

static Lowered lowerLoad(Emitter &e, tilegpu::LoadSharedOp op,
                         Operands<tilegpu::LoadSharedOp> operands) {
  tilegpu::BufferType buffer = op.getBuffer().getType();
  const LinearLayout &layout = *tilegpu::getLayout(op.getType());
  if (getOtherNibble(buffer, layout) == 0)
    return op.emitOpError("reads a slice that splits bytes");
  return loadShared(e, operands.getBuffer()[0], buffer.getMap(), layout,
                    op.getType())
      .lower(e, op.getType());
}

static Lowered lowerStore(Emitter &e, tilegpu::StoreSharedOp op,
                          Operands<tilegpu::StoreSharedOp> operands) {
  tilegpu::BufferType buffer = op.getBuffer().getType();
  Type type = op.getValue().getType();
  const LinearLayout &layout = *tilegpu::getLayout(type);
  if (std::optional<uint32_t> other = getOtherNibble(buffer, layout))
    if (!llvm::is_contained(layout.getBases(Dim::Register), *other))
      return op.emitOpError("needs both halves of each byte in one thread");
  storeShared(e, operands.getBuffer()[0], buffer.getMap(), layout,
              Fragment(type, operands.getValue()));
  return {};
}

void lowering::populateSharedPatterns(Patterns &patterns) {
  patterns.add(lowerLoad, lowerStore);
}
