//===- Gather.cpp - A load of gathered rows as cp.async copies ------------===//
//
// Requires: the load fills with zero bits and is not volatile, and the program
// has a role for it. The CTAs of a pair cannot tell each other that a copy is
// done.
//
//===----------------------------------------------------------------------===//

#include "Gather.h"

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

static bool isGather(tile::LoadOp load) {
  auto isLoaded = [](Value value) {
    return isa_and_present<tile::LoadOp, tile::ViewLoadOp>(
        value.getDefiningOp());
  };
  return tile::getShape(load.getType()).size() == 2 &&
         load->getParentOfType<LoopLikeOpInterface>() &&
         llvm::any_of(findSources(load.getPtr()), isLoaded);
}

std::optional<Gather> Gather::plan(Operation *op, const AxisAnalysis &axes) {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!load || load.getIsVolatile() || !fillsWithZeroBits(load) ||
      !isGather(load) || getCluster(op).getPair() ||
      op->getParentOfType<func::FuncOp>()->hasAttr(tile::kNoWarpSpecializeAttr))
    return std::nullopt;

  GlobalAccess access(load.getPtr(), load.getMask(), axes);
  Value matrix = load.getResult();
  if (auto unpack = load->hasOneUse()
                        ? dyn_cast<tile::UnpackOp>(*load->user_begin())
                        : nullptr;
      unpack && access.axis == 1 && unpack->getBlock() == load->getBlock())
    matrix = unpack.getResult();
  unsigned bits = tile::getElementBitWidth(matrix.getType());
  if (access.maxWidth * access.elementBytes < leastCopyBytes || bits > 32)
    return std::nullopt;
  auto type = BufferType::get(
      getElementTypeOrSelf(matrix),
      makeSwizzledLayout(tile::getShape(matrix.getType()), access.axis, bits));
  return Gather(load, matrix, type, access.axis, access.maxWidth);
}

void Gather::fill(OpBuilder &builder, Value buffer) {
  CopyAsyncOp::create(builder, load.getLoc(), load.getPtr(), load.getMask(),
                      buffer, axis, width);
}
