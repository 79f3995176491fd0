//===- PlanOps.cpp - Who runs an op, and when -----------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static StageOp findStage(Block *block, Attribute name) {
  for (StageOp stage : block->getOps<StageOp>())
    if (stage.getNameAttr() == name)
      return stage;
  return nullptr;
}

StageOp tilegpu::getStage(Operation *op) {
  Attribute name = op->getDiscardableAttr(stageAttrName);
  return name && op->getBlock() ? findStage(op->getBlock(), name) : nullptr;
}

LogicalResult StageOp::verify() {
  if (findStage((*this)->getBlock(), getNameAttr()) != *this)
    return emitOpError("has the name of an earlier stage of its loop");
  return success();
}

std::optional<Trips> tilegpu::getTrips(Operation *loop) {
  auto trips = loop->getAttrOfType<TripsAttr>(tripsAttrName);
  return trips ? std::optional(trips.getValue()) : std::nullopt;
}

SmallVector<RoleAttr> tilegpu::getPlannedRoles(func::FuncOp kernel) {
  auto roles = kernel->getAttrOfType<ArrayAttr>(rolesAttrName);
  return roles ? llvm::to_vector(roles.getAsRange<RoleAttr>())
               : SmallVector<RoleAttr>();
}

static bool listsRoles(Attribute value) {
  auto roles = dyn_cast<ArrayAttr>(value);
  DenseSet<StringAttr> names;
  return roles && !roles.empty() && llvm::all_of(roles, [&](Attribute entry) {
           auto role = dyn_cast<RoleAttr>(entry);
           return role && names.insert(role.getName()).second;
         });
}

static bool namesRole(Operation *op, Attribute name) {
  auto kernel = op->getParentOfType<func::FuncOp>();
  return kernel && llvm::any_of(getPlannedRoles(kernel), [&](RoleAttr role) {
           return role.getName() == name;
         });
}

LogicalResult TileGPUDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute named) {
  StringRef name = named.getName();
  Attribute value = named.getValue();
  auto require = [&](bool holds, StringRef what) -> LogicalResult {
    return holds ? success() : op->emitError() << name << " must " << what;
  };
  bool isKernel = isa<FunctionOpInterface>(op);
  bool isStep =
      !op->hasTrait<OpTrait::IsTerminator>() && !isa<StageOp, RingOp>(op);
  if (name == targetAttrName || name == manifestAttrName)
    return require(isa<ModuleOp>(op) && isa<StringAttr>(value),
                   "be a string, and stand on a module");
  if (name == fallbackAttrName)
    return require(isa<ModuleOp>(op) && isa<FallbackAttr>(value),
                   "be a fallback, and stand on a module");
  if (name == clusterAttrName)
    return require(isKernel && isa<ClusterAttr>(value),
                   "be a cluster, and stand on a kernel");
  if (name == rolesAttrName)
    return require(isKernel && listsRoles(value),
                   "list roles of different names, and stand on a kernel");
  if (name == roleAttrName)
    return require(isStep && !isa<RegionBranchOpInterface>(op) &&
                       namesRole(op, value),
                   "name one of the kernel's tilegpu.roles, and stand on an op "
                   "other than a ring, a loop or a branch");
  if (name == stageAttrName)
    return require(isStep && getStage(op),
                   "name a stage of the loop whose body holds the op");
  if (name == tripsAttrName)
    return require(isa<scf::ForOp, scf::WhileOp>(op) && isa<TripsAttr>(value),
                   "be a kind of trips, and stand on a loop");
  return op->emitError() << "unknown attribute " << name;
}
