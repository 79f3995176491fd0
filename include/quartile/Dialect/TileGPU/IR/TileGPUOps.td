//===- TileGPUOps.td - All ops of the dialect --------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD

include "quartile/Dialect/TileGPU/IR/BufferOps.td"
include "quartile/Dialect/TileGPU/IR/CacheOps.td"
include "quartile/Dialect/TileGPU/IR/ClusterOps.td"
include "quartile/Dialect/TileGPU/IR/GridOps.td"
include "quartile/Dialect/TileGPU/IR/MmaOps.td"
include "quartile/Dialect/TileGPU/IR/PlanOps.td"
include "quartile/Dialect/TileGPU/IR/RingOps.td"
include "quartile/Dialect/TileGPU/IR/RoleOps.td"
include "quartile/Dialect/TileGPU/IR/TmaOps.td"

#endif // QUARTILE_DIALECT_TILEGPU_IR_TILEGPUOPS_TD
