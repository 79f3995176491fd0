//===- TileTypes.td - Types and type constraints -----------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILE_IR_TILETYPES_TD
#define QUARTILE_DIALECT_TILE_IR_TILETYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "quartile/Dialect/Tile/IR/TileDialect.td"

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer";
  let description = [{
    A 64-bit address in global memory. A pointer to 4-bit elements is only the
    base of a view, since its elements have no addresses of their own.

        !tile.ptr<f16>
  }];
  let parameters = (ins "::mlir::Type":$pointeeType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$pointeeType), [{
      return $_get(pointeeType.getContext(), pointeeType);
    }]>
  ];
  let assemblyFormat = "`<` $pointeeType `>`";
  let genVerifyDecl = 1;
}

def Tile_ViewType : TypeDef<Tile_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "view";
  let description = [{
    An array in global memory whose extents and strides are run-time values.

    A `blocked` view has the layout that tensor cores read scales in. Its last
    two axes are cut into 128x4 atoms, and its last two strides step from atom
    to atom. Element `(r, c)` of an atom is at `r % 32 * 16 + r / 32 * 4 + c`.

    A `packed` view has the layout that threads decode fastest, and cannot be
    stored to. Its atoms have 16 rows of 64 FP4 values or of 4 bytes, in the
    order of `makePackedLayout`. The padding of its last atoms holds zero bits.

        !tile.view<2 x f16>
        !tile.view<3 x f8E4M3FN, blocked>
        !tile.view<2 x f4E2M1FN, packed>
  }];
  let parameters = (ins "unsigned":$rank, "::mlir::Type":$elementType,
                        "ViewLayout":$layout);
  let builders = [
    TypeBuilderWithInferredContext<(ins "unsigned":$rank,
                                        "::mlir::Type":$elementType,
                                        CArg<"ViewLayout", "ViewLayout::Strided">:$layout), [{
      return $_get(elementType.getContext(), rank, elementType, layout);
    }]>
  ];
  let extraClassDeclaration = [{
    bool isBlocked() const { return getLayout() == ViewLayout::Blocked; }
    bool isPacked() const { return getLayout() == ViewLayout::Packed; }
    /// Whether the last two strides step from atom to atom.
    bool hasAtoms() const { return getLayout() != ViewLayout::Strided; }
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

class Tile_TileOf<list<Type> elements, string what>
    : RankedTensorOf<elements, [CPred<"::quartile::tile::isTile($_self)">]> {
  let summary = what # " whose extents are 1, 3, 5 or 7 times a power of two, "
                       "or multiples of 8 up to 256";
}

class Tile_ScalarOrTileOf<list<Type> elements, string what>
    : Type<Or<[AnyTypeOf<elements>.predicate,
               Tile_TileOf<elements, what>.predicate]>,
           what # " or a tile of them">;

class Tile_MatrixOf<list<Type> elements, string what>
    : Type<And<[Tile_TileOf<elements, what>.predicate,
                HasAnyRankOfPred<[2]>]>,
           "a two-dimensional tile of " # what, "::mlir::RankedTensorType">;

def Tile_Number : Type<CPred<"::quartile::tile::isNumber($_self)">, "a number">;
def Tile_Element : AnyTypeOf<[Tile_Number, Tile_PointerType],
                             "a number or a pointer">;
def Tile_Tile : Tile_TileOf<[Tile_Element], "a tile">;
def Tile_Value : Tile_ScalarOrTileOf<[Tile_Element], "a number, a pointer">;
def Tile_Mask : Tile_ScalarOrTileOf<[I1], "a boolean">;
def Tile_Offsets : Tile_ScalarOrTileOf<[I32, I64], "an i32, an i64">;
def Tile_Addresses : Tile_ScalarOrTileOf<[I64], "an i64">;
def Tile_Pointers : Tile_ScalarOrTileOf<[Tile_PointerType], "a pointer">;

#endif // QUARTILE_DIALECT_TILE_IR_TILETYPES_TD
