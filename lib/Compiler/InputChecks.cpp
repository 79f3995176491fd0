//===- InputChecks.cpp - What the passes take for granted -----------------===//
//
// `arith`, `scf` and `func` take far more types than a kernel can hold. Edited
// IR is checked once, in front of the first pass, so that no pass needs to;
// a few passes get a further check of their own.
//
//===----------------------------------------------------------------------===//

#include "InputChecks.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace quartile;

/// Twice what the frontend may emit, since scheduling adds some.
static constexpr int64_t maxOperations = 100'000;
static constexpr int64_t maxValuesPerThread = 500'000;

static bool isKernelType(Type type) {
  if (isa<RankedTensorType>(type)) {
    Type element = getElementTypeOrSelf(type);
    return tile::isTile(type) &&
           (tile::isNumber(element) || isa<tile::PointerType>(element));
  }
  return tile::isNumber(type) ||
         isa<tile::TileDialect, tilegpu::TileGPUDialect>(type.getDialect());
}

static LogicalResult checkTypes(Operation *op) {
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  for (Type type : types)
    if (!isKernelType(type))
      return emitError(op->getLoc())
             << "a kernel cannot hold a value of type " << type;

  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (constant && !isa<IntegerAttr, FloatAttr, DenseIntOrFPElementsAttr>(
                      constant.getValue()))
    return emitError(op->getLoc(), "a constant must be made of numbers");
  return success();
}

static LogicalResult checkContents(Operation *root) {
  int64_t count = 0;
  WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
    if (isa<ModuleOp>(op) ||
        (!isa<func::FuncOp>(op) && !op->getParentOfType<func::FuncOp>()))
      return success();
    if (++count > maxOperations)
      return LogicalResult(emitError(op->getLoc())
                           << "the IR grows beyond " << maxOperations
                           << " operations here");
    return checkTypes(op);
  });
  return failure(walk.wasInterrupted());
}

bool quartile::isReservedName(StringRef name) {
  static constexpr StringLiteral names[] = {
      "A7",      "WARP_SZ",      "function_name",  "inlined_at",
      "vprintf", "__assertfail", "quartile_shared"};
  return llvm::is_contained(names, name) || name.starts_with("quartile_text_");
}

static LogicalResult checkName(func::FuncOp kernel) {
  StringRef name = kernel.getName();
  if (isReservedName(name))
    return emitError(kernel.getLoc())
           << "the name '" << name << "' is reserved; rename the kernel";
  auto isLegal = [](char c) {
    return llvm::isAlnum(c) || c == '_' || c == '$';
  };
  if (llvm::all_of(name, isLegal) && !name.empty() && !llvm::isDigit(name[0]) &&
      (llvm::isAlpha(name[0]) || name.size() > 1))
    return success();
  return emitError(kernel.getLoc())
         << "PTX cannot spell the name '" << name
         << "'; use ASCII letters, digits and '_', and start with a letter";
}

/// The lowering writes an instruction or more for each element of each result.
static LogicalResult checkCodeSize(func::FuncOp kernel) {
  int64_t values = 0;
  kernel.walk([&](tilegpu::RoleOp role) {
    int64_t threads = int64_t{role.getWarps()} * warpSize;
    role.walk([&](Operation *op) {
      for (Type type : op->getResultTypes())
        if (auto tile = dyn_cast<RankedTensorType>(type))
          values += llvm::divideCeilSigned(tile.getNumElements(), threads);
    });
  });
  if (values <= maxValuesPerThread)
    return success();
  return emitError(kernel.getLoc())
         << "out of resources: the kernel's code computes " << values
         << " values in each thread, and " << maxValuesPerThread
         << " is the most; unroll less, or use smaller tiles or more warps";
}

static LogicalResult checkLowerable(ModuleOp module) {
  for (auto kernel : module.getOps<func::FuncOp>())
    if (failed(checkName(kernel)) || failed(checkCodeSize(kernel)))
      return failure();
  return success();
}

/// How much scratch memory a reduction takes depends on its layout.
static LogicalResult checkScratchIsKnown(Operation *kernel) {
  WalkResult walk = kernel->walk([](Operation *op) -> WalkResult {
    if (!isa<tile::ReduceOp, tile::ScanOp, tile::GatherOp>(op))
      return success();
    Type type = op->getOperand(0).getType();
    const LinearLayout *layout = tilegpu::getLayout(type);
    if (layout && layout->getShape() == tile::getShape(type))
      return success();
    return LogicalResult(op->emitOpError(
        "needs a layout of its shape; run --tilegpu-assign-layouts first"));
  });
  return failure(walk.wasInterrupted());
}

static LogicalResult checkReadyFor(StringRef pass, Operation *op) {
  if (pass == "convert-tilegpu-to-nvvm")
    return checkLowerable(cast<ModuleOp>(op));
  if (pass == "tilegpu-size-rings" || pass == "tilegpu-allocate" ||
      pass == "tilegpu-insert-barriers" || pass == "tilegpu-explain")
    return checkScratchIsKnown(op);
  return success();
}

namespace {
class InputChecks : public PassInstrumentation {
public:
  void runBeforePass(Pass *pass, Operation *op) override {
    if (!hasChecked.exchange(true) && failed(checkContents(op)))
      return signalPassFailure(pass);
    if (failed(checkReadyFor(pass->getArgument(), op)))
      signalPassFailure(pass);
  }

private:
  std::atomic<bool> hasChecked = false;
};
} // namespace

void quartile::addInputChecks(PassManager &pipeline) {
  pipeline.addInstrumentation(std::make_unique<InputChecks>());
}
