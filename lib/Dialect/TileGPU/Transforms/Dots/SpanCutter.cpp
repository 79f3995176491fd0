//===- SpanCutter.cpp - Factors in slices of K ----------------------------===//

#include "SpanCutter.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "Support/Factors.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr int64_t lanesPerRow = 4;

bool tilegpu::canInterleave(tile::DotOp dot) {
  return llvm::all_of(getDecodings(dot.getLhs()), [](tile::ApplyScaleOp op) {
    return op.getBlockSize() <= sliceDepth / lanesPerRow;
  });
}

/// The four lanes that share a row of a 16-bit `wgmma` operand take pairs of
/// elements in turn. This reorders each slice so that they get 16 neighbours
/// each, paired as FP4 is cheapest to decode.
Value SpanCutter::dealToLanes(Value rowsByDepth) {
  Location loc = rowsByDepth.getLoc();
  ArrayRef<int64_t> shape = tile::getShape(rowsByDepth.getType());
  int64_t slices = shape[0] * shape[1] / sliceDepth;
  // Bit moves pair elements four apart, `cvt` from e4m3 two, and from e2m1 one.
  int64_t apart = 4;
  if (getElementTypeOrSelf(rowsByDepth).isF16() && target.hasFp8Conversions)
    apart = target.hasFp4Conversions ? 1 : hasGain ? 4 : 2;
  if (order == SliceOrder::Runs)
    apart = 1;
  Value result = tile::ReshapeOp::create(
      builder, loc, rowsByDepth,
      ArrayRef<int64_t>{slices, 4, 8 / apart, 2, apart});
  result = tile::TransOp::create(builder, loc, result,
                                 ArrayRef<int32_t>{0, 2, 4, 1, 3});
  return tile::ReshapeOp::create(builder, loc, result, shape);
}

Value SpanCutter::getSpan(Value factor, unsigned kAxis) {
  Value &whole = spans[{factor, kAxis}];
  if (!whole)
    whole = sliceFactor(builder, factor, {kAxis, start, span});
  return whole;
}

/// `matrix` holds a span of values or of scales.
Value SpanCutter::interleave(Value matrix, unsigned kAxis) {
  int64_t count = span / getDepth();
  if (order != SliceOrder::Interleaved || count == 1)
    return matrix;
  if (kAxis == 0)
    return transposeMatrix(builder,
                           interleave(transposeMatrix(builder, matrix), 1));
  Location loc = matrix.getLoc();
  ArrayRef<int64_t> shape = tile::getShape(matrix.getType());
  int64_t run = shape[1] / (lanesPerRow * count);
  Value result = tile::ReshapeOp::create(
      builder, loc, matrix,
      ArrayRef<int64_t>{shape[0], lanesPerRow, count, run});
  result = tile::TransOp::create(builder, loc, result,
                                 ArrayRef<int32_t>{0, 2, 1, 3});
  return tile::ReshapeOp::create(builder, loc, result, shape);
}

/// The sources are held whole, and decoded a slice at a time.
Value SpanCutter::cutLeft(Value factor, int64_t offset) {
  auto cutSource = [&](Value source, Window window) {
    Value &held = interleaved[{source, window.axis}];
    if (!held)
      held = interleave(source, window.axis);
    return takeWindow(builder, held, window);
  };
  return dealToLanes(cutFactor(builder, getSpan(factor, 1),
                               {1, offset, getDepth()}, cutSource));
}

/// The span is decoded whole, so that one slot, and one wait, serves it.
Value SpanCutter::cutRight(Value factor, int64_t offset) {
  Value &whole = staged[factor];
  if (!whole) {
    Value rows = transposeMatrix(builder, getSpan(factor, 0));
    whole = dealToLanes(interleave(rows, 1));
    if (span > getDepth())
      whole = SpanOp::create(builder, whole.getLoc(), whole);
  }
  Value part = takeWindow(builder, whole, {1, offset, getDepth()});
  return transposeMatrix(builder, part);
}

Value SpanCutter::cut(Value factor, unsigned kAxis, int64_t offset) {
  if (order == SliceOrder::Stored)
    return getSpan(factor, kAxis);
  Value &part = slices[{factor, kAxis, offset}];
  if (!part)
    part = kAxis == 1 ? cutLeft(factor, offset) : cutRight(factor, offset);
  return part;
}
