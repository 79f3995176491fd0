//===- Program.cpp - The kernel and its place in the grid -----------------===//

#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/ExtraOps.h"
#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static DictionaryAttr getParameterAttributes(Builder &builder, Type type) {
  if (!isa<tilegpu::TensorMapType>(type))
    return builder.getDictionaryAttr({});
  Type bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), 128);
  return builder.getDictionaryAttr(
      {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes)},
       {LLVM::LLVMDialect::getAlignAttrName(), builder.getI32IntegerAttr(64)},
       {NVVM::NVVMDialect::getGridConstantAttrName(), builder.getUnitAttr()}});
}

namespace {
struct KernelLowering : OpConversionPattern<func::FuncOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(func::FuncOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    TypeConverter::SignatureConversion signature(op.getNumArguments());
    if (failed(typeConverter->convertSignatureArgs(op.getArgumentTypes(),
                                                   signature)))
      return failure();
    SmallVector<DictionaryAttr> attributes;
    for (Type type : op.getArgumentTypes())
      attributes.push_back(getParameterAttributes(rewriter, type));

    auto kernel = LLVM::LLVMFuncOp::create(
        rewriter, op.getLoc(), op.getName(),
        LLVM::LLVMFunctionType::get(rewriter.getType<LLVM::LLVMVoidType>(),
                                    signature.getConvertedTypes()));
    kernel.setAllArgAttrs(attributes);
    kernel->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    rewriter.getUnitAttr());
    rewriter.inlineRegionBefore(op.getBody(), kernel.getBody(), kernel.end());
    rewriter.applySignatureConversion(&kernel.front(), signature,
                                      typeConverter);
    rewriter.eraseOp(op);
    return success();
  }
};
} // namespace

static Lowered lowerReturn(Emitter &e, func::ReturnOp,
                           Operands<func::ReturnOp>) {
  LLVM::ReturnOp::create(e, ValueRange());
  return {};
}

template <typename X, typename Y, typename Z>
static Value readAlongAxis(Emitter &e, unsigned axis) {
  // The CTAs of a cluster are neighbours along x.
  if (axis == 0) {
    Value ctas = X::create(e, e.getI32Type());
    unsigned size = e.cluster.getSize();
    return size == 1 ? ctas : LLVM::UDivOp::create(e, ctas, e.i32(size));
  }
  if (axis == 1)
    return Y::create(e, e.getI32Type());
  return Z::create(e, e.getI32Type());
}

static constexpr auto readPosition =
    readAlongAxis<NVVM::BlockIdXOp, NVVM::BlockIdYOp, NVVM::BlockIdZOp>;
static constexpr auto readExtent =
    readAlongAxis<NVVM::GridDimXOp, NVVM::GridDimYOp, NVVM::GridDimZOp>;

static Lowered lowerProgramId(Emitter &e, tile::ProgramIdOp op,
                              Operands<tile::ProgramIdOp>) {
  return readPosition(e, op.getAxis());
}

static Lowered lowerNumPrograms(Emitter &e, tile::NumProgramsOp op,
                                Operands<tile::NumProgramsOp>) {
  return readExtent(e, op.getAxis());
}

static Lowered lowerClusterId(Emitter &e, tilegpu::ClusterIdOp,
                              Operands<tilegpu::ClusterIdOp>) {
  return readPosition(e, 0);
}

static Lowered lowerNumClusters(Emitter &e, tilegpu::NumClustersOp,
                                Operands<tilegpu::NumClustersOp>) {
  return readExtent(e, 0);
}

static Lowered lowerBarrier(Emitter &e, tile::BarrierOp,
                            Operands<tile::BarrierOp>) {
  e.barrier();
  return {};
}

/// Any other launch starts when the earlier ones have ended.
static Lowered lowerWaitForGrids(Emitter &e, tile::WaitForGridsOp op,
                                 Operands<tile::WaitForGridsOp>) {
  Operation *kernel = op->getParentOfType<FunctionOpInterface>();
  if (tile::getSwitch(kernel, tile::kDependentLaunchAttr) == true)
    NVVM::GriddepcontrolOp::create(e, NVVM::GridDepActionKind::wait);
  return {};
}

static Lowered lowerLaunchDependents(Emitter &e, tile::LaunchDependentsOp,
                                     Operands<tile::LaunchDependentsOp>) {
  if (e.target.hasDependentLaunch)
    NVVM::GriddepcontrolOp::create(e,
                                   NVVM::GridDepActionKind::launch_dependents);
  return {};
}

void lowering::populateProgramPatterns(Patterns &patterns) {
  patterns.set.add<KernelLowering>(patterns.converter,
                                   patterns.set.getContext());
  patterns.add(lowerReturn, lowerProgramId, lowerNumPrograms, lowerClusterId,
               lowerNumClusters, lowerBarrier, lowerWaitForGrids,
               lowerLaunchDependents);
}
