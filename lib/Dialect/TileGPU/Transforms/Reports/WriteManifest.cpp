//===- WriteManifest.cpp - Tell the launcher ------------------------------===//
//
// Expects: memory is allocated.
// Ensures: no `tilegpu.tensor_map`, `tilegpu.advise_splits` or
// `tile.require_non_negative` is left.
//
//===----------------------------------------------------------------------===//

#include "Budget/Residents.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Regex.h"

#include <set>

namespace quartile::tilegpu {
#define GEN_PASS_DEF_WRITEMANIFESTPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static std::optional<ArgumentType> getArgumentType(Type type) {
  if (isa<tile::PointerType>(type))
    return ArgumentType::Pointer;
  if (type.isF32())
    return ArgumentType::F32;
  if (type.isF64())
    return ArgumentType::F64;
  if (type.isInteger(1) || type.isInteger(8))
    return ArgumentType::I8;
  if (type.isInteger(16) || type.isF16() || type.isBF16())
    return ArgumentType::I16;
  if (type.isInteger(32))
    return ArgumentType::I32;
  if (type.isInteger(64))
    return ArgumentType::I64;
  return std::nullopt;
}

static bool hasWritingInstruction(tile::InlineAsmOp op) {
  static const llvm::Regex opcodes("(^|[^._a-z])(st|red|atom|cp|multimem)\\.");
  return opcodes.match(op.getAssembly());
}

/// The arguments that the kernel accesses, or only those that it writes.
static std::set<unsigned> findAccessed(func::FuncOp kernel, bool onlyWritten) {
  std::set<unsigned> arguments;
  auto add = [&](Value address) {
    if (auto roots = getRoots(address))
      arguments.insert(roots->begin(), roots->end());
  };
  kernel.walk([&](Operation *op) {
    if (getAddress(op) && (!onlyWritten || writesGlobalMemory(op)))
      add(getAddress(op));
    auto assembly = dyn_cast<tile::InlineAsmOp>(op);
    if (assembly && hasWritingInstruction(assembly))
      for (Value operand : assembly.getArgs())
        if (isa<tile::PointerType>(getElementTypeOrSelf(operand)))
          add(operand);
  });
  return arguments;
}

/// The pairs of arguments that `mayAlias` takes to be apart.
static std::vector<std::array<unsigned, 2>>
findDisjointPairs(func::FuncOp kernel) {
  if (kernel->hasAttr(tile::kMayAliasAttr))
    return {};
  std::set<unsigned> accessed = findAccessed(kernel, /*onlyWritten=*/false);
  std::set<unsigned> written = findAccessed(kernel, /*onlyWritten=*/true);
  std::vector<std::array<unsigned, 2>> pairs;
  for (unsigned first : accessed)
    for (unsigned second : accessed)
      if (first < second &&
          (written.contains(first) || written.contains(second)))
        pairs.push_back({first, second});
  return pairs;
}

static LogicalResult appendHostExprs(Operation *op, ValueRange values,
                                     std::vector<HostExpr> &exprs) {
  for (Value value : llvm::reverse(values)) {
    std::optional<HostExpr> expr = getHostExpr(value);
    if (!expr)
      return op->emitOpError("has an operand that is not known at launch");
    exprs.push_back(std::move(*expr));
  }
  return success();
}

static LogicalResult passAsParameter(TensorMapOp map, func::FuncOp kernel,
                                     Manifest &manifest) {
  TensorMapRecipe recipe{.elementBytes = map.getElementBytes(),
                         .swizzle = map.getSwizzle(),
                         .isPadded = map.getPadded()};
  llvm::append_range(recipe.box, llvm::reverse(map.getBox()));
  std::vector<HostExpr> address;
  if (failed(appendHostExprs(map, map.getBase(), address)) ||
      failed(appendHostExprs(map, map.getExtents(), recipe.extents)) ||
      failed(appendHostExprs(map, map.getStrides(), recipe.strides)))
    return failure();
  recipe.address = address.front();

  size_t index =
      llvm::find(manifest.tensorMaps, recipe) - manifest.tensorMaps.begin();
  if (index == manifest.tensorMaps.size()) {
    manifest.tensorMaps.push_back(std::move(recipe));
    if (failed(kernel.insertArgument(kernel.getNumArguments(), map.getType(),
                                     {}, map.getLoc())))
      return failure();
  }
  map.replaceAllUsesWith(kernel.getArgument(manifest.arguments.size() + index));
  map.erase();
  return success();
}

/// The hardware's grid is not that of the programs, so the launcher passes it.
static LogicalResult passGridAsParameters(func::FuncOp kernel) {
  unsigned first = kernel.getNumArguments();
  for (unsigned axis = 0; axis < GridSize().size(); ++axis)
    if (failed(kernel.insertArgument(first + axis, Builder(kernel).getI32Type(),
                                     {}, kernel.getLoc())))
      return failure();
  kernel.walk([&](tile::NumProgramsOp extent) {
    extent.replaceAllUsesWith(kernel.getArgument(first + extent.getAxis()));
  });
  return success();
}

/// Gives each relayed sum a place of its own in the scratch memory of a CTA.
static LogicalResult passScratchAsParameter(func::FuncOp kernel,
                                            Manifest &manifest) {
  SmallVector<RelaySumOp> sums;
  kernel.walk([&](RelaySumOp sum) { sums.push_back(sum); });
  if (sums.empty())
    return success();
  if (!manifest.isPersistent || manifest.usesLaunchControl ||
      !llvm::all_of(sums, [](Value sum) { return getLayout(sum.getType()); }))
    return sums.front().emitOpError(
        "needs a layout, and a persistent kernel without launch control");
  if (failed(kernel.insertArgument(kernel.getNumArguments(),
                                   Builder(kernel).getI64Type(), {},
                                   kernel.getLoc())))
    return failure();
  for (RelaySumOp sum : sums) {
    sum.getScratchMutable().assign(kernel.getArguments().back());
    sum.setOffset(manifest.streamKBytes);
    manifest.streamKBytes += sum.getPieces() * sum.getPieceBytes();
  }
  for (RelaySumOp sum : sums)
    sum.setStride(manifest.streamKBytes);
  return success();
}

static FailureOr<Manifest> describe(func::FuncOp kernel) {
  const Target *target = getTarget(kernel);
  RolesOp roles = getRoles(kernel);
  if (!target || !roles)
    return failure();
  Manifest manifest{.entry = kernel.getName().str(),
                    .target = target->name.str(),
                    .threads = roles.getNumThreads(),
                    .cluster = {getCluster(kernel).getSize(), 1, 1},
                    .isPersistent = isPersistent(kernel),
                    .usesLaunchControl = contains<TakeClusterOp>(kernel),
                    .isDependentLaunch =
                        tile::getSwitch(kernel, tile::kDependentLaunchAttr) ==
                        true,
                    .sharedBytes = roles.getSharedBytes().value_or(0),
                    .disjoint = findDisjointPairs(kernel)};
  llvm::append_range(manifest.written,
                     findAccessed(kernel, /*onlyWritten=*/true));
  for (auto [number, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    std::optional<ArgumentType> argument = getArgumentType(type);
    if (!argument)
      return kernel.emitError()
             << "a kernel cannot take an argument of type " << type;
    manifest.arguments.push_back(*argument);
    auto divisibility =
        kernel.getArgAttrOfType<IntegerAttr>(number, tile::kDivisibilityAttr);
    manifest.divisibility.push_back(divisibility ? divisibility.getInt() : 1);
  }

  kernel.walk([&](AdvisePersistenceOp advice) {
    manifest.advisesPersistence = true;
    advice.erase();
  });
  std::vector<HostExpr> advice;
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (auto map = dyn_cast<TensorMapOp>(op))
      return passAsParameter(map, kernel, manifest);
    if (!isa<tile::RequireNonNegativeOp, AdviseSplitsOp>(op))
      return WalkResult::advance();
    if (failed(appendHostExprs(op, op->getOperands(),
                               isa<AdviseSplitsOp>(op) ? advice
                                                       : manifest.nonNegative)))
      return WalkResult::interrupt();
    op->erase();
    return WalkResult::advance();
  });
  if (result.wasInterrupted() ||
      (manifest.isPersistent && failed(passGridAsParameters(kernel))) ||
      failed(passScratchAsParameter(kernel, manifest)))
    return failure();
  if (!advice.empty()) {
    manifest.advisedSplits = advice.front();
    manifest.advisedResidents = adviseResidents(roles, *target);
  }
  eraseDeadOps(kernel);
  return manifest;
}

namespace {
struct WriteManifestPass
    : tilegpu::impl::WriteManifestPassBase<WriteManifestPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp kernel = getKernel(module);
    if (!kernel)
      return signalPassFailure();
    FailureOr<Manifest> manifest = describe(kernel);
    if (failed(manifest))
      return signalPassFailure();
    module->setAttr(manifestAttrName,
                    StringAttr::get(&getContext(), manifest->toJSON()));
  }
};
} // namespace
