//===- TileGPU.h - The tilegpu dialect --------------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_TILEGPU_H
#define QUARTILE_DIALECT_TILEGPU_IR_TILEGPU_H

#include "quartile/Layout/LinearLayout.h"
#include "quartile/Target/Target.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "quartile/Dialect/TileGPU/IR/Dialect.h.inc"
#include "quartile/Dialect/TileGPU/IR/Enums.h.inc"
#include "quartile/Dialect/TileGPU/IR/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "quartile/Dialect/TileGPU/IR/Attributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "quartile/Dialect/TileGPU/IR/Types.h.inc"

#define GET_OP_CLASSES
#include "quartile/Dialect/TileGPU/IR/Ops.h.inc"

namespace quartile::tilegpu {

/// The dialect's description says what these attributes mean.
inline constexpr llvm::StringLiteral targetAttrName = "tilegpu.target";
inline constexpr llvm::StringLiteral manifestAttrName = "tilegpu.manifest";
inline constexpr llvm::StringLiteral fallbackAttrName = "tilegpu.fallback";
inline constexpr llvm::StringLiteral clusterAttrName = "tilegpu.cluster";
inline constexpr llvm::StringLiteral rolesAttrName = "tilegpu.roles";
inline constexpr llvm::StringLiteral roleAttrName = "tilegpu.role";
inline constexpr llvm::StringLiteral stageAttrName = "tilegpu.stage";
inline constexpr llvm::StringLiteral tripsAttrName = "tilegpu.trips";

/// The widest swizzle pattern repeats after this many bytes.
inline constexpr uint32_t patternBytes = 1024;

/// Each slot of a ring has two mbarriers: "full", then "empty".
inline constexpr unsigned barrierBytes = 8;
inline constexpr unsigned slotBarrierBytes = 2 * barrierBytes;

/// The target that the module around `op` names, or null after an error.
const Target *getTarget(mlir::Operation *op);

/// Whether the module around `op` has `fallback`.
bool hasFallback(mlir::Operation *op, Fallback fallback);

void addFallback(mlir::ModuleOp module, Fallback fallback);

/// The module's one kernel, or null after an error.
mlir::func::FuncOp getKernel(mlir::ModuleOp module);

/// The kernel's one `tilegpu.roles`, or null after an error.
RolesOp getRoles(mlir::func::FuncOp kernel);

/// The cluster of the kernel that is, or holds, `op`.
ClusterAttr getCluster(mlir::Operation *op);

/// The role that runs `op`, or null outside the roles.
inline RoleOp getRole(mlir::Operation *op) {
  return op->getParentOfType<RoleOp>();
}

/// The roles that `kernel` is yet to be split into. The first is its main role.
llvm::SmallVector<RoleAttr> getPlannedRoles(mlir::func::FuncOp kernel);

/// The stage that `op` names, or null if it runs in its own trip.
StageOp getStage(mlir::Operation *op);

/// What the trips of `loop` stand for, if the compiler made it.
std::optional<Trips> getTrips(mlir::Operation *loop);

/// The layout of a tensor type, or null if it has none.
const LinearLayout *getLayout(mlir::Type type);

/// The tensor type `type` with another layout.
mlir::RankedTensorType withLayout(mlir::Type type, const LinearLayout &layout);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_IR_TILEGPU_H
