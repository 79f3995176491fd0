//===- TileDialect.td - The tile dialect -------------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILE_IR_TILEDIALECT_TD
#define QUARTILE_DIALECT_TILE_IR_TILEDIALECT_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::quartile::tile";
  let summary = "Tile programs, independent of any GPU";
  let description = [{
    A kernel is one `func.func` that a grid of programs runs. Each program
    computes on tiles: ranked tensors whose extents are powers of two. Until
    `tile-pad-extents` has run, they may also be 3, 5 or 7 times one, or
    multiples of 8 up to 256.
    Arithmetic is `arith` and `math`, and control flow is `scf`. This dialect
    adds shapes, memory, reductions and matrix products.

    A scaled tile is two tensors, values and scales. The one axis on which their
    shapes differ is the axis that the blocks lie along.

    Later stages put layouts on these same tensors, so an op that changes a
    shape accepts any encoding on its operands and results.

    | Attribute | On | Meaning |
    | --- | --- | --- |
    | `tile.divisibility` | argument | It is a multiple of this; bytes for a pointer |
    | `tile.num_warps`, `tile.num_stages`, `tile.num_ctas`, `tile.split_k`, `tile.residents` | function | Launch options: counts |
    | `tile.persistent`, `tile.dependent_launch`, `tile.eviction_hints`, `tile.swap_operands`, `tile.vector_dots`, `tile.async_stores`, `tile.ordered_sums`, `tile.collector`, `tile.deep_mmas`, `tile.stream_k`, `tile.launch_control` | function | Launch options: booleans |
    | `tile.no_warp_specialize` | function | All warps run the same code |
    | `tile.no_tma` | function | No guard on extents or strides may be assumed |
    | `tile.unguarded` | function | No guard on signs may be assumed either |
    | `tile.may_alias` | function | Distinct arguments may overlap |
    | `tile.zone` | `tile.store` | A positive number. Stores to one argument with different numbers reach different elements |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

// An op whose result shapes follow from its operands, whatever their layouts.
class Tile_InferredOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [InferTypeOpAdaptorWithIsCompatible])> {
  let extraClassDefinition = [{
    bool $cppClass::isCompatibleReturnTypes(::mlir::TypeRange lhs,
                                            ::mlir::TypeRange rhs) {
      return ::llvm::equal(lhs, rhs, isSameIgnoringEncoding);
    }
  }];
}

def Tile_GlobalMemory : Resource<"::quartile::tile::GlobalMemory">;
def Tile_Host : Resource<"::quartile::tile::Host">;

#endif // QUARTILE_DIALECT_TILE_IR_TILEDIALECT_TD
