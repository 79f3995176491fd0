//===- TileAttrs.td - Enumerated attributes ----------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILE_IR_TILEATTRS_TD
#define QUARTILE_DIALECT_TILE_IR_TILEATTRS_TD

include "mlir/IR/EnumAttr.td"
include "quartile/Dialect/Tile/IR/TileDialect.td"

class Tile_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::quartile::tile";
}

class Tile_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<Tile_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def Tile_CacheModifier : Tile_Enum<"CacheModifier", "PTX cache operator", [
  I32EnumCase<"None", 0, "none">,
  I32EnumCase<"CA", 1, "ca">,
  I32EnumCase<"CG", 2, "cg">,
  I32EnumCase<"CS", 3, "cs">,
  I32EnumCase<"CV", 4, "cv">,
  I32EnumCase<"WB", 5, "wb">,
  I32EnumCase<"WT", 6, "wt">
]>;
def Tile_CacheModifierAttr : Tile_EnumAttr<Tile_CacheModifier, "cache">;

def Tile_EvictionPolicy : Tile_Enum<"EvictionPolicy", "eviction priority", [
  I32EnumCase<"Normal", 0, "normal">,
  I32EnumCase<"First", 1, "first">,
  I32EnumCase<"Last", 2, "last">,
  I32EnumCase<"Stream", 3, "stream">
]>;
def Tile_EvictionPolicyAttr : Tile_EnumAttr<Tile_EvictionPolicy, "evict">;

def Tile_ViewLayout : Tile_Enum<"ViewLayout", "order of a view's elements", [
  I32EnumCase<"Strided", 0, "strided">,
  I32EnumCase<"Blocked", 1, "blocked">,
  I32EnumCase<"Packed", 2, "packed">
]>;

def Tile_AtomicKind : Tile_Enum<"AtomicKind", "atomic update", [
  I32EnumCase<"Add", 0, "add">,
  I32EnumCase<"FAdd", 1, "fadd">,
  I32EnumCase<"And", 2, "and">,
  I32EnumCase<"Or", 3, "or">,
  I32EnumCase<"Xor", 4, "xor">,
  I32EnumCase<"Max", 5, "max">,
  I32EnumCase<"Min", 6, "min">,
  I32EnumCase<"UMax", 7, "umax">,
  I32EnumCase<"UMin", 8, "umin">,
  I32EnumCase<"Exchange", 9, "xchg">,
  I32EnumCase<"Load", 10, "load">,
  I32EnumCase<"Store", 11, "store">
]>;
def Tile_AtomicKindAttr : Tile_EnumAttr<Tile_AtomicKind, "atomic">;

def Tile_MemoryOrder : Tile_Enum<"MemoryOrder", "memory ordering", [
  I32EnumCase<"Relaxed", 0, "relaxed">,
  I32EnumCase<"Acquire", 1, "acquire">,
  I32EnumCase<"Release", 2, "release">,
  I32EnumCase<"AcquireRelease", 3, "acq_rel">
]>;
def Tile_MemoryOrderAttr : Tile_EnumAttr<Tile_MemoryOrder, "order">;

def Tile_MemoryScope : Tile_Enum<"MemoryScope", "threads that an ordering concerns", [
  I32EnumCase<"CTA", 0, "cta">,
  I32EnumCase<"GPU", 1, "gpu">,
  I32EnumCase<"System", 2, "sys">
]>;
def Tile_MemoryScopeAttr : Tile_EnumAttr<Tile_MemoryScope, "scope">;

def Tile_DotPrecision : Tile_Enum<"DotPrecision", "treatment of f32 factors", [
  I32EnumCase<"TF32", 0, "tf32">,
  I32EnumCase<"TF32x3", 1, "tf32x3">,
  I32EnumCase<"IEEE", 2, "ieee">
]>;
def Tile_DotPrecisionAttr : Tile_EnumAttr<Tile_DotPrecision, "precision">;

#endif // QUARTILE_DIALECT_TILE_IR_TILEATTRS_TD
