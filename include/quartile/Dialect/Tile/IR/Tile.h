//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//
//
// Tile programs as the user wrote them, before any decision about a GPU.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILE_IR_TILE_H
#define QUARTILE_DIALECT_TILE_IR_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "quartile/Dialect/Tile/IR/TileDialect.h.inc"
#include "quartile/Dialect/Tile/IR/TileEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "quartile/Dialect/Tile/IR/TileAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "quartile/Dialect/Tile/IR/TileTypes.h.inc"

namespace quartile::tile {

/// Attributes of a kernel and its arguments; the dialect describes them.
constexpr llvm::StringLiteral kDivisibilityAttr = "tile.divisibility";
constexpr llvm::StringLiteral kNumWarpsAttr = "tile.num_warps";
constexpr llvm::StringLiteral kNumStagesAttr = "tile.num_stages";
constexpr llvm::StringLiteral kNumCTAsAttr = "tile.num_ctas";
constexpr llvm::StringLiteral kSplitKAttr = "tile.split_k";
constexpr llvm::StringLiteral kResidentsAttr = "tile.residents";
constexpr llvm::StringLiteral kPersistentAttr = "tile.persistent";
constexpr llvm::StringLiteral kDependentLaunchAttr = "tile.dependent_launch";
constexpr llvm::StringLiteral kEvictionHintsAttr = "tile.eviction_hints";
constexpr llvm::StringLiteral kSwapOperandsAttr = "tile.swap_operands";
constexpr llvm::StringLiteral kVectorDotsAttr = "tile.vector_dots";
constexpr llvm::StringLiteral kAsyncStoresAttr = "tile.async_stores";
constexpr llvm::StringLiteral kOrderedSumsAttr = "tile.ordered_sums";
constexpr llvm::StringLiteral kCollectorAttr = "tile.collector";
constexpr llvm::StringLiteral kDeepMmasAttr = "tile.deep_mmas";
constexpr llvm::StringLiteral kStreamKAttr = "tile.stream_k";
constexpr llvm::StringLiteral kLaunchControlAttr = "tile.launch_control";
constexpr llvm::StringLiteral kNoWarpSpecializeAttr = "tile.no_warp_specialize";
constexpr llvm::StringLiteral kNoTMAAttr = "tile.no_tma";
constexpr llvm::StringLiteral kUnguardedAttr = "tile.unguarded";
constexpr llvm::StringLiteral kMayAliasAttr = "tile.may_alias";
constexpr llvm::StringLiteral kZoneAttr = "tile.zone";

/// Older spellings of a load's properties, which `tile-upgrade` replaces.
constexpr llvm::StringLiteral kOldEvictAttr = "tile.evict";
constexpr llvm::StringLiteral kOldUsedAttr = "tile.used";
constexpr llvm::StringLiteral kOldConfinedAttr = "tile.unmasked";

constexpr int64_t kMaxTileElements = 1 << 20;

/// What pointers and views refer to.
struct GlobalMemory : mlir::SideEffects::Resource::Base<GlobalMemory> {
  llvm::StringRef getName() final { return "GlobalMemory"; }
};

/// What prints, assertions and launch conditions are addressed to.
struct Host : mlir::SideEffects::Resource::Base<Host> {
  llvm::StringRef getName() final { return "Host"; }
};

/// Whether `type` is one of the integers and floats that tiles hold.
bool isNumber(mlir::Type type);

/// Whether `type` is a tensor of rank one or more and at most
/// `kMaxTileElements` elements, whose extents are 1, 3, 5 or 7 times a power of
/// two, or multiples of 8 up to 256.
bool isTile(mlir::Type type);

/// Whether `type` has an extent that is not a power of two.
bool needsPadding(mlir::Type type);

/// The value of a kernel's boolean option, unless it is left to the compiler.
std::optional<bool> getSwitch(mlir::Operation *kernel, llvm::StringRef name);

/// Whether `kernel` asks for persistence, or for a schedule that implies it.
bool asksForPersistence(mlir::Operation *kernel);

/// The shape of a tile; empty for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);

/// The width of an element of a scalar or tile; 64 for pointers.
unsigned getElementBitWidth(mlir::Type type);

/// `type`, a scalar or a tile, with other elements. Keeps the encoding.
mlir::Type withElementType(mlir::Type type, mlir::Type elementType);

/// The elements of `type` in `shape`, with no encoding; a scalar if it is
/// empty.
mlir::Type withShape(mlir::Type type, llvm::ArrayRef<int64_t> shape);

/// What a load through `pointers`, a scalar or a tile, gives.
mlir::Type getPointeeTileType(mlir::Type pointers);

/// Booleans in the shape and encoding of `type`.
mlir::Type getMaskType(mlir::Type type);

/// A pointer to the elements of `view`.
mlir::Type getBasePointerType(mlir::Type view);

/// Checks that `used` is the shape of a corner of what `load` gives.
mlir::LogicalResult verifyUsedShape(mlir::Operation *load,
                                    mlir::Attribute used);

bool isSameIgnoringEncoding(mlir::Type lhs, mlir::Type rhs);

/// A shape as diagnostics show it: "128x64".
std::string formatShape(llvm::ArrayRef<int64_t> shape);

enum class ScaledFormat : uint8_t { NVFP4, MXFP4, MXFP8 };

/// The format that has such elements, scales and blocks, if there is one.
std::optional<ScaledFormat> getScaledFormat(mlir::Type element,
                                            mlir::Type scale, int64_t block);

/// Whether `tile.dot_scaled` takes this pair of formats.
bool canMultiply(ScaledFormat lhs, ScaledFormat rhs);

} // namespace quartile::tile

#define GET_OP_CLASSES
#include "quartile/Dialect/Tile/IR/TileOps.h.inc"

#endif // QUARTILE_DIALECT_TILE_IR_TILE_H
