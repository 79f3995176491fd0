//===- TileGPUBase.td - Dialect, layouts and types ---------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_TILEGPUBASE_TD
#define QUARTILE_DIALECT_TILEGPU_IR_TILEGPUBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def TileGPU_Dialect : Dialect {
  let name = "tilegpu";
  let cppNamespace = "::quartile::tilegpu";
  let summary = "Tile programs, scheduled for a GPU";
  let description = [{
    Adds to `tile` every decision about how a program runs: where each element
    lives, which warps run which ops, and how data passes between them. The
    ops of `tile`, `arith`, `math` and `scf` stay, with layouts on their types.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerAttributes();
    void registerTypes();
  }];
}

class TileGPU_Op<string mnemonic, list<Trait> traits = []>
    : Op<TileGPU_Dialect, mnemonic, traits>;

def TileGPU_LayoutAttr : AttrDef<TileGPU_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which element each hardware position holds";
  let description = [{
    Lists, for each bit of each index of a position, the coordinates that the
    bit contributes; contributions combine by XOR. The indices are `register`,
    `lane` and `warp` for a tile in registers, `offset` in shared memory, and
    `lane` and `column` in tensor memory. Offsets and columns count elements.

    In registers each basis is one power of two along one axis, and is used
    once. A lane's or warp's may instead be zero, which makes copies.

    ```mlir
    #tilegpu.layout<128, register = [[1]],
                    lane = [[2], [4], [8], [16], [32]], warp = [[64]]>
    ```
  }];
  let parameters = (ins AttrParameter<"::quartile::LinearLayout", "the map",
                                      "const ::quartile::LinearLayout &">:$map);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def TileGPU_ClusterAttr : AttrDef<TileGPU_Dialect, "Cluster"> {
  let mnemonic = "cluster";
  let summary = "The CTAs that run one program";
  let description = [{
    A kernel's `tilegpu.cluster`. The program's tile is divided into `parts`,
    and its K loop into `splits`; the part varies faster in a CTA's rank.

    With `pair`, the two CTAs of a split are one tensor core, which the first of
    them drives. `swapped` says that they divide the columns of the dots, which
    are therefore yet to be transposed.

    ```mlir
    #tilegpu.cluster<parts = 2, splits = 4, pair = true>
    ```
  }];
  let parameters = (ins DefaultValuedParameter<"unsigned", "1">:$parts,
                        DefaultValuedParameter<"unsigned", "1">:$splits,
                        DefaultValuedParameter<"bool", "false">:$pair,
                        DefaultValuedParameter<"bool", "false">:$swapped);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr unsigned maxSize = 8;
    unsigned getSize() const { return getParts() * getSplits(); }
  }];
}

def TileGPU_ClusterAxis : I32Enum<"ClusterAxis", "a way to divide a program", [
    I32EnumCase<"Part", 0, "part">,
    I32EnumCase<"Split", 1, "split">]> {
  let cppNamespace = "::quartile::tilegpu";
}

def TileGPU_Agent : I32Enum<"Agent", "what fills or reads a slot", [
    I32EnumCase<"Threads", 0, "threads">,
    I32EnumCase<"Tma", 1, "tma">,
    I32EnumCase<"Mma", 2, "mma">,
    I32EnumCase<"Copy", 3, "copy">]> {
  let cppNamespace = "::quartile::tilegpu";
}

def TileGPU_AgentProp : EnumProp<TileGPU_Agent>;

class TileGPU_Type<string name, string typeMnemonic>
    : TypeDef<TileGPU_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def TileGPU_BufferType : TileGPU_Type<"Buffer", "buffer"> {
  let summary = "a tile in shared or tensor memory";
  let description = [{
    The layout says which memory it is. A slice keeps the layout of the whole
    buffer, so the layout's shape may be larger than the type's.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType, "LayoutAttr":$layout);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$elementType,
                                        "const LinearLayout &":$map), [{
      ::mlir::MLIRContext *context = elementType.getContext();
      return $_get(context, map.getShape(), elementType,
                   LayoutAttr::get(context, map));
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    const LinearLayout &getMap() const { return getLayout().getMap(); }
    bool isShared() const {
      return getMap().getStorage() == LinearLayout::Storage::SharedMemory;
    }
    unsigned getElementBits() const {
      return getElementType().getIntOrFloatBitWidth();
    }
    /// The bytes of shared memory, or the columns of tensor memory, that the
    /// whole layout covers.
    uint32_t getFootprint() const;
    /// The same with padding: how far apart the slots of a ring lie.
    uint32_t getPitch() const {
      return std::max(getFootprint(), isShared() ? 128u : 4u);
    }
  }];
}

def TileGPU_RingType : TileGPU_Type<"Ring", "ring"> {
  let summary = "a queue of slots, each of which holds the listed buffers";
  let parameters = (ins ArrayRefParameter<"BufferType">:$buffers);
  let assemblyFormat = "`<` qualified($buffers) `>`";
}

def TileGPU_SlotType : TileGPU_Type<"Slot", "slot"> {
  let summary = "the duty to hand on a slot of a ring";
}

def TileGPU_TensorMapType : TileGPU_Type<"TensorMap", "tensor_map"> {
  let summary = "a description of global memory for TMA";
}

def TileGPU_SharedBuffer : ConfinedType<TileGPU_BufferType,
    [CPred<"::llvm::cast<::quartile::tilegpu::BufferType>($_self).isShared()">],
    "a buffer in shared memory", "::quartile::tilegpu::BufferType">;

def TileGPU_TensorBuffer : ConfinedType<TileGPU_BufferType,
    [CPred<"!::llvm::cast<::quartile::tilegpu::BufferType>($_self).isShared()">],
    "a buffer in tensor memory", "::quartile::tilegpu::BufferType">;

def TileGPU_LayoutAnchor : OpInterface<"LayoutAnchorOpInterface"> {
  let cppNamespace = "::quartile::tilegpu";
  let description = [{
    An op whose instructions work on one layout only.
  }];
  let methods = [
    InterfaceMethod<"The layout that a tensor operand must have.",
      "::quartile::LinearLayout", "getOperandLayout",
      (ins "unsigned":$operandNumber), "", [{
        llvm_unreachable("the op has no tensor operand");
      }]>,
    InterfaceMethod<"The layout of the op's one result.",
      "::quartile::LinearLayout", "getResultLayout">
  ];
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_TILEGPUBASE_TD
