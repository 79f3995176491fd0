//===- Compiler.cpp - From tile IR to PTX ---------------------------------===//

#include "quartile/Compiler/Compiler.h"

#include "Context.h"
#include "InputChecks.h"
#include "Pipeline.h"
#include "StepDown.h"
#include "Translation.h"

#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Target.h"

using namespace mlir;
using namespace quartile;

static LogicalResult runStages(ModuleOp module, StringRef target,
                               bool keepStages, Compilation &result) {
  auto runStage = [&](const char *name, PassManager &pipeline) {
    addInputChecks(pipeline);
    if (failed(pipeline.run(module)))
      return failure();
    if (keepStages)
      result.stages[name] = printWithLocations(module);
    return success();
  };
  PassManager scheduling(module.getContext()), lowering(module.getContext());
  buildTileToTileGPUPipeline(scheduling, target);
  buildTileGPUToNVVMPipeline(lowering);
  llvm::raw_string_ostream ptx(result.ptx), manifest(result.manifest);
  auto explain = [&] {
    llvm::raw_string_ostream text(result.stages["explanation"]);
    return tilegpu::explain(module, text);
  };
  return success(succeeded(runStage("tilegpu", scheduling)) &&
                 (!keepStages || succeeded(explain())) &&
                 succeeded(runStage("nvvm", lowering)) &&
                 succeeded(translateToManifest(module, manifest)) &&
                 succeeded(translateToPTX(module, ptx)));
}

static bool isOutOfResources(const Compilation &result) {
  auto error = llvm::find_if(result.diagnostics, [](const auto &each) {
    return each.severity == quartile::Diagnostic::Severity::Error;
  });
  return error != result.diagnostics.end() &&
         error->message.starts_with("out of resources");
}

/// Nothing if the kernel cannot take `step`.
static std::optional<Compilation> tryCompiling(std::string_view ir,
                                               std::string_view target,
                                               bool keepStages,
                                               std::optional<unsigned> step) {
  Compilation result;
  std::unique_ptr<MLIRContext> context = createContext();
  ScopedDiagnosticHandler handler(
      context.get(), [&](mlir::Diagnostic &diagnostic) {
        result.diagnostics.push_back(exportDiagnostic(diagnostic));
      });
  OwningOpRef<ModuleOp> module = parseModule({ir, "<tile IR>"}, context.get());
  if (module && step && failed(stepDown(*module, *step)))
    return std::nullopt;
  result.succeeded =
      module && succeeded(runStages(*module, target, keepStages, result));
  return result;
}

Compilation quartile::compile(std::string_view ir, std::string_view target,
                              bool keepStages) {
  Compilation usual = tryCompiling(ir, target, keepStages, std::nullopt)
                          .value_or(Compilation());
  if (!isOutOfResources(usual))
    return usual;
  for (unsigned step = 0;
       auto slower = tryCompiling(ir, target, keepStages, step); ++step)
    if (slower->succeeded)
      return *slower;
  // It is the usual schedule whose needs say which tiles to shrink.
  return usual;
}

std::vector<std::string> quartile::getTargetNames() {
  std::vector<std::string> names;
  for (const Target &target : Target::getAll())
    names.push_back(target.name.str());
  return names;
}
