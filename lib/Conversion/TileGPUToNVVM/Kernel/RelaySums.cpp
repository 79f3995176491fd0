//===- RelaySums.cpp - Partial sums through scratch memory ----------------===//
//
// Both clusters run the same code, so each warp hands its registers to its own
// counterpart, in any layout and with no barrier. A flag says that all pieces
// are there, since each release takes as long as a trip to L2.
//
// Nobody clears scratch memory before a launch. So a flag is set by writing a
// 64-bit key that depends on its address, and its reader clears it again.
//
//===----------------------------------------------------------------------===//

#include "Support/Patterns.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tilegpu::RelaySumOp;

/// Two NaNs that no arithmetic gives.
static constexpr int64_t keyPattern = 0x7FA5C3E1'7F9B2D47;

namespace {
/// Where one thread's sums, and its warp's flag, lie in the memory of a CTA.
class Place {
public:
  Place(Emitter &e, RelaySumOp op, Operands<RelaySumOp> operands, Value cta);

  void leave(ValueRange sums);
  /// Waits for the sums that were left, and adds them to `own`.
  SmallVector<Value> addTo(ValueRange own);

private:
  Value getAddress(size_t index) const {
    return e.add(first, index * sizeof(float) * threads);
  }
  Value getKey() const { return e.bitXor(flag, keyPattern); }
  std::string getSuffix() const {
    return width > 1 ? ".v" + std::to_string(width) + ".f32 " : ".f32 ";
  }
  std::string getVector(unsigned operand) const {
    return width > 1 ? formatOperands(operand, width)
                     : "$" + std::to_string(operand);
  }
  void setFlag(StringRef order, Value value);
  void awaitFlag();

  Emitter &e;
  unsigned threads, width;
  Value flag, first;
  /// Null if there is only one.
  Value isFirstPiece, isLastPiece;
};
} // namespace

Place::Place(Emitter &e, RelaySumOp op, Operands<RelaySumOp> operands,
             Value cta)
    : e(e), threads(e.role.getWarps() * warpSize),
      width(std::min<size_t>(operands.getSrc().size(), 4)) {
  Value start = e.add(e.add(operands.getScratch().front(), op.getOffset()),
                      e.mul(e.resize(cta, 64), op.getStride()));
  Value piece = e.mul(operands.getPiece().front(), op.getPieceBytes());
  flag = e.add(start, e.resize(e.mul(e.getWarpId(), sizeof(int64_t)), 64));
  Value thread = e.mul(e.getThreadId(), width * sizeof(float));
  first = e.add(e.add(start, RelaySumOp::flagBytes),
                e.resize(e.add(piece, thread), 64));
  if (op.getPieces() > 1) {
    Value trip = op->getParentOfType<scf::ForOp>().getInductionVar();
    isFirstPiece = e.eq(trip, 0);
    isLastPiece = e.eq(trip, op.getPieces() - 1);
  }
}

/// The first lane does so once all have got this far.
void Place::setFlag(StringRef order, Value value) {
  NVVM::SyncWarpOp::create(e, e.i32(-1));
  e.when(e.eq(e.getLaneId(), 0), [&] {
    e.ptx("st." + order + ".gpu.global.b64 [$0], $1;", {}, {flag, value},
          /*hasEffects=*/true);
  });
}

void Place::leave(ValueRange sums) {
  for (size_t index = 0; index < sums.size(); index += width) {
    SmallVector<Value> operands = {getAddress(index)};
    llvm::append_range(operands, sums.slice(index, width));
    e.ptx("st.global.cg" + getSuffix() + "[$0], " + getVector(1) + ";", {},
          operands, /*hasEffects=*/true);
  }
  e.when(isLastPiece, [&] { setFlag("release", getKey()); });
}

void Place::awaitFlag() {
  auto poll = scf::WhileOp::create(e, TypeRange(), ValueRange());
  e.createBlock(&poll.getBefore());
  Value seen = e.ptx("ld.acquire.gpu.global.b64 $0, [$1];", e.getI64Type(),
                     flag, /*hasEffects=*/true)[0];
  scf::ConditionOp::create(e, e.ne(seen, getKey()), ValueRange());
  e.createBlock(&poll.getAfter());
  scf::YieldOp::create(e);
  e.setInsertionPointAfter(poll);
  setFlag("relaxed", e.i64(0));
}

SmallVector<Value> Place::addTo(ValueRange own) {
  e.when(isFirstPiece, [&] { awaitFlag(); });
  SmallVector<Value> sums;
  for (size_t index = 0; index < own.size(); index += width)
    sums.append(e.ptx("ld.global.cg" + getSuffix() + getVector(0) + ", [$" +
                          Twine(width) + "];",
                      SmallVector<Type>(width, e.getF32Type()),
                      getAddress(index), /*hasEffects=*/true));
  for (auto [sum, addend] : llvm::zip_equal(sums, own))
    sum = LLVM::FAddOp::create(e, sum, addend);
  return sums;
}

static Lowered lowerRelay(Emitter &e, RelaySumOp op,
                          Operands<RelaySumOp> operands) {
  if (!op.getScratch())
    return op.emitOpError(
        "has no scratch memory; run --tilegpu-write-manifest");
  if (auto loop = op->getParentOfType<scf::ForOp>();
      op.getPieces() > 1 &&
      (!loop || tilegpu::getTrips(loop) != tilegpu::Trips::Pieces))
    return op.emitOpError("must lie in a loop over its pieces");
  Value cta = NVVM::BlockIdXOp::create(e, e.getI32Type());
  Value finishes = operands.getFinishes().front();
  e.when(e.bitXor(finishes, e.i1(true)),
         [&] { Place(e, op, operands, cta).leave(operands.getSrc()); });

  Value count = e.select(finishes, operands.getEarlier().front(), e.i32(0));
  Value zero = e.i32(0), one = e.i32(1);
  auto loop = scf::ForOp::create(e, zero, count, one, operands.getSrc());
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());
  Value distance = e.mul(e.add(loop.getInductionVar(), 1), e.cluster.getSize());
  scf::YieldOp::create(e, Place(e, op, operands, e.sub(cta, distance))
                              .addTo(loop.getRegionIterArgs()));
  return SmallVector<Value>(loop.getResults());
}

void lowering::populateRelayPatterns(Patterns &patterns) {
  patterns.add(lowerRelay);
}
