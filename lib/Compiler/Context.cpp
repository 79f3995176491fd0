//===- Context.cpp - What the entries into the library share --------------===//

#include "Context.h"

#include "SourceText.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

void quartile::registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect,
                  tile::TileDialect, tilegpu::TileGPUDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

std::unique_ptr<MLIRContext> quartile::createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

OwningOpRef<ModuleOp> quartile::parseModule(llvm::MemoryBufferRef source,
                                            MLIRContext *context) {
  auto text = prepareSourceText(source);
  if (!text) {
    emitError(UnknownLoc::get(context), toString(text.takeError()));
    return nullptr;
  }
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*text), SMLoc());
  return parseSourceFile<ModuleOp>(sources, context);
}

std::vector<quartile::SourceLocation>
quartile::getSourceLocations(Location location) {
  if (auto range = dyn_cast<FileLineColRange>(location))
    return {{range.getFilename().str(), range.getStartLine(),
             range.getStartColumn(), range.getEndLine(), range.getEndColumn()}};
  if (auto name = dyn_cast<NameLoc>(location))
    return getSourceLocations(name.getChildLoc());
  if (auto call = dyn_cast<CallSiteLoc>(location)) {
    std::vector<SourceLocation> chain = getSourceLocations(call.getCallee());
    llvm::append_range(chain, getSourceLocations(call.getCaller()));
    return chain;
  }
  if (auto fused = dyn_cast<FusedLoc>(location))
    for (Location part : fused.getLocations())
      if (auto chain = getSourceLocations(part); !chain.empty())
        return chain;
  return {};
}

static quartile::Diagnostic::Severity exportSeverity(DiagnosticSeverity kind) {
  using Severity = quartile::Diagnostic::Severity;
  switch (kind) {
  case DiagnosticSeverity::Error:
    return Severity::Error;
  case DiagnosticSeverity::Warning:
    return Severity::Warning;
  case DiagnosticSeverity::Remark:
    return Severity::Remark;
  case DiagnosticSeverity::Note:
    return Severity::Note;
  }
  llvm_unreachable("unknown severity");
}

quartile::Diagnostic
quartile::exportDiagnostic(const mlir::Diagnostic &diagnostic) {
  Diagnostic result = {exportSeverity(diagnostic.getSeverity()),
                       diagnostic.str(),
                       getSourceLocations(diagnostic.getLocation())};
  for (const mlir::Diagnostic &note : diagnostic.getNotes())
    result.notes.push_back(exportDiagnostic(note));
  return result;
}

std::string quartile::printWithLocations(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, OpPrintingFlags().enableDebugInfo());
  return text;
}
