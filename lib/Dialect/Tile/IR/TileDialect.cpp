//===- TileDialect.cpp - Registration and kernel attributes ---------------===//

#include "quartile/Dialect/Tile/IR/ExtraOps.h"
#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile::tile;

#include "quartile/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "quartile/Dialect/Tile/IR/TileEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "quartile/Dialect/Tile/IR/TileAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "quartile/Dialect/Tile/IR/TileTypes.cpp.inc"

#define GET_OP_CLASSES
#include "quartile/Dialect/Tile/IR/TileOps.cpp.inc"

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "quartile/Dialect/Tile/IR/TileAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "quartile/Dialect/Tile/IR/TileTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "quartile/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "quartile/Dialect/Tile/IR/ExtraOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

static LogicalResult verifyPositive(Operation *op, NamedAttribute attribute) {
  auto value = dyn_cast<IntegerAttr>(attribute.getValue());
  if (value && value.getType().isSignlessInteger(32) && value.getInt() > 0)
    return success();
  return op->emitError() << attribute.getName().getValue()
                         << " must be a positive i32, not "
                         << attribute.getValue();
}

LogicalResult quartile::tile::verifyUsedShape(Operation *load,
                                              Attribute attribute) {
  auto used = dyn_cast<DenseI64ArrayAttr>(attribute);
  auto isWithin = [](int64_t part, int64_t whole) {
    return part > 0 && part <= whole;
  };
  if (used && load->getNumResults() != 0 &&
      llvm::equal(used.asArrayRef(), getShape(load->getResult(0).getType()),
                  isWithin))
    return success();
  return load->emitError() << "the used shape must lie within the tile's";
}

std::optional<bool> quartile::tile::getSwitch(Operation *kernel,
                                              StringRef name) {
  auto value = kernel->getAttrOfType<BoolAttr>(name);
  return value ? std::optional(value.getValue()) : std::nullopt;
}

bool quartile::tile::asksForPersistence(Operation *kernel) {
  return getSwitch(kernel, kPersistentAttr)
      .value_or(getSwitch(kernel, kStreamKAttr) == true ||
                getSwitch(kernel, kLaunchControlAttr) == true);
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (isa<StoreOp>(op) && name == kZoneAttr)
    return verifyPositive(op, attribute);
  if (!isa<FunctionOpInterface, ViewLoadOp, LoadScaledOp>(op) &&
      name != kNumStagesAttr)
    return op->emitError() << name << " cannot stand on this op";
  if (llvm::is_contained({kNumWarpsAttr, kNumStagesAttr, kNumCTAsAttr,
                          kSplitKAttr, kResidentsAttr},
                         name))
    return verifyPositive(op, attribute);
  if (llvm::is_contained({kPersistentAttr, kDependentLaunchAttr,
                          kEvictionHintsAttr, kSwapOperandsAttr,
                          kVectorDotsAttr, kAsyncStoresAttr, kOrderedSumsAttr,
                          kCollectorAttr, kDeepMmasAttr, kStreamKAttr,
                          kLaunchControlAttr},
                         name))
    return isa<BoolAttr>(attribute.getValue())
               ? success()
               : op->emitError() << name << " must be true or false";
  if (isa<ViewLoadOp, LoadScaledOp>(op) && name == kOldEvictAttr)
    return isa<EvictionPolicyAttr>(attribute.getValue())
               ? success()
               : op->emitError() << name << " must be an eviction policy";
  if (isa<ViewLoadOp, LoadScaledOp>(op) && name == kOldUsedAttr)
    return verifyUsedShape(op, attribute.getValue());
  if (llvm::is_contained(
          {kNoWarpSpecializeAttr, kNoTMAAttr, kUnguardedAttr, kMayAliasAttr},
          name))
    return isa<UnitAttr, BoolAttr>(attribute.getValue())
               ? success()
               : op->emitError()
                     << name << " is a flag, and takes no such value";
  if (isa<ViewLoadOp>(op) && name == kOldConfinedAttr) {
    auto flags = dyn_cast<DenseBoolArrayAttr>(attribute.getValue());
    // The op itself is verified after its attributes.
    if (flags && flags.size() + 1 == op->getNumOperands())
      return success();
    return op->emitError() << name << " needs a flag for each axis of the view";
  }
  return op->emitError() << "unknown attribute " << name;
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned,
                                                    NamedAttribute attribute) {
  if (attribute.getName() == kDivisibilityAttr)
    return verifyPositive(op, attribute);
  return op->emitError() << "unknown argument attribute "
                         << attribute.getName().getValue();
}
