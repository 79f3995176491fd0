//===- PointerOps.cpp - Memory access through tiles of pointers -----------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace quartile::tile;

static LogicalResult verifyAddressable(Operation *op, Value pointers) {
  if (getElementBitWidth(getPointeeTileType(pointers.getType())) >= 8)
    return success();
  return op->emitError(
      "FP4 values have no addresses of their own; use a pointer to bytes");
}

static LogicalResult verifyCache(Operation *op, CacheModifier cache,
                                 ArrayRef<CacheModifier> allowed) {
  if (cache == CacheModifier::None || llvm::is_contained(allowed, cache))
    return success();
  return op->emitError() << "a " << op->getName().stripDialect()
                         << " cannot have the cache modifier ."
                         << stringifyCacheModifier(cache);
}

LogicalResult AddPtrOp::verify() {
  if (getShape(getPtr().getType()) != getShape(getOffset().getType()))
    return emitError() << "pointers and offsets differ in shape: "
                       << formatShape(getShape(getPtr().getType())) << " and "
                       << formatShape(getShape(getOffset().getType()));
  return verifyAddressable(*this, getPtr());
}

OpFoldResult AddPtrOp::fold(FoldAdaptor adaptor) {
  return matchPattern(adaptor.getOffset(), m_Zero()) ? getPtr() : Value();
}

OpFoldResult PtrToIntOp::fold(FoldAdaptor) {
  auto inverse = getSrc().getDefiningOp<IntToPtrOp>();
  if (inverse && inverse.getSrc().getType() == getType())
    return inverse.getSrc();
  return {};
}

OpFoldResult IntToPtrOp::fold(FoldAdaptor) {
  auto inverse = getSrc().getDefiningOp<PtrToIntOp>();
  if (inverse && inverse.getSrc().getType() == getType())
    return inverse.getSrc();
  return {};
}

LogicalResult LoadOp::verify() {
  if (getOther() && !getMask())
    return emitError("a load without a mask has no use for `other`");
  if (failed(verifyAddressable(*this, getPtr())))
    return failure();
  return verifyCache(*this, getCache(),
                     {CacheModifier::CA, CacheModifier::CG, CacheModifier::CS,
                      CacheModifier::CV});
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getPtrMutable(),
                       GlobalMemory::get());
  if (getIsVolatile() || getCache() == CacheModifier::CV)
    effects.emplace_back(MemoryEffects::Write::get(), GlobalMemory::get());
}

LogicalResult LoadOp::canonicalize(LoadOp op, PatternRewriter &rewriter) {
  if (!op.getMask() || !matchPattern(op.getMask(), m_One()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getOtherMutable().clear();
    op.getMaskMutable().clear();
  });
  return success();
}

LogicalResult StoreOp::verify() {
  if (failed(verifyAddressable(*this, getPtr())))
    return failure();
  return verifyCache(*this, getCache(),
                     {CacheModifier::WB, CacheModifier::CG, CacheModifier::CS,
                      CacheModifier::WT});
}

LogicalResult StoreOp::canonicalize(StoreOp op, PatternRewriter &rewriter) {
  if (!op.getMask() || !matchPattern(op.getMask(), m_One()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getMaskMutable().clear(); });
  return success();
}

static bool supports(AtomicKind kind, Type element) {
  unsigned width = getElementBitWidth(element);
  if (kind == AtomicKind::Load || kind == AtomicKind::Store)
    return width >= 8;
  if (kind == AtomicKind::FAdd)
    return isa<FloatType>(element) && width >= 16;
  return width >= 32 && (kind == AtomicKind::Exchange || element.isInteger());
}

LogicalResult AtomicRMWOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (getKind() == AtomicKind::Load || getKind() == AtomicKind::Store) {
    MemoryOrder own = getKind() == AtomicKind::Load ? MemoryOrder::Acquire
                                                    : MemoryOrder::Release;
    if (getOrder() != own && getOrder() != MemoryOrder::Relaxed)
      return emitError() << "an atomic " << stringifyEnum(getKind()) << " is "
                         << stringifyEnum(own) << " or relaxed, not "
                         << stringifyEnum(getOrder());
  }
  if (supports(getKind(), element))
    return success();
  return emitError() << "there is no atomic " << stringifyAtomicKind(getKind())
                     << " on " << element;
}

LogicalResult AtomicCASOp::verify() {
  if (getElementBitWidth(getType()) >= 16)
    return success();
  return emitError() << "there is no atomic compare-and-swap on "
                     << getElementTypeOrSelf(getType());
}
