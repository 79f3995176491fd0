//===- Tools.cpp - The command-line tools ---------------------------------===//

#include "Context.h"
#include "Pipeline.h"
#include "Translation.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"
#include "mlir/Tools/mlir-translate/Translation.h"

using namespace mlir;

int quartile::runOptTool(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPassesAndPipelines();

  // The line table of the PTX comes from locations, so whole pipelines print
  // them unless told otherwise.
  SmallVector<char *> arguments(argv, argv + argc);
  auto hasOption = [&](StringRef prefix) {
    return llvm::any_of(arguments, [&](StringRef argument) {
      return argument.starts_with("-") &&
             argument.ltrim('-').starts_with(prefix);
    });
  };
  std::string printLocations = "--mlir-print-debuginfo";
  if ((hasOption("tile-to-") || hasOption("tilegpu-to-")) &&
      !hasOption("mlir-print-debuginfo"))
    arguments.insert(arguments.begin() + 1, printLocations.data());

  return asMainReturnCode(MlirOptMain(static_cast<int>(arguments.size()),
                                      arguments.data(),
                                      "Quartile pass driver\n", registry));
}

int quartile::runTranslateTool(int argc, char **argv) {
  TranslateFromMLIRRegistration toPTX("to-ptx",
                                      "Write the PTX of a lowered module",
                                      translateToPTX, registerDialects);
  TranslateFromMLIRRegistration toManifest(
      "to-manifest", "Write a module's launch manifest", translateToManifest,
      registerDialects);
  return asMainReturnCode(
      mlirTranslateMain(argc, argv, "Quartile translation driver"));
}
