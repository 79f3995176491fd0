//===- PointerCopy.cpp - A pointer load as cp.async copies ----------------===//
//
// Requires: the load fills with zero bits and is not volatile. The CTAs of a
// pair cannot tell each other that a copy is done.
//
//===----------------------------------------------------------------------===//

#include "PointerCopy.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

bool tilegpu::fillsWithZeroBits(tile::LoadOp load) {
  DenseElementsAttr other;
  return !load.getOther() ||
         (matchPattern(load.getOther(), m_Constant(&other)) &&
          llvm::all_of(other.getRawData(),
                       [](char byte) { return byte == 0; }));
}

bool tilegpu::isGather(Operation *op) {
  auto isLoaded = [](Value value) {
    return isa_and_present<tile::LoadOp, tile::ViewLoadOp>(
        value.getDefiningOp());
  };
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && load->getParentOfType<LoopLikeOpInterface>() &&
         llvm::any_of(findSources(load.getPtr()), isLoaded) &&
         !op->getParentOfType<func::FuncOp>()->hasAttr(
             tile::kNoWarpSpecializeAttr);
}

std::optional<PointerCopy> PointerCopy::plan(Operation *op,
                                             const AxisAnalysis &axes) {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!load || tile::getShape(load.getType()).size() != 2 ||
      load.getIsVolatile() || !fillsWithZeroBits(load) ||
      getCluster(op).getPair())
    return std::nullopt;

  GlobalAccess access(load.getPtr(), load.getMask(), axes);
  PointerCopy copy(load, access.axis, access.maxWidth);
  Type type = copy.tile.getType();
  unsigned bits = tile::getElementBitWidth(type);
  if (access.maxWidth * access.elementBytes < leastCopyBytes || bits > 32)
    return std::nullopt;
  copy.bufferType = BufferType::get(
      getElementTypeOrSelf(type),
      makeSwizzledLayout(tile::getShape(type), access.axis, bits));
  return copy;
}

void PointerCopy::fill(OpBuilder &builder, Value buffer, Value) {
  CopyAsyncOp::create(builder, load.getLoc(), load.getPtr(), load.getMask(),
                      buffer, axis, width, /*strides=*/ValueRange());
}
