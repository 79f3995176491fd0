//===- MmaSync.cpp - Dots as mma_sync ops ---------------------------------===//
//
// Factors and sums all lie in registers, which hold only a step or two along K.
// So a factor in a ring is read a step at a time, each while the one before is
// multiplied.
//
//===----------------------------------------------------------------------===//

#include "Families.h"
#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"
#include "Support/WarpShares.h"

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// What the ops of one chain must agree on. `tilegpu.mma_sync` explains each.
struct Tiling {
  int64_t shares = 1;
  std::array<int32_t, 4> cuts = {};
  std::array<bool, 2> inAtoms = {};
};
} // namespace

/// The read of shared memory that `matrix` is, but for transposes and casts.
static LoadSharedOp findRead(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  if (isa_and_present<tile::TransOp, arith::ExtFOp, arith::TruncFOp>(op))
    return findRead(op->getOperand(0));
  return dyn_cast_if_present<LoadSharedOp>(op);
}

static bool areAtoms(Value scales) {
  if (auto trans = scales.getDefiningOp<tile::TransOp>())
    return areAtoms(trans.getSrc());
  if (auto masked = scales.getDefiningOp<arith::SelectOp>())
    return areAtoms(masked.getTrueValue());
  LoadSharedOp read = findRead(scales);
  if (!read)
    return false;
  const LinearLayout &map = read.getBuffer().getType().getMap();
  return map.getShape()[0] >= scaleAtomRows &&
         map == makeScaleAtomLayout(map.getShape());
}

/// How many ops each element of `matrix` passes through once it is loaded.
/// Every warp that needs the element repeats them.
static int64_t countArithmetic(Value matrix) {
  SetVector<Operation *> ops;
  auto add = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (op && (op->hasTrait<OpTrait::Elementwise>() || isa<tile::TransOp>(op)))
      ops.insert(op);
  };
  add(matrix);
  for (size_t next = 0; next < ops.size(); ++next)
    llvm::for_each(ops[next]->getOperands(), add);
  return llvm::count_if(ops,
                        [](Operation *op) { return !isa<tile::TransOp>(op); });
}

/// `feedsProducts` says whether one product of the kernel is another's factor.
static Tiling chooseTiling(AccumulatorChain &chain, bool feedsProducts) {
  Tiling tiling;
  // Warps that have whole rows hand a product on in their own registers.
  if (feedsProducts)
    return tiling;

  Operation *first = chain.dots.front();
  if (!isDot(chain.init->getOwner()))
    tiling.shares =
        *llvm::min_element(llvm::map_to_vector(chain.dots, countShares));
  // Warps that divide the columns could not skip the padding.
  if (getUsedColumns(first))
    return tiling;

  ArrayRef<int64_t> shape = tile::getShape(chain.result.getType());
  cost::Sides work = getFactorWork(first);
  if (!llvm::is_contained(work, cost::decodingWork))
    for (auto [each, factor] : llvm::zip(work, DotOperands(first).factors))
      each += countArithmetic(factor->get());
  tiling.cuts = cost::chooseCuts({shape[0], shape[1]}, work);
  for (auto [inAtoms, scales] :
       llvm::zip(tiling.inAtoms, DotOperands(first).scales))
    inAtoms = scales && areAtoms(scales->get());
  return tiling;
}

/// Gives each share sums of its own, which are added behind the chain.
static void divideSums(AccumulatorChain &chain, int64_t shares) {
  Value init = chain.init->get();
  ArrayRef<int64_t> shape = tile::getShape(init.getType());
  Type stacked = tile::withShape(init.getType(), {shares * shape[0], shape[1]});
  ImplicitLocOpBuilder b(chain.dots.front()->getLoc(), chain.init->getOwner());
  chain.init->set(arith::ConstantOp::create(b, b.getZeroAttr(stacked)));
  SmallVector<OpOperand *> uses = chain.retype(stacked);

  b.setInsertionPointAfterValue(chain.result);
  Value each = tile::ReshapeOp::create(
      b, chain.result, ArrayRef<int64_t>{shares, shape[0], shape[1]});
  Value sum =
      addInitialValue(b, b.getLoc(), init, createSum(b, each, /*axis=*/0));
  for (OpOperand *use : uses)
    use->set(sum);
}

/// Repeats the ops of `matrix`, back to its read, on a window.
static Value readAgain(OpBuilder &builder, Value matrix, Window window) {
  Operation *op = matrix.getDefiningOp();
  if (auto trans = dyn_cast<tile::TransOp>(op)) {
    window.axis ^= trans.getOrder()[0];
    Value source = readAgain(builder, trans.getSrc(), window);
    return trans.getOrder()[0] ? transposeMatrix(builder, source) : source;
  }
  SmallVector<int64_t> shape = window.getShape(matrix), offsets = {0, 0};
  offsets[window.axis] = window.offset;
  Value whole = op->getOperand(0);
  IRMapping operands;
  operands.map(whole, isa<LoadSharedOp>(op)
                          ? sliceBuffer(builder, whole, offsets, shape)
                          : readAgain(builder, whole, window));
  Value part = builder.clone(*op, operands)->getResult(0);
  part.setType(tile::withShape(matrix.getType(), shape));
  return part;
}

static Value getWindow(OpBuilder &builder, OpOperand *factor, Window window) {
  return findRead(factor->get()) ? readAgain(builder, factor->get(), window)
                                 : takeWindow(builder, factor->get(), window);
}

/// How much of K each op of `dot` takes.
static int64_t chooseDepth(Operation *dot, const Tiling &tiling) {
  auto [lhs, rhs] = DotOperands(dot).factors;
  Type left = lhs->get().getType(), right = rhs->get().getType();
  int64_t depth = tile::getShape(left)[1];
  if (tiling.shares > 1 || !(findRead(lhs->get()) || findRead(rhs->get())))
    return depth;
  // The fastest instruction for f64 takes four steps.
  if (getElementTypeOrSelf(left).isF64())
    return std::min<int64_t>(depth, 16);
  // Few sums leave registers for more, which fill each `ldmatrix`.
  constexpr int64_t fewSums = int64_t{64} * 64;
  int64_t steps =
      tile::getShape(left)[0] * tile::getShape(right)[1] <= fewSums ? 2 : 1;
  return std::min<int64_t>(depth,
                           steps * mmaDepthBits /
                               std::max(tile::getElementBitWidth(left),
                                        tile::getElementBitWidth(right)));
}

static void replaceDot(Operation *dot, const Tiling &tiling) {
  DotOperands operands(dot);
  int64_t whole = tile::getShape(operands.factors[0]->get().getType())[1];
  int64_t depth = chooseDepth(dot, tiling);

  std::array<Value, 2> factors, scales;
  int64_t blocks = 0, held = 1;
  if (OpOperand *left = operands.scales[0]) {
    held = blocks = tile::getShape(left->get().getType())[1];
    // Natural scales lie in short rows, which only one read takes well.
    if (tiling.inAtoms[0] || tiling.inAtoms[1])
      held =
          std::min(blocks, std::max(scaleAtomColumns, blocks * depth / whole));
  }

  ImplicitLocOpBuilder b(dot->getLoc(), dot);
  Value sum = operands.acc->get();
  for (int64_t start = 0; start < whole; start += depth) {
    OpBuilder early(start == 0 ? dot : sum.getDefiningOp());
    int64_t block = start * blocks / whole;
    for (unsigned side : {0, 1}) {
      factors[side] =
          getWindow(early, operands.factors[side], {1 - side, start, depth});
      if (blocks && block % held == 0)
        scales[side] =
            getWindow(early, operands.scales[side], {1 - side, block, held});
    }
    sum = MmaSyncOp::create(b, factors[0], factors[1], sum, scales[0],
                            scales[1], b.getDenseI32ArrayAttr(tiling.cuts),
                            getUsedColumns(dot), block % held,
                            tiling.inAtoms[0], tiling.inAtoms[1]);
  }
  dot->getResult(0).replaceAllUsesWith(sum);
  dot->erase();
}

void tilegpu::selectMmaSync(func::FuncOp kernel,
                            ReplicationAnalysis &replication) {
  bool feedsProducts = llvm::any_of(findDots(kernel), [&](Operation *dot) {
    return llvm::any_of(DotOperands(dot).factors, [&](OpOperand *factor) {
      return replication.isBound(factor->get());
    });
  });
  std::vector<AccumulatorChain> chains = AccumulatorChain::findAll(kernel);
  llvm::MapVector<Operation *, Tiling> tilings;
  for (AccumulatorChain &chain : chains) {
    Tiling tiling = chooseTiling(chain, feedsProducts);
    if (tiling.shares > 1) {
      emitRemark(chain.dots.front()->getLoc())
          << tiling.shares << " warps share each step along K";
      divideSums(chain, tiling.shares);
    }
    for (Operation *dot : chain.dots)
      tilings[dot] = tiling;
  }
  for (auto &[dot, tiling] : tilings)
    replaceDot(dot, tiling);
}
