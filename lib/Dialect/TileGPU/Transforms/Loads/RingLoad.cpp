//===- RingLoad.cpp - A load that passes through a ring -------------------===//

#include "RingLoad.h"
#include "Support/Rings.h"

#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

Value RingLoad::read(OpBuilder &builder, Value buffer,
                     ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape) {
  return LoadSharedOp::create(builder, tile.getLoc(),
                              tile::withShape(tile.getType(), shape),
                              sliceBuffer(builder, buffer, offsets, shape));
}

ThreadLoad::ThreadLoad(Value tile, unsigned innerAxis)
    : RingLoad(tile, Agent::Threads) {
  Type type = tile.getType();
  bufferType =
      BufferType::get(getElementTypeOrSelf(type),
                      makeSwizzledLayout(tile::getShape(type), innerAxis,
                                         tile::getElementBitWidth(type)));
}

void ThreadLoad::fill(OpBuilder &builder, Value buffer, Value) {
  StoreSharedOp::create(builder, tile.getLoc(), tile, buffer);
}

Value tilegpu::getLoadedMatrix(Operation *load, unsigned axis) {
  auto unpack = load->hasOneUse()
                    ? dyn_cast<tile::UnpackOp>(*load->user_begin())
                    : nullptr;
  return unpack && axis == 1 && unpack->getBlock() == load->getBlock()
             ? unpack->getResult(0)
             : load->getResult(0);
}
