//===- Passes.td - All passes of tilegpu -------------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_TD
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_TD

include "quartile/Dialect/TileGPU/Transforms/GridPasses.td"
include "quartile/Dialect/TileGPU/Transforms/LayoutPasses.td"
include "quartile/Dialect/TileGPU/Transforms/SchedulePasses.td"

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_TD
