//===- SchedulePasses.td - Roles, rings and memory ---------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD

include "mlir/Pass/PassBase.td"

def SetTargetPass : Pass<"tilegpu-set-target", "::mlir::ModuleOp"> {
  let summary = "Name the GPU that later passes compile for";
  let options = [
    Option<"target", "target", "std::string", "", "The GPU, such as sm_100a">
  ];
  let dependentDialects = ["::quartile::tilegpu::TileGPUDialect"];
}

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD
