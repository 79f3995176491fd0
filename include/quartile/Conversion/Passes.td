//===- Passes.td - Passes between dialects -----------------*- tablegen -*-===//

#ifndef QUARTILE_CONVERSION_PASSES_TD
#define QUARTILE_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertTileGPUToNVVMPass
    : Pass<"convert-tilegpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower a scheduled program to the code of one thread";
  let description = [{
    A tile becomes the registers that its layout gives a thread, and control
    flow becomes branches. Only the `llvm` and `nvvm` dialects are left.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

#endif // QUARTILE_CONVERSION_PASSES_TD
