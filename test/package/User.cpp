//===- User.cpp - Run a pass of an installed Quartile ---------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace quartile;

int main() {
  MLIRContext context;
  context.loadDialect<func::FuncDialect, tile::TileDialect>();
  auto module = parseSourceString<ModuleOp>(
      "func.func @k() { %unused = tile.program_id 0 return }", &context);

  PassManager passes(&context);
  tile::buildOptimizationPipeline(passes.nest<func::FuncOp>());
  if (!module || failed(passes.run(*module)))
    return 1;
  return module->walk([](tile::ProgramIdOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}
