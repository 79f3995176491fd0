//===- DotOps.cpp - Block scales and matrix products ----------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile::tile;

namespace {
/// One side of a product.
struct Factor {
  StringRef name;
  Value values;
  Value scales;
  unsigned contractedAxis;

  ArrayRef<int64_t> shape() const { return getShape(values.getType()); }
  int64_t depth() const { return shape()[contractedAxis]; }
  int64_t width() const { return shape()[1 - contractedAxis]; }
};
} // namespace

static StringRef getName(ScaledFormat format) {
  switch (format) {
  case ScaledFormat::NVFP4:
    return "nvfp4";
  case ScaledFormat::MXFP4:
    return "mxfp4";
  case ScaledFormat::MXFP8:
    return "mxfp8";
  }
  llvm_unreachable("unknown format");
}

static void suggestTranspose(InFlightDiagnostic &error, const Factor &factor) {
  error.attachNote(factor.values.getLoc())
      << factor.name << " comes from here; if it is stored "
      << (factor.contractedAxis == 0 ? "N x K" : "K x M")
      << ", pass its transpose (.T)";
}

static LogicalResult verifyShapes(Operation *op, const Factor &lhs,
                                  const Factor &rhs, RankedTensorType acc) {
  if (lhs.depth() != rhs.depth()) {
    InFlightDiagnostic error = op->emitError();
    error << "dot operands disagree on K: lhs is " << formatShape(lhs.shape())
          << " (K = " << lhs.depth() << "), rhs is " << formatShape(rhs.shape())
          << " (K = " << rhs.depth() << ")";
    if (lhs.depth() == rhs.width())
      suggestTranspose(error, rhs);
    return error;
  }
  SmallVector<int64_t> product = {lhs.width(), rhs.width()};
  if (acc.getShape() != ArrayRef(product))
    return op->emitError() << "the product of " << formatShape(lhs.shape())
                           << " and " << formatShape(rhs.shape()) << " is "
                           << formatShape(product)
                           << ", but the accumulator is "
                           << formatShape(acc.getShape());
  return success();
}

static FailureOr<ScaledFormat> verifyBlocks(Operation *op,
                                            const Factor &factor) {
  ArrayRef<int64_t> scales = getShape(factor.scales.getType());
  if (scales[1 - factor.contractedAxis] != factor.width()) {
    InFlightDiagnostic error = op->emitError();
    error << "the blocks of " << factor.name
          << " do not lie along the contracted axis: its values are "
          << formatShape(factor.shape()) << " and its scales "
          << formatShape(scales);
    suggestTranspose(error, factor);
    return LogicalResult(error);
  }
  Type element = getElementTypeOrSelf(factor.values);
  Type scale = getElementTypeOrSelf(factor.scales);
  int64_t block = factor.depth() / scales[factor.contractedAxis];
  if (std::optional<ScaledFormat> format =
          getScaledFormat(element, scale, block))
    return *format;
  return LogicalResult(op->emitError()
                       << factor.name << " is neither NVFP4 nor MX: it has one "
                       << scale << " scale per " << block << " values of "
                       << element);
}

unsigned ApplyScaleOp::getBlockAxis() {
  ArrayRef<int64_t> values = getValues().getType().getShape();
  return llvm::mismatch(values, getScales().getType().getShape()).first -
         values.begin();
}

int64_t ApplyScaleOp::getBlockSize() {
  return getValues().getType().getNumElements() /
         getScales().getType().getNumElements();
}

bool ApplyScaleOp::hasCodedScales() {
  return getScales().getType().getElementType().isInteger();
}

LogicalResult ApplyScaleOp::verify() {
  if (hasCodedScales() && getElementBitWidth(getValues().getType()) != 4)
    return emitError("only FP4 values can have coded scales");
  if (getElementBitWidth(getType()) == 8 &&
      (!hasCodedScales() || getGain() != 5))
    return emitError("only coded scales, with a gain of 5, can give e4m3");
  if (getGain() < -64 || getGain() > 64)
    return emitError("the gain must be from -64 to 64");
  ArrayRef<int64_t> values = getValues().getType().getShape();
  ArrayRef<int64_t> scales = getScales().getType().getShape();
  unsigned differingAxes = 0;
  for (auto [extent, blocks] : llvm::zip(values, scales))
    differingAxes += extent != blocks;
  if (values.size() != scales.size() || differingAxes != 1 ||
      getBlockSize() < 2)
    return emitError() << "scales of " << formatShape(scales)
                       << " do not cut values of " << formatShape(values)
                       << " into blocks along one axis";
  if (getType().getShape() != values)
    return emitError() << "scaling " << formatShape(values) << " cannot give "
                       << formatShape(getType().getShape());
  return success();
}

LogicalResult DotOp::verify() {
  Type lhs = getLhs().getType().getElementType();
  Type rhs = getRhs().getType().getElementType();
  if (lhs != rhs && !(lhs.isFloat(8) && rhs.isFloat(8)))
    return emitError() << "dot operands differ in type: lhs holds " << lhs
                       << ", rhs holds " << rhs;
  Builder builder(getContext());
  Type sum = lhs.isInteger() ? Type(builder.getI32Type())
             : lhs.isF64()   ? lhs
                             : builder.getF32Type();
  if (getType().getElementType() != sum)
    return emitError() << "a dot of " << lhs << " accumulates in " << sum
                       << ", not in " << getType().getElementType();
  return verifyShapes(*this, {"lhs", getLhs(), {}, 1}, {"rhs", getRhs(), {}, 0},
                      getType());
}

int64_t DotScaledOp::getBlockSize() {
  return getLhs().getType().getDimSize(1) /
         getLhsScales().getType().getDimSize(1);
}

LogicalResult DotScaledOp::verify() {
  Factor lhs{"lhs", getLhs(), getLhsScales(), 1};
  Factor rhs{"rhs", getRhs(), getRhsScales(), 0};
  if (failed(verifyShapes(*this, lhs, rhs, getType())))
    return failure();
  FailureOr<ScaledFormat> lhsFormat = verifyBlocks(*this, lhs);
  if (failed(lhsFormat))
    return failure();
  FailureOr<ScaledFormat> rhsFormat = verifyBlocks(*this, rhs);
  if (failed(rhsFormat))
    return failure();
  if (canMultiply(*lhsFormat, *rhsFormat))
    return success();
  return emitError() << "cannot multiply " << getName(*lhsFormat) << " by "
                     << getName(*rhsFormat)
                     << ": their scales differ in type and block size; "
                        "dequantize one of them first";
}

LogicalResult DotMixedOp::verify() {
  Factor lhs{"lhs", getLhs(), getLhsScales(), 1};
  Factor rhs{"rhs", getRhs(), getRhsScales(), 0};
  if (!lhs.scales == !rhs.scales)
    return emitError("exactly one operand of a mixed dot has scales");
  const Factor &plain = lhs.scales ? rhs : lhs;
  Type element = getElementTypeOrSelf(plain.values);
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float8E4M3FNType,
           Float8E5M2Type>(element))
    return emitError() << "cannot multiply a scaled tile by a tile of "
                       << element;
  if (failed(verifyShapes(*this, lhs, rhs, getType())))
    return failure();
  return verifyBlocks(*this, lhs.scales ? lhs : rhs);
}
