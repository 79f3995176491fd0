//===- MmaOps.cpp - The tensor cores --------------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Layout/WarpTiling.h"
#include "quartile/Target/Descriptors.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

LogicalResult BlockDotOp::verify() {
  ArrayRef<int64_t> factors = getLhs().getType().getShape(),
                    sums = getType().getShape();
  if (!getType().hasStaticShape() || factors[0] != sums[0] ||
      (factors[1] != 16 * sums[1] && factors[1] != 32 * sums[1]))
    return emitOpError() << "needs a sum for each 16 or 32 columns, but makes ["
                         << sums << "] of [" << factors << "]";
  return success();
}

static bool holdsWholeAtoms(BufferType type) {
  ArrayRef<int64_t> shape = type.getShape();
  return shape.size() == 2 && shape[0] >= scaleAtomRows &&
         shape[1] >= scaleAtomColumns && type.getElementBits() == 8;
}

LogicalResult CopyScalesOp::verify() {
  BufferType src = getSrc().getType(), dst = getDst().getType();
  if (!holdsWholeAtoms(src) || src.getShape() != dst.getShape() ||
      src.getElementType() != dst.getElementType())
    return emitOpError("needs two buffers of the same whole atoms of scales");
  if (src.getMap() != makeScaleAtomLayout(src.getMap().getShape()) ||
      dst.getMap() != makeTensorScaleLayout(dst.getMap().getShape()))
    return emitOpError("needs both buffers in the layouts of scale atoms");
  return success();
}

namespace {
/// A matrix in a buffer or in registers.
struct Matrix {
  explicit Matrix(Value value) {
    if (auto buffer = dyn_cast<BufferType>(value.getType())) {
      shape = buffer.getShape();
      element = buffer.getElementType();
    } else {
      shape = cast<ShapedType>(value.getType()).getShape();
      element = cast<ShapedType>(value.getType()).getElementType();
    }
  }

  ArrayRef<int64_t> shape;
  Type element;
};
} // namespace

static LogicalResult verifyProduct(Operation *op, Matrix lhs, Matrix rhs,
                                   Matrix acc, int64_t leastRows,
                                   int64_t leastColumns) {
  if (lhs.shape.size() != 2 || rhs.shape.size() != 2 ||
      lhs.shape[1] != rhs.shape[0] ||
      acc.shape != ArrayRef({lhs.shape[0], rhs.shape[1]}))
    return op->emitOpError() << "cannot multiply [" << lhs.shape << "] by ["
                             << rhs.shape << "] into [" << acc.shape << "]";
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool areAlike = lhs.element == rhs.element;
  bool sumsFloats =
      (isFp8(lhs.element) && isFp8(rhs.element)) ||
      (areAlike &&
       isa<Float32Type, Float16Type, BFloat16Type, Float4E2M1FNType>(
           lhs.element));
  bool sumsIntegers = areAlike && lhs.element.isSignlessInteger(8);
  bool sumsDoubles = areAlike && lhs.element.isF64() && isa<MmaSyncOp>(op);
  if (!(sumsFloats && acc.element.isF32()) &&
      !(sumsIntegers && acc.element.isSignlessInteger(32)) &&
      !(sumsDoubles && acc.element.isF64()))
    return op->emitOpError() << "cannot multiply " << lhs.element << " by "
                             << rhs.element << " into " << acc.element;
  int64_t leastDepth = mmaDepthBits / lhs.element.getIntOrFloatBitWidth();
  if (acc.shape[0] < leastRows || acc.shape[1] < leastColumns ||
      lhs.shape[1] < leastDepth)
    return op->emitOpError() << "needs M, N and K of at least " << leastRows
                             << ", " << leastColumns << " and " << leastDepth;
  return success();
}

/// What a row of the widest swizzle holds of FP4. A step cannot leave its row.
static constexpr int64_t fp4RowDepth = 256;

static SmallVector<MmaOp::Step> getAllSteps(MmaOp op) {
  BufferType lhs = op.getLhs().getType();
  unsigned bits = lhs.getElementBits() << lhs.isPadded();
  int64_t usual = mmaDepthBits / bits, deep = deepMmaBits / bits;
  SmallVector<MmaOp::Step> steps;
  for (int64_t start = 0; start < lhs.getShape()[1];
       start += steps.back().depth)
    steps.push_back(
        {start, op.getDeep() && start % fp4RowDepth + deep <= fp4RowDepth
                    ? deep
                    : usual});
  return steps;
}

SmallVector<MmaOp::Step> MmaOp::getSteps() {
  SmallVector<Step> steps = getAllSteps(*this);
  if (std::optional<uint32_t> step = getStep())
    return {steps[*step]};
  return steps;
}

bool MmaOp::canBeDeep() {
  BufferType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (lhs.getElementBits() != 4 || rhs.getElementBits() != 4 ||
      lhs.getShape()[1] < fp4RowDepth || !getLhsScales())
    return false;
  for (auto [type, kAxis] : {std::pair(lhs, 1u), {rhs, 0u}})
    if (auto matrix = MatrixDescriptor::match(type.getMap(), kAxis,
                                              type.getShape()[1 - kAxis], 4);
        !matrix || matrix->swizzle != 128)
      return false;
  // The scales of a step run on into the next atoms along K, which the hardware
  // looks for right behind those of its rows.
  auto getRows = [](TypedValue<BufferType> scales) {
    return scales.getType().getMap().getShape()[0];
  };
  return getRows(getLhsScales()) == scaleAtomRows &&
         !getRhsScales().getDefiningOp<BufferAdvanceOp>() &&
         getRows(getRhsScales()) <= maxMmaColumns &&
         getRows(getRhsScales()) ==
             getColumns().value_or(getAcc().getType().getShape()[1]);
}

static LogicalResult verifySteps(MmaOp op) {
  if (op.getDeep() && !op.canBeDeep())
    return op.emitOpError("can be deep only for FP4 with K of at least 256, M "
                          "of 128 and N of 128 or 256");
  if (op.getStep() >= getAllSteps(op).size())
    return op.emitOpError()
           << "has only " << getAllSteps(op).size() << " steps";
  if (!op.getKeeps() && !op.getReuses())
    return success();
  ArrayRef<int64_t> shape = op.getAcc().getType().getShape();
  if (!op.getStep() || shape[0] > tensorMemoryLanes ||
      shape[1] > maxMmaColumns || !op.getLhs().getType().isShared())
    return op.emitOpError(
        "can use the collector only as one instruction on shared memory");
  Operation *earlier = op->getPrevNode();
  while (earlier && !isa<MmaOp>(earlier) && earlier->getNumRegions() == 0)
    earlier = earlier->getPrevNode();
  auto keeper = dyn_cast_if_present<MmaOp>(earlier);
  if (op.getReuses() &&
      (!keeper || !keeper.getKeeps() || keeper.getLhs() != op.getLhs() ||
       keeper.getStep() != op.getStep() || keeper.getDeep() != op.getDeep()))
    return op.emitOpError(
        "must follow an MMA that keeps the same step of its left factor");
  return success();
}

LogicalResult MmaOp::verify() {
  if (getPair() != getCluster(*this).getPair())
    return emitOpError("must be 'pair' exactly if its kernel's cluster is");
  Matrix lhs(getLhs()), rhs(getRhs()), acc(getAcc());
  SmallVector<int64_t> bothHalves(rhs.shape);
  bothHalves.back() *= getPair() ? 2 : 1;
  rhs.shape = bothHalves;
  bool isMixed = lhs.element.isFloat(8) != rhs.element.isFloat(8);
  for (auto [factor, buffer] : {std::pair(&lhs, getLhs()), {&rhs, getRhs()}}) {
    if (buffer.getType().isPadded() !=
        (isMixed && getLhsScales() && factor->element.isFloat(4)))
      return emitOpError(
          "needs FP4 to be padded exactly if it meets FP8, with scales");
    if (buffer.getType().isPadded())
      factor->element = Float8E4M3FNType::get(getContext());
  }
  if (failed(verifyProduct(*this, lhs, rhs, acc, tensorMemoryLanes,
                           getPair() ? 32 : 16)))
    return failure();
  if ((getPair() || getColumns()) && acc.shape[1] > maxMmaColumns)
    return emitOpError() << "takes 'pair' and 'columns' only up to N = "
                         << maxMmaColumns;
  if (std::optional<uint32_t> columns = getColumns())
    if (*columns == 0 || *columns % (16 << getPair()) ||
        *columns > acc.shape[1])
      return emitOpError(
          "computes a multiple of 16 of its columns, and of 32 in a pair");
  const LinearLayout &accMap = getAcc().getType().getMap();
  if (accMap != makeTensorAccumulatorLayout(accMap.getShape()))
    return emitOpError("needs an accumulator with a row in each lane");
  if (BufferType type = getLhs().getType(); !type.isShared()) {
    if (type.getMap() != makeTensorAccumulatorLayout(type.getMap().getShape()))
      return emitOpError("needs a factor in tensor memory to have a row in "
                         "each lane");
    if (getLhsScales())
      return emitOpError(
          "takes a factor from tensor memory only without scales");
  }
  bool isFp4 = isa<Float4E2M1FNType>(lhs.element);
  if (!getLhsScales())
    return isFp4 ? emitOpError("needs scales to multiply FP4")
                 : verifySteps(*this);

  Matrix lhsScales(getLhsScales()), rhsScales(getRhsScales());
  bool isNvfp4 = isFp4 && isa<Float8E4M3FNType>(lhsScales.element);
  bool isMx = (isFp4 || lhs.element.isFloat(8)) &&
              isa<Float8E8M0FNUType>(lhsScales.element);
  if (!(isNvfp4 || isMx) || lhsScales.element != rhsScales.element)
    return emitOpError() << "cannot scale " << lhs.element << " by "
                         << lhsScales.element << " and " << rhsScales.element;
  int64_t blocks = lhs.shape[1] / (isNvfp4 ? 16 : 32);
  if (lhsScales.shape != ArrayRef({acc.shape[0], blocks}) ||
      rhsScales.shape != ArrayRef({acc.shape[1], blocks}))
    return emitOpError()
           << "needs " << blocks
           << " scales for each row of lhs and each column of rhs";
  for (TypedValue<BufferType> scales : {getLhsScales(), getRhsScales()}) {
    const LinearLayout &map = scales.getType().getMap();
    if (map != makeTensorScaleLayout(map.getShape()))
      return emitOpError("needs scales in the layout of scale atoms");
  }
  return verifySteps(*this);
}

LogicalResult WgmmaOp::verify() {
  Matrix lhs(getLhs());
  if (isa<Float4E2M1FNType>(lhs.element))
    return emitOpError("cannot multiply FP4");
  if (std::optional<uint32_t> columns = getColumns())
    if (*columns == 0 || *columns % 8 || *columns > getType().getDimSize(1))
      return emitOpError("computes a multiple of 8 of its columns");
  return verifyProduct(*this, lhs, Matrix(getRhs()), Matrix(getAcc()), 64, 8);
}

LinearLayout WgmmaOp::getResultLayout() {
  return makeWgmmaAccumulatorLayout(getType().getShape(),
                                    getRole(*this).getWarps());
}

LinearLayout WgmmaOp::getOperandLayout(unsigned operandNumber) {
  if (operandNumber == getAccMutable().getOperandNumber())
    return getResultLayout();
  Matrix lhs(getLhs());
  return makeWgmmaOperandLayout(lhs.shape, lhs.element.getIntOrFloatBitWidth(),
                                getRole(*this).getWarps());
}

LogicalResult WgmmaWaitOp::verify() {
  if (getType().getDimSize(0) < 64 || getType().getDimSize(1) < 8)
    return emitOpError("needs M and N of at least 64 and 8");
  return success();
}

LinearLayout WgmmaWaitOp::getResultLayout() {
  return makeWgmmaAccumulatorLayout(getType().getShape(),
                                    getRole(*this).getWarps());
}

LinearLayout WgmmaWaitOp::getOperandLayout(unsigned) {
  return getResultLayout();
}

int64_t MmaSyncOp::getStep() {
  return mmaDepthBits / std::max(getLhs().getType().getElementTypeBitWidth(),
                                 getRhs().getType().getElementTypeBitWidth());
}

int64_t MmaSyncOp::getBlockSize() {
  return isa<Float8E4M3FNType>(getElementTypeOrSelf(getLhsScales())) ? 16 : 32;
}

bool MmaSyncOp::needsWait() { return false; }

static LogicalResult verifyScales(MmaSyncOp op, Matrix lhs, Matrix rhs) {
  Matrix lhsScales(op.getLhsScales()), rhsScales(op.getRhsScales());
  unsigned bits = mmaDepthBits / op.getStep();
  if (lhsScales.element != rhsScales.element || lhs.element.isInteger() ||
      bits > (op.getBlockSize() == 16 ? 4 : 8))
    return op.emitOpError()
           << "cannot scale " << lhs.element << " by " << lhsScales.element
           << " and " << rhs.element << " by " << rhsScales.element;
  int64_t needed = lhs.shape[1] / op.getBlockSize(),
          blocks = lhsScales.shape[1];
  int64_t first = op.getFirstBlock();
  if (lhsScales.shape[0] != lhs.shape[0] ||
      rhsScales.shape != ArrayRef({blocks, rhs.shape[1]}) ||
      first % needed != 0 || first + needed > blocks ||
      (op.getShares() > 1 && blocks != needed))
    return op.emitOpError()
           << "needs " << needed << " scales for each row of lhs and each "
           << "column of rhs, from a multiple of that number on";
  return success();
}

LogicalResult MmaSyncOp::verify() {
  if (!llvm::all_of(getOperandTypes(), [](Type type) {
        return llvm::all_of(cast<ShapedType>(type).getShape(), [](int64_t n) {
          return n > 0 && llvm::isPowerOf2_64(n);
        });
      }))
    return emitOpError("needs extents that are powers of two");
  if (llvm::any_of(getCuts(), [](uint32_t axis) { return axis > 1; }))
    return emitOpError("can cut only along axes 0 and 1");
  if (std::optional<uint32_t> columns = getColumns())
    if (*columns == 0 || *columns % 8 || *columns > getType().getDimSize(1))
      return emitOpError("computes a multiple of 8 of its columns");

  // Each share is a product of its own, in which FP4 may stand for FP8.
  Matrix lhs(getLhs()), rhs(getRhs()), acc(getAcc());
  Matrix wideLhs = lhs, wideRhs = rhs;
  for (Matrix *factor : {&wideLhs, &wideRhs}) {
    if (!isa<Float4E2M1FNType>(factor->element))
      continue;
    if (!getLhsScales())
      return emitOpError("needs scales to multiply FP4");
    if (lhs.element != rhs.element)
      factor->element = Float8E4M3FNType::get(getContext());
  }
  std::array<int64_t, 2> share = {std::min(acc.shape[0], lhs.shape[0]),
                                  acc.shape[1]};
  acc.shape = share;
  if (failed(verifyProduct(*this, wideLhs, wideRhs, acc, 16, 8)))
    return failure();
  if (lhs.shape[1] < getShares() * getStep())
    return emitOpError() << "needs " << getStep() << " of K for each share";
  if (RoleOp role = getRole(*this); role && role.getWarps() < getShares())
    return emitOpError("needs a warp for each share of K");
  return getLhsScales() ? verifyScales(*this, lhs, rhs) : success();
}

static WarpTiling getTiling(MmaSyncOp op) {
  return WarpTiling(
      {op.getLhs().getType().getDimSize(0), op.getType().getDimSize(1)},
      op.getShares(), op.getCuts(), {op.getRowAtoms(), op.getColumnAtoms()},
      getRole(op).getWarps());
}

LinearLayout MmaSyncOp::getResultLayout() {
  return getTiling(*this).getAccumulatorLayout();
}

LinearLayout MmaSyncOp::getOperandLayout(unsigned operandNumber) {
  unsigned acc = getAccMutable().getOperandNumber();
  if (operandNumber == acc)
    return getResultLayout();
  RankedTensorType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (operandNumber > acc)
    return getTiling(*this).getScaleLayout(
        operandNumber - acc - 1, getLhsScales().getType().getDimSize(1));
  // Beside FP8, a lane still takes a whole word of FP4.
  int64_t run = llvm::divideCeil(
      32, std::min(lhs.getElementTypeBitWidth(), rhs.getElementTypeBitWidth()));
  return getTiling(*this).getFactorLayout(operandNumber, lhs.getDimSize(1),
                                          run);
}
