//===- Translation.cpp - What a lowered module becomes --------------------===//

#include "Translation.h"

#include "Backend.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/BinaryFormat/Dwarf.h"

using namespace mlir;
using namespace quartile;

static FileLineColRange findSource(Location location) {
  FileLineColRange source;
  location->walk([&](Location part) {
    source = dyn_cast<FileLineColRange>(part);
    return source ? WalkResult::interrupt() : WalkResult::advance();
  });
  return source;
}

/// Gives each op the debug scope that makes LLVM write a `.loc` for it. An op
/// of an inlined helper keeps the helper's own file and line.
static void attachLineScopes(LLVM::LLVMFuncOp function) {
  FileLineColRange start = findSource(function.getLoc());
  if (!start)
    return;
  MLIRContext *context = function.getContext();
  auto getFile = [&](FileLineColRange source) {
    return LLVM::DIFileAttr::get(context, source.getFilename().getValue(), "");
  };
  auto makeId = [&] { return DistinctAttr::create(UnitAttr::get(context)); };
  auto unit = LLVM::DICompileUnitAttr::get(
      makeId(), llvm::dwarf::DW_LANG_C, getFile(start),
      StringAttr::get(context, "Quartile"), /*isOptimized=*/true,
      LLVM::DIEmissionKind::DebugDirectivesOnly);
  auto subprogram = LLVM::DISubprogramAttr::get(
      context, makeId(), unit, getFile(start), function.getNameAttr(),
      function.getNameAttr(), getFile(start), start.getStartLine(),
      start.getStartLine(),
      LLVM::DISubprogramFlags::Definition | LLVM::DISubprogramFlags::Optimized,
      LLVM::DISubroutineTypeAttr::get(context, {}), {}, {});

  auto inScope = [&](FileLineColRange source, Attribute scope) -> Location {
    Location point = FileLineColLoc::get(
        source.getFilename(), source.getStartLine(), source.getStartColumn());
    return FusedLoc::get(context, {point}, scope);
  };
  DenseMap<Location, LocationAttr> scoped;
  function.getBody().walk([&](Operation *op) {
    LocationAttr &location = scoped[op->getLoc()];
    if (!location) {
      FileLineColRange source = findSource(op->getLoc());
      source = source ? source : start;
      location = inScope(source, LLVM::DILexicalBlockFileAttr::get(
                                     subprogram, getFile(source), 0));
    }
    op->setLoc(location);
  });
  function->setLoc(inScope(start, subprogram));
}

LogicalResult quartile::translateToPTX(ModuleOp module, raw_ostream &os) {
  const Target *target = tilegpu::getTarget(module);
  if (!target)
    return failure();
  Location kernel = module.getLoc();
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal())
      continue;
    kernel = function.getLoc();
    attachLineScopes(function);
  }

  return generatePTX(
      *target,
      [&](llvm::LLVMContext &context) {
        return translateModuleToLLVMIR(module, context, "quartile");
      },
      [&](const Twine &message) { emitError(kernel, message); }, os);
}

LogicalResult quartile::translateToManifest(ModuleOp module, raw_ostream &os) {
  auto manifest = module->getAttrOfType<StringAttr>(tilegpu::manifestAttrName);
  if (!manifest)
    return emitError(module.getLoc())
           << "the module has no '" << tilegpu::manifestAttrName
           << "' attribute";
  os << manifest.getValue();
  return success();
}
