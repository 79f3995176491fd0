//===- TileGPUToNVVM.cpp - Lower to the code of one thread ----------------===//
//
// Runs in three steps. Patterns rewrite each op inside structured control flow,
// then roles become branches, and last upstream patterns flatten the rest.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic/Extern.h"
#include "Arithmetic/Rescale.h"
#include "Kernel/LoopCounters.h"
#include "Roles/Schedule.h"
#include "Support/Patterns.h"
#include "TensorCore/Families.h"

#include "quartile/Conversion/Passes.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/IR/Iterators.h"

namespace quartile {
#define GEN_PASS_DEF_CONVERTTILEGPUTONVVMPASS
#include "quartile/Conversion/Passes.h.inc"
} // namespace quartile

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// Removes an op after an error. Without rollback, MLIR ends the process if an
/// op that a pattern made, such as a copy of a combiner's, stays behind.
static void abandon(Operation *op, const TypeConverter &converter,
                    ConversionPatternRewriter &rewriter) {
  SmallVector<SmallVector<Value>> results;
  for (Type type : op->getResultTypes()) {
    SmallVector<Type> parts;
    (void)converter.convertType(type, parts);
    results.push_back(llvm::map_to_vector(parts, [&](Type part) -> Value {
      return LLVM::PoisonOp::create(rewriter, op->getLoc(), part);
    }));
  }
  rewriter.replaceOpWithMultiple(op, std::move(results));
}

namespace {
struct UnknownOpPattern : ConversionPattern {
  UnknownOpPattern(const TypeConverter &converter, MLIRContext *context)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), /*benefit=*/0,
                          context) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange>,
                  ConversionPatternRewriter &rewriter) const override {
    op->emitOpError("has no lowering for this target");
    abandon(op, *typeConverter, rewriter);
    return success();
  }
};

struct FunctionPattern : ConversionPattern {
  FunctionPattern(const Patterns &patterns, StringRef opName,
                  Patterns::Function lower)
      : ConversionPattern(patterns.converter, opName, /*benefit=*/1,
                          patterns.set.getContext()),
        target(patterns.target), lower(std::move(lower)) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter e(rewriter, op, target);
    Lowered lowered = lower(e, op, operands);
    if (lowered.isFailure)
      abandon(op, *typeConverter, rewriter);
    else
      rewriter.replaceOpWithMultiple(op, std::move(lowered.results));
    return success();
  }

  const Target &target;
  Patterns::Function lower;
};

struct ThreadTypeConverter : TypeConverter {
  ThreadTypeConverter() {
    addConversion([](Type type, SmallVectorImpl<Type> &results) {
      MLIRContext *context = type.getContext();
      if (isa<tilegpu::BufferType, tilegpu::RingType, tilegpu::SlotType>(type))
        results.push_back(IntegerType::get(context, 32));
      else if (isa<tilegpu::TensorMapType>(type))
        results.push_back(LLVM::LLVMPointerType::get(context));
      else
        results.append(getLoweredTypes(type));
      return success();
    });
  }
};
} // namespace

void Patterns::add(StringRef opName, Function lower) {
  set.add<FunctionPattern>(*this, opName, std::move(lower));
}

static LogicalResult checkType(Operation *op, Type type) {
  if (tile::isNumber(type) || isa<tile::PointerType>(type) ||
      isa<tilegpu::TileGPUDialect>(type.getDialect()))
    return success();
  const LinearLayout *layout = tilegpu::getLayout(type);
  tilegpu::RoleOp role = tilegpu::getRole(op);
  if (!layout)
    return op->emitError() << "cannot lower a value of type " << type;
  if (!role || layout->getStorage() != LinearLayout::Storage::Registers ||
      layout->getShape() != tile::getShape(type) ||
      layout->getSize(Dim::Warp) != role.getWarps())
    return op->emitError() << "the layout of " << type
                           << " does not spread it over the warps of a role";
  return checkType(op, getElementTypeOrSelf(type));
}

/// Reports what earlier passes should have settled, as the IR may be edited.
static LogicalResult checkScheduled(func::FuncOp kernel) {
  auto isTensor = llvm::IsaPred<TensorType>;
  if (kernel.getNumResults() != 0 ||
      llvm::any_of(kernel.getArgumentTypes(), isTensor))
    return kernel.emitError("a kernel takes only scalars and returns nothing");
  for (Type type : kernel.getArgumentTypes())
    if (failed(checkType(kernel, type)))
      return failure();
  WalkResult walk = kernel.walk([](Operation *op) -> WalkResult {
    for (Type type : op->getResultTypes())
      if (failed(checkType(op, type)))
        return failure();
    tilegpu::RoleOp role = tilegpu::getRole(op);
    if (tilegpu::getScratchBytes(op) && !(role && role.getScratch()))
      return op->emitOpError("needs a role that has scratch memory");
    return success();
  });
  return failure(walk.wasInterrupted());
}

static void declareSharedMemory(ModuleOp module) {
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  LLVM::GlobalOp::create(builder, module.getLoc(),
                         LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         sharedMemoryName, Attribute(), /*alignment=*/1024,
                         sharedSpace);
}

static LogicalResult convert(ModuleOp module, const ConversionTarget &legal,
                             RewritePatternSet &&patterns) {
  // Patterns carry on after an error, but only the first is worth reporting.
  bool hasError = false;
  ScopedDiagnosticHandler dropRepeats(
      module.getContext(), [&](Diagnostic &diagnostic) {
        return success(diagnostic.getSeverity() == DiagnosticSeverity::Error &&
                       std::exchange(hasError, true));
      });
  ConversionConfig config;
  config.allowPatternRollback = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  LogicalResult status =
      applyFullConversion(module, legal, std::move(patterns), config);
  return failure(failed(status) || hasError);
}

static LogicalResult lowerOps(ModuleOp module, const Target &target,
                              const Schedule &schedule) {
  ThreadTypeConverter converter;
  RewritePatternSet set(module.getContext());
  Patterns patterns = {set, converter, target};
  populateProgramPatterns(patterns);
  populateClusterPatterns(patterns);
  populateRelayPatterns(patterns);
  populateElementwisePatterns(patterns);
  populateDivisionPatterns(patterns, module);
  populateMaskPatterns(patterns, module);
  populateCastPatterns(patterns);
  populateRandomRoundingPatterns(patterns);
  populateMathPatterns(patterns);
  populateExternPatterns(patterns);
  populateShapePatterns(patterns);
  populateSharedPatterns(patterns);
  populateConvertLayoutPatterns(patterns);
  populateReducePatterns(patterns);
  populateIndexingPatterns(patterns);
  populateInlineAsmPatterns(patterns);
  populateDebugPatterns(patterns, module);
  populateGlobalPatterns(patterns, module);

  populateApplyScalePatterns(patterns);
  populateBlockDotPatterns(patterns);
  populateRescalePatterns(patterns);
  populateCopyAsyncPatterns(patterns);
  populateRingPatterns(patterns, schedule);
  populateLaunchControlPatterns(patterns, schedule);
  populateBufferPatterns(patterns, schedule);
  populatePrefetchPatterns(patterns, schedule);
  populateTensorCorePatterns(patterns, schedule);

  set.add<UnknownOpPattern>(converter, module.getContext());

  ConversionTarget legal(*module.getContext());
  legal.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  legal.addLegalOp<ModuleOp, UnrealizedConversionCastOp, tilegpu::RolesOp,
                   tilegpu::RoleOp>();
  scf::populateSCFStructuralTypeConversionsAndLegality(converter, set, legal);
  return convert(module, legal, std::move(set));
}

/// Patterns compute every element of a tile, though a wide access needs only
/// the first of its addresses. Later steps are quicker without the others.
static void removeDeadOps(ModuleOp module) {
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

static LogicalResult flatten(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet set(context);
  populateSCFToControlFlowConversionPatterns(set);
  cf::populateControlFlowToLLVMConversionPatterns(converter, set);
  arith::populateArithToLLVMConversionPatterns(converter, set);
  populateNVVMToLLVMConversionPatterns(set);

  ConversionTarget legal(*context);
  legal.addLegalOp<ModuleOp>();
  legal.addLegalDialect<LLVM::LLVMDialect>();
  legal.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
    auto inlinePtx = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
    return !inlinePtx || inlinePtx.hasIntrinsic();
  });
  return convert(module, legal, std::move(set));
}

static LogicalResult lowerModule(ModuleOp module) {
  const Target *target = tilegpu::getTarget(module);
  if (!target)
    return failure();
  func::FuncOp kernel = tilegpu::getKernel(module);
  tilegpu::RolesOp roles = kernel ? tilegpu::getRoles(kernel) : nullptr;
  if (!roles || failed(checkScheduled(kernel)))
    return failure();
  declareSharedMemory(module);
  markOverflowingLoops(module);
  std::unique_ptr<Schedule> schedule = Schedule::create(roles, *target);
  if (!schedule || failed(lowerOps(module, *target, *schedule)))
    return failure();
  schedule->lowerRoles();
  removeDeadOps(module);
  countTripsOfMarkedLoops(module);
  return flatten(module);
}

namespace {
struct ConvertTileGPUToNVVMPass
    : quartile::impl::ConvertTileGPUToNVVMPassBase<ConvertTileGPUToNVVMPass> {
  void runOnOperation() override {
    if (failed(lowerModule(getOperation())))
      signalPassFailure();
  }
};
} // namespace
