//===- Exchange.cpp - Moving elements between threads ---------------------===//

#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned bankBits = 32;
static constexpr unsigned vectorBits = 128;
/// All banks together, which is what one step of an access can reach.
static constexpr unsigned rowBits = 1024;

/// A trade of a register bit for a lane bit costs half a shuffle and one and a
/// half selects for each word. Beyond this many, memory is cheaper.
static constexpr int maxTrades = 2;
/// Fewer elements in a thread do not repay the addresses of memory.
static constexpr unsigned leastStoredElements = 8;

uint32_t tilegpu::getElementBits(const LinearLayout &layout, Dim dim) {
  return layout.apply(dim, layout.getSize(dim) - 1);
}

static uint32_t getAllBits(const LinearLayout &layout) {
  return getElementBits(layout, Dim::Register) |
         getElementBits(layout, Dim::Lane) | getElementBits(layout, Dim::Warp);
}

LinearLayout tilegpu::getThreadLayout(Type type, Operation *op) {
  if (const LinearLayout *layout = getLayout(type))
    return *layout;
  RoleOp role = getRole(op);
  return LinearLayout(LinearLayout::Storage::Registers, {1})
      .appendSteps(Dim::Lane, 0, 1, warpSize)
      .appendSteps(Dim::Warp, 0, 1, role ? role.getWarps() : 32);
}

unsigned tilegpu::getScratchElementBits(Type type) {
  return std::max(8u, tile::getElementBitWidth(type));
}

bool tilegpu::staysWithinWarps(const LinearLayout &from,
                               const LinearLayout &to) {
  uint32_t traded =
      getElementBits(from, Dim::Register) & getElementBits(to, Dim::Lane);
  // A warp that is alone needs no barrier to go through memory.
  bool isCheapInMemory = from.getSize(Dim::Warp) == 1 &&
                         from.getSize(Dim::Register) >= leastStoredElements;
  return from.getBases(Dim::Warp) == to.getBases(Dim::Warp) &&
         llvm::popcount(traded) <= (isCheapInMemory ? 0 : maxTrades);
}

namespace {
/// Deals the bits of an element's index out to the bits of an offset.
class BitDealer {
public:
  BitDealer(uint32_t bits, LinearLayout &layout, unsigned elementBits)
      : left(bits), layout(layout), elementBits(elementBits) {}

  /// How many bits of memory the offsets dealt so far cover.
  unsigned getSpan() const { return layout.getSize(Dim::Offset) * elementBits; }

  /// Deals those of `candidates` that are left, until `span` is covered.
  void deal(ArrayRef<uint32_t> candidates, unsigned span) {
    for (uint32_t bit : candidates) {
      if ((left & bit) && getSpan() < span) {
        left &= ~bit;
        layout.append(Dim::Offset, bit);
      }
    }
  }

  uint32_t left;

private:
  LinearLayout &layout;
  unsigned elementBits;
};
} // namespace

static SmallVector<uint32_t> splitBits(uint32_t bits) {
  SmallVector<uint32_t> each;
  for (; bits; bits &= bits - 1)
    each.push_back(bits & -bits);
  return each;
}

static SmallVector<uint32_t> filter(ArrayRef<uint32_t> bases, uint32_t mask) {
  return llvm::filter_to_vector(bases,
                                [&](uint32_t basis) { return basis & mask; });
}

/// The lane bases that vary within one step of an access of `bits` per lane.
static ArrayRef<uint32_t> getLanesOfStep(const LinearLayout &layout,
                                         unsigned bits) {
  return layout.getBases(Dim::Lane).take_front(
      llvm::Log2_32(rowBits / std::max(bits, bankBits)));
}

/// Prefers bits that the writer has in registers too, since each round then
/// takes its own registers and every thread is busy.
static uint32_t chooseRoundBits(const LinearLayout &from,
                                const LinearLayout &to, unsigned elementBits,
                                uint32_t kept) {
  uint64_t bytes = uint64_t{elementBits / 8} << llvm::popcount(getAllBits(to));
  uint32_t roundBits = 0;
  for (Dim dim : {Dim::Register, Dim::Warp, Dim::Lane}) {
    for (uint32_t bit : llvm::reverse(from.getBases(dim))) {
      if (bytes > maxScratchBytes &&
          (bit & getElementBits(to, Dim::Register) & ~kept)) {
        roundBits |= bit;
        bytes /= 2;
      }
    }
  }
  return roundBits;
}

/// Whether the writer's vectors are the rows of matrices that the reader can
/// take with `ldmatrix.trans`. No words then need repacking.
static bool isReadTransposed(const LinearLayout &from, const LinearLayout &to,
                             unsigned elementBits) {
  ArrayRef<uint32_t> written = from.getBases(Dim::Register);
  return elementBits == 16 && to.getSize(Dim::Register) > 1 &&
         written.take_front(3) == to.getBases(Dim::Lane).drop_front(2);
}

/// Whether the vectors of `rows` are the rows of matrices that `fragments` can
/// move with `ldmatrix` or `stmatrix`.
static bool holdsRowsOf(const LinearLayout &rows, const LinearLayout &fragments,
                        unsigned elementBits) {
  ArrayRef<uint32_t> lanes = fragments.getBases(Dim::Lane);
  return elementBits == 16 && fragments.getSize(Dim::Register) > 1 &&
         !fragments.getCopyMask(Dim::Lane) &&
         rows.getBases(Dim::Register).take_front(3) ==
             ArrayRef({fragments.getBases(Dim::Register).front(), lanes[0],
                       lanes[1]});
}

ScratchPlan::ScratchPlan(const LinearLayout &from, const LinearLayout &to,
                         unsigned elementBits)
    : layout(LinearLayout::Storage::SharedMemory, to.getShape()) {
  // The low offsets form a unit that no swizzle breaks up. It starts with the
  // vector that both sides have in registers.
  ArrayRef<uint32_t> written = from.getBases(Dim::Register);
  BitDealer dealer(getAllBits(to), layout, elementBits);
  SmallVector<uint32_t> readLanes;
  uint32_t kept = 0;
  bool writesMatrices = holdsRowsOf(to, from, elementBits);
  if (isReadTransposed(from, to, elementBits)) {
    // The unit is then a row of a matrix, and one step reads its eight rows.
    ArrayRef<uint32_t> lanes = to.getBases(Dim::Lane);
    dealer.deal(lanes.drop_front(2), vectorBits);
    kept = to.getBases(Dim::Register).front();
    readLanes = {kept, lanes[0], lanes[1]};
  } else if (holdsRowsOf(from, to, elementBits)) {
    dealer.deal(written, vectorBits);
    readLanes.assign(to.getBases(Dim::Lane).drop_front(2));
  } else {
    if (writesMatrices)
      dealer.deal(to.getBases(Dim::Register), vectorBits);
    dealer.deal(filter(written, getElementBits(to, Dim::Register)), vectorBits);
    readLanes.assign(getLanesOfStep(to, dealer.getSpan()));
  }
  roundBits = chooseRoundBits(from, to, elementBits, kept | ~dealer.left);
  dealer.left &= ~roundBits;

  // The writer's vector may grow by bits that the reader's lanes spread over.
  for (uint32_t bit : filter(readLanes, getElementBits(from, Dim::Register)))
    dealer.deal(bit, vectorBits);
  dealer.deal(written, bankBits);
  ArrayRef<uint32_t> writeLanes = writesMatrices
                                      ? from.getBases(Dim::Lane).drop_front(2)
                                      : getLanesOfStep(from, dealer.getSpan());
  dealer.deal(splitBits(dealer.left), bankBits);

  // The writer's lanes pick the bank. A reader's lane that is left over picks
  // a row, and through a swizzle a bank that the reader does not use yet.
  size_t unitSize = layout.getBases(Dim::Offset).size();
  dealer.deal(writeLanes, rowBits);
  dealer.deal(readLanes, rowBits);
  dealer.deal(splitBits(dealer.left), rowBits);
  SmallVector<uint32_t> spare = llvm::filter_to_vector(
      layout.getBases(Dim::Offset).drop_front(unitSize),
      [&](uint32_t bit) { return !llvm::is_contained(readLanes, bit); });
  for (uint32_t bit : splitBits(dealer.left)) {
    bool swizzles = llvm::is_contained(readLanes, bit) && !spare.empty();
    layout.append(Dim::Offset, bit | (swizzles ? spare.pop_back_val() : 0));
  }
  bytes = dealer.getSpan() / 8;
}

/// `layout` without `bits` in `dim`. Lanes and warps then hold copies.
static LinearLayout drop(LinearLayout layout, Dim dim, uint32_t bits) {
  SmallVector<uint32_t> bases;
  for (uint32_t basis : layout.getBases(dim))
    if (dim != Dim::Register || !(basis & bits))
      bases.push_back(basis & ~bits);
  return layout.setBases(dim, bases);
}

LinearLayout tilegpu::dropWithinWarps(const LinearLayout &layout,
                                      uint32_t bits) {
  return drop(drop(layout, Dim::Register, bits), Dim::Lane, bits);
}

Exchange tilegpu::getReduceExchange(const LinearLayout &layout, unsigned axis) {
  uint32_t mask = layout.getAxisMask(axis);
  LinearLayout from = dropWithinWarps(layout, mask);
  LinearLayout to = drop(from, Dim::Warp, mask);
  // A thread reads a few partial results itself. Idle lanes share out more.
  SmallVector<uint32_t> bits = filter(from.getBases(Dim::Warp), mask);
  SmallVector<uint32_t> lanes(to.getBases(Dim::Lane));
  for (uint32_t &lane : lanes)
    if (!lane && bits.size() > 2)
      lane = bits.pop_back_val();
  to.setBases(Dim::Lane, lanes);
  for (uint32_t bit : bits)
    to.append(Dim::Register, bit);
  return {from, to};
}

std::vector<Exchange> tilegpu::getScanExchanges(const LinearLayout &layout,
                                                unsigned axis) {
  std::vector<Exchange> exchanges;
  LinearLayout totals = layout;
  for (uint32_t bit : splitBits(layout.getAxisMask(axis))) {
    LinearLayout merged = drop(dropWithinWarps(totals, bit), Dim::Warp, bit);
    exchanges.push_back(
        {totals, LinearLayout(merged).append(Dim::Register, bit)});
    totals = merged;
  }
  return exchanges;
}

GatherPlan::GatherPlan(const LinearLayout &source, unsigned axis,
                       unsigned elementBits)
    : layout(LinearLayout::Storage::SharedMemory, source.getShape()) {
  // Each register along the axis costs every result a select and a shuffle.
  constexpr int maxRegisterBits = 2;
  uint32_t along = source.getAxisMask(axis);
  uint32_t inRegisters = getElementBits(source, Dim::Register);
  if (!(getElementBits(source, Dim::Warp) & along) &&
      llvm::popcount(inRegisters & along) <= maxRegisterBits)
    return;
  // A result is read in every round that differs only along the axis.
  bytes = source.getNumElements() * (elementBits / 8);
  for (uint32_t bits : {inRegisters & ~along, inRegisters & along}) {
    for (; bits && bytes > maxScratchBytes; bytes /= 2) {
      roundBits |= llvm::bit_floor(bits);
      bits &= ~roundBits;
    }
  }
  layout.setBases(Dim::Offset,
                  splitBits((source.getNumElements() - 1) & ~roundBits));
}

bool tilegpu::sharesResult(Operation *op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!isa<tile::AtomicRMWOp, tile::AtomicCASOp>(op) &&
      !(load && load.getIsVolatile()))
    return false;
  LinearLayout layout = getThreadLayout(op->getResult(0).getType(), op);
  return !op->use_empty() &&
         (layout.getCopyMask(Dim::Lane) || layout.getCopyMask(Dim::Warp));
}

uint32_t tilegpu::getScratchBytes(Operation *op) {
  std::vector<Exchange> exchanges;
  auto getSource = [&] {
    return getThreadLayout(op->getOperand(0).getType(), op);
  };
  if (auto gather = dyn_cast<tile::GatherOp>(op))
    return GatherPlan(getSource(), gather.getAxis(),
                      getScratchElementBits(gather.getType()))
        .bytes;
  if (auto histogram = dyn_cast<tile::HistogramOp>(op))
    return histogram.getType().getNumElements() * sizeof(int32_t);
  if (auto convert = dyn_cast<ConvertLayoutOp>(op))
    exchanges = {{getSource(), *getLayout(convert.getType())}};
  else if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    exchanges = {getReduceExchange(getSource(), reduce.getAxis())};
  else if (auto scan = dyn_cast<tile::ScanOp>(op))
    exchanges = getScanExchanges(getSource(), scan.getAxis());
  llvm::erase_if(exchanges, [](const Exchange &exchange) {
    return staysWithinWarps(exchange.from, exchange.to);
  });
  if (sharesResult(op) && getSource().getCopyMask(Dim::Warp))
    exchanges = {{getSource(), getSource()}};

  uint32_t bytes = 0;
  for (const auto &[from, to] : exchanges)
    for (Type type : op->getResultTypes())
      bytes = std::max(
          bytes, ScratchPlan(from, to, getScratchElementBits(type)).bytes);
  return bytes;
}
