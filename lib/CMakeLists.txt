set(mlir_headers
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <llvm/ADT/TypeSwitch.h>)
quartile_precompiled_header(MLIRHeaders ${mlir_headers})
quartile_precompiled_header(NVVMHeaders ${mlir_headers}
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/LLVMIR/NVVMDialect.h>
  <mlir/Transforms/DialectConversion.h>)

add_subdirectory(Layout)
add_subdirectory(Target)
add_subdirectory(Cost)
add_subdirectory(Runtime)
add_subdirectory(Simulator)
add_subdirectory(Analysis)
add_subdirectory(Dialect/Tile)
add_subdirectory(Dialect/TileGPU)
add_subdirectory(Conversion)
add_subdirectory(Compiler)
