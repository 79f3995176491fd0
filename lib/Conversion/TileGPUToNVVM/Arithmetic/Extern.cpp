//===- Extern.cpp - Calls to the functions of libraries -------------------===//
//
// The bodies come later, from lib/Compiler/Linking.cpp.
//
//===----------------------------------------------------------------------===//

#include "Extern.h"

#include "Elementwise.h"

#include "quartile/Conversion/ExternalFunctions.h"
#include "quartile/Dialect/Tile/IR/ExtraOps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static ArrayAttr describe(Builder &builder, const ExternalFunction &function) {
  SmallVector<Attribute> attributes = {
      builder.getStrArrayAttr({externSymbolAttr, function.symbol})};
  if (!function.libraries.empty())
    attributes.push_back(builder.getStrArrayAttr(
        {externLibrariesAttr, llvm::join(function.libraries, "\n")}));
  if (function.flushes)
    attributes.push_back(builder.getStringAttr(externFtzAttr));
  if (function.contracts)
    attributes.push_back(builder.getStringAttr(externContractAttr));
  return builder.getArrayAttr(attributes);
}

static LLVM::LLVMFuncOp declare(ModuleOp module,
                                const ExternalFunction &function,
                                LLVM::LLVMFunctionType type) {
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  ArrayAttr attributes = describe(builder, function);
  unsigned count = 0;
  for (auto other : module.getOps<LLVM::LLVMFuncOp>()) {
    if (other.getPassthroughAttr() == attributes &&
        other.getFunctionType() == type)
      return other;
    count += other.isExternal();
  }
  // No kernel has a dot in its name.
  auto declaration = LLVM::LLVMFuncOp::create(
      builder, module.getLoc(), function.symbol + "." + std::to_string(count),
      type);
  declaration.setPassthroughAttr(attributes);
  return declaration;
}

Value lowering::callExternal(Emitter &e, Operation *user,
                             const ExternalFunction &function, Type result,
                             ValueRange arguments) {
  if (function.symbol.starts_with("llvm."))
    return e.intrinsic(function.symbol, result, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(arguments.getTypes()));
  auto callee = declare(user->getParentOfType<ModuleOp>(), function, type);
  return LLVM::CallOp::create(e, callee, arguments).getResult();
}

template <typename Op>
static Value callOnce(Emitter &e, Operation *untyped, ValueRange arguments) {
  auto op = cast<Op>(untyped);
  ExternalFunction function = {
      op.getSymbol().str(),
      llvm::to_vector(op.getLibraries().template getAsValueRange<StringAttr>()),
      op.getFtz(), op.getContract()};
  return callExternal(e, op, function, getScalarType(op.getType()), arguments);
}

/// Equal arguments do not share a call, as they do for a pure function.
static Lowered lowerCall(Emitter &e, tile::ExternCallOp op,
                         Operands<tile::ExternCallOp> operands) {
  const LinearLayout *layout = tilegpu::getLayout(op.getType());
  unsigned size = layout ? layout->getSize(Dim::Register) : 1;
  SmallVector<SmallVector<Value>> rows(size);
  for (auto [type, values] :
       llvm::zip(op.getOperandTypes(), operands.getArgs())) {
    if (layout && *tilegpu::getLayout(type) != *layout)
      return op.emitOpError("needs one layout for its operands and result");
    for (auto [row, element] :
         llvm::zip(rows, Fragment(type, values).getElements(e)))
      row.push_back(element);
  }
  auto results = llvm::map_to_vector(rows, [&](ValueRange row) {
    return callOnce<tile::ExternCallOp>(e, op, row);
  });
  return Fragment::fromElements(op.getType(), results).lower(e, op.getType());
}

void lowering::populateExternPatterns(Patterns &patterns) {
  addElementwise(patterns, tile::ExternElementwiseOp::getOperationName(),
                 Packing::Single, callOnce<tile::ExternElementwiseOp>);
  patterns.add(lowerCall);
}
