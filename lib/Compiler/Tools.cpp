//===- Tools.cpp - The command-line tools ---------------------------------===//

#include "Context.h"
#include "InputChecks.h"
#include "Pipeline.h"
#include "SourceText.h"
#include "Translation.h"

#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace quartile;

static constexpr llvm::StringLiteral optOverview =
    R"(Runs Quartile's passes on IR.

example:
  quartile-opt gemm.tile.mlir --tile-to-tilegpu=target=sm_100a
)";

static constexpr llvm::StringLiteral translateOverview =
    R"(Writes the PTX or the launch manifest of lowered IR.

example:
  quartile-opt gemm.tile.mlir --tile-to-nvvm=target=sm_100a | quartile-translate --to-ptx
)";

static LogicalResult fail(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return failure();
}

/// The line table of the PTX comes from locations, so whole pipelines print
/// them unless told otherwise.
static void printLocationsAfterPipelines(SmallVectorImpl<char *> &arguments) {
  auto hasOption = [&](StringRef prefix) {
    return llvm::any_of(arguments, [&](StringRef argument) {
      return argument.starts_with("-") &&
             argument.ltrim('-').starts_with(prefix);
    });
  };
  static std::string option = "--mlir-print-debuginfo";
  if ((hasOption("tile-to-") || hasOption("plan-to-") ||
       hasOption("tilegpu-to-")) &&
      !hasOption("mlir-print-debuginfo"))
    arguments.insert(arguments.begin() + 1, option.data());
}

static LogicalResult runPasses(StringRef inputName, StringRef outputName,
                               DialectRegistry &registry,
                               const MlirOptMainConfig &config) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputName, &error);
  if (!input)
    return fail(error);
  auto text = prepareSourceText(*input);
  if (!text)
    return fail(toString(text.takeError()));
  std::unique_ptr<llvm::ToolOutputFile> output =
      openOutputFile(outputName, &error);
  if (!output)
    return fail(error);
  if (failed(MlirOptMain(output->os(), std::move(*text), registry, config)))
    return failure();
  output->keep();
  return success();
}

int quartile::runOptTool(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPassesAndPipelines();
  registerLoopInvariantCodeMotionPass();
  registerStripDebugInfo();
  registerSymbolDCE();

  SmallVector<char *> arguments(argv, argv + argc);
  printLocationsAfterPipelines(arguments);
  auto [input, output] =
      registerAndParseCLIOptions(static_cast<int>(arguments.size()),
                                 arguments.data(), optOverview, registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  config.setPassPipelineSetupFn([given = config](PassManager &pipeline) {
    addInputChecks(pipeline);
    pipeline.addPass(tile::createUpgradePass());
    return given.setupPassPipeline(pipeline);
  });
  llvm::InitLLVM stackTraces(argc, argv);
  return asMainReturnCode(runPasses(input, output, registry, config));
}

static TranslateFunction parseThen(LogicalResult (*translate)(ModuleOp,
                                                              raw_ostream &)) {
  return [translate](const std::shared_ptr<llvm::SourceMgr> &sources,
                     raw_ostream &os, MLIRContext *context) {
    DialectRegistry registry;
    registerDialects(registry);
    context->appendDialectRegistry(registry);
    OwningOpRef<ModuleOp> module = parseModule(
        *sources->getMemoryBuffer(sources->getMainFileID()), context);
    return module ? translate(*module, os) : failure();
  };
}

int quartile::runTranslateTool(int argc, char **argv) {
  TranslateRegistration toPTX("to-ptx", "Write the PTX of a lowered module",
                              parseThen(translateToPTX));
  TranslateRegistration toManifest("to-manifest",
                                   "Write a module's launch manifest",
                                   parseThen(translateToManifest));
  return asMainReturnCode(mlirTranslateMain(argc, argv, translateOverview));
}

int quartile::runLanguageServer(int argc, char **argv) {
  llvm::cl::extrahelp example(
      "\nAn editor starts this server. For example, in VS Code's settings:\n"
      "  \"mlir.server_path\": \"quartile-lsp-server\"\n");
  DialectRegistry registry;
  registerDialects(registry);
  return asMainReturnCode(MlirLspServerMain(argc, argv, registry));
}
