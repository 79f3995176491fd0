//===- FoldComparisons.cpp - Masks that always hold -----------------------===//
//
// Kernels mask every access, even where the tile divides a constant extent. An
// access that keeps such a mask costs predicates, zeros and their registers.
// One that is needed, but has 64 bits, costs four instructions in place of one.
//
// One walk suffices, since nothing that a loop carries is given a range.
//
//===----------------------------------------------------------------------===//

#include "IndexAnalysis.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace quartile::tile {
#define GEN_PASS_DEF_FOLDCOMPARISONSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace {
/// The least and greatest element of each integer and tile of integers.
class Ranges {
public:
  void visit(Operation *op);

  ConstantIntRanges lookup(Value value) const {
    auto known = ranges.find(value);
    return known != ranges.end() ? known->second
                                 : ConstantIntRanges::maxRange(
                                       getElementBitWidth(value.getType()));
  }

private:
  void set(Value value, const ConstantIntRanges &range) {
    ranges.insert_or_assign(value, range);
  }
  void visitLoop(scf::ForOp loop);

  DenseMap<Value, ConstantIntRanges> ranges;
};
} // namespace

static bool isInteger(Type type) {
  return getElementTypeOrSelf(type).isInteger();
}

void Ranges::visitLoop(scf::ForOp loop) {
  if (loop.getUnsignedCmp() || !isInteger(loop.getStep().getType()))
    return;
  APInt first = lookup(loop.getLowerBound()).smin();
  APInt end = lookup(loop.getUpperBound()).smax();
  if (lookup(loop.getStep()).smin().isStrictlyPositive() && first.slt(end))
    set(loop.getInductionVar(), ConstantIntRanges::fromSigned(first, end - 1));
}

void Ranges::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return visitLoop(loop);
  if (op->getNumResults() != 1 || !isInteger(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isInteger))
    return;
  Value result = op->getResult(0);
  auto setBetween = [&](int64_t least, int64_t most) {
    if (most <= INT32_MAX && getElementBitWidth(result.getType()) == 32)
      set(result, ConstantIntRanges::fromSigned(APInt(32, least, true),
                                                APInt(32, most, true)));
  };
  if (isa<ProgramIdOp, NumProgramsOp>(op)) {
    setBetween(0, INT32_MAX);
  } else if (auto arange = dyn_cast<ArangeOp>(op)) {
    int64_t start = arange.getStartAttr().getInt();
    setBetween(start, start + getShape(result.getType())[0] - 1);
  } else if (isa<SplatOp, BroadcastOp, ReshapeOp, TransOp, HintOp>(op)) {
    set(result, lookup(op->getOperand(0)));
  } else if (isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
                 arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
                 arith::MinSIOp, arith::MaxSIOp, arith::ExtSIOp, arith::ExtUIOp,
                 arith::TruncIOp, arith::CmpIOp>(op)) {
    cast<InferIntRangeInterface>(op).inferResultRanges(
        llvm::map_to_vector(op->getOperands(),
                            [&](Value operand) { return lookup(operand); }),
        [&](Value value, const ConstantIntRanges &range) {
          set(value, range);
        });
  }
}

/// Rewrites `base + offsets < bound` as `offsets < bound - base` in 32 bits,
/// where only the offsets are a tile, and they are small.
static void narrow(arith::CmpIOp comparison, const Ranges &ranges) {
  auto sum = comparison.getLhs().getDefiningOp<arith::AddIOp>();
  auto bound = comparison.getRhs().getDefiningOp<SplatOp>();
  if (comparison.getPredicate() != arith::CmpIPredicate::slt || !sum ||
      !bound || getElementBitWidth(sum.getType()) != 64)
    return;
  unsigned side = sum.getLhs().getDefiningOp<SplatOp>() ? 0 : 1;
  auto base = sum->getOperand(side).getDefiningOp<SplatOp>();
  auto wide = sum->getOperand(1 - side).getDefiningOp<arith::ExtSIOp>();
  constexpr int64_t far = int64_t{1} << 61, mostOffset = 1 << 20;
  auto liesIn = [&](Value value, int64_t least, int64_t most) {
    ConstantIntRanges range = ranges.lookup(value);
    return range.smin().sge(least) && range.smax().slt(most);
  };
  if (!base || !wide || !liesIn(wide, 0, mostOffset) ||
      !liesIn(base, -far, far))
    return;

  ImplicitLocOpBuilder b(comparison.getLoc(), comparison);
  Value end = bound.getSrc();
  if (!liesIn(end, -2 * far, 2 * far))
    end = clamp(b, end, -2 * far, 2 * far);
  Value room = arith::TruncIOp::create(
      b, b.getI32Type(),
      clamp(b, arith::SubIOp::create(b, end, base.getSrc()), 0, mostOffset));
  Type type = cast<ShapedType>(sum.getType()).clone(b.getI32Type());
  Value offsets = b.createOrFold<arith::TruncIOp>(type, wide);
  comparison->setOperands({offsets, SplatOp::create(b, type, room)});
}

namespace {
struct FoldComparisonsPass
    : tile::impl::FoldComparisonsPassBase<FoldComparisonsPass> {
  void runOnOperation() override {
    Ranges ranges;
    SmallVector<std::pair<arith::CmpIOp, APInt>> known;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      ranges.visit(op);
      auto comparison = dyn_cast<arith::CmpIOp>(op);
      if (!comparison)
        return;
      if (auto value = ranges.lookup(comparison).getConstantValue())
        known.emplace_back(comparison, *value);
      else
        narrow(comparison, ranges);
    });
    for (auto &[comparison, value] : known) {
      ImplicitLocOpBuilder b(comparison.getLoc(), comparison);
      TypedAttr constant = b.getIntegerAttr(b.getI1Type(), value);
      if (auto type = dyn_cast<ShapedType>(comparison.getType()))
        constant = DenseElementsAttr::get(type, Attribute(constant));
      comparison.replaceAllUsesWith(
          arith::ConstantOp::create(b, constant).getResult());
      comparison.erase();
    }
  }
};
} // namespace
