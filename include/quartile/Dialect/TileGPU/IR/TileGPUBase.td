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

    | Attribute | On | Meaning |
    | --- | --- | --- |
    | `tilegpu.target`, `tilegpu.manifest` | module | The GPU's name; the launch manifest, as JSON |
    | `tilegpu.fallback` | module | What its kernel gives up for room |
    | `tilegpu.cluster` | kernel | The CTAs that run one program |
    | `tilegpu.roles` | kernel | The roles that it is yet to be split into. The first is its main role |
    | `tilegpu.role` | op | The name of the one role that runs it |
    | `tilegpu.stage` | op | The name of the `tilegpu.stage` at which it runs |
    | `tilegpu.trips` | loop | What the trips of a loop that the compiler made stand for |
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
    Bit 4 of an offset may be zero too, which leaves the gaps of *padded* FP4.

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

    With `pair`, each two neighbouring parts are one tensor core, which the first
    of them drives. `swapped` says that they divide the columns of the dots, which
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
    /// How many of the splits have a share of the epilogue.
    unsigned getShares() const { return ::llvm::bit_floor(getSplits()); }
  }];
}

def TileGPU_RoleAttr : AttrDef<TileGPU_Dialect, "Role"> {
  let mnemonic = "role";
  let summary = "An entry of a kernel's `tilegpu.roles`";
  let description = [{
    ```mlir
    #tilegpu.role<"load" warps 1>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "unsigned":$warps);
  let assemblyFormat = "`<` $name `warps` $warps `>`";
  let genVerifyDecl = 1;
}

def TileGPU_Trips : I32Enum<"Trips", "what the trips of a loop stand for", [
    I32EnumCase<"Programs", 0, "programs">,
    I32EnumCase<"Pieces", 1, "pieces">]> {
  let cppNamespace = "::quartile::tilegpu";
}

def TileGPU_TripsAttr : EnumAttr<TileGPU_Dialect, TileGPU_Trips, "trips"> {
  let description = [{
    A loop's `tilegpu.trips`: the programs of a persistent kernel, or the pieces
    of an epilogue. Such trips need not see each other's accesses to global
    memory, and their counter cannot overflow.
  }];
  let assemblyFormat = "`<` $value `>`";
}

def TileGPU_Fallback : I32BitEnum<"Fallback", "what a kernel gives up for room", [
    I32BitEnumCaseNone<"None", "none">,
    I32BitEnumCaseBit<"TransientRings", 0, "transient_rings">,
    I32BitEnumCaseBit<"LateStaging", 1, "late_staging">,
    I32BitEnumCaseBit<"Spills", 2, "spills">,
    I32BitEnumCaseBit<"MmaSync", 3, "mma_sync">,
    I32BitEnumCaseBit<"SingleSlots", 4, "single_slots">,
    I32BitEnumCaseBit<"Light", 5, "light">]> {
  let cppNamespace = "::quartile::tilegpu";
  let separator = ", ";
}

def TileGPU_FallbackAttr
    : EnumAttr<TileGPU_Dialect, TileGPU_Fallback, "fallback"> {
  let description = [{
    A module's `tilegpu.fallback`: what a kernel gives up in order to fit, or to
    leave room for other CTAs.

    | Flag | Meaning |
    | --- | --- |
    | `transient_rings` | In a kernel of one role, rings of one slot are placed by live range |
    | `late_staging` | Factors wait in registers, and each dot stages its own |
    | `spills` | More of the accumulators may lie in local memory |
    | `mma_sync` | Dots run on `mma.sync`, whatever the target's usual instruction. There are no roles, no TMA and no clusters |
    | `single_slots` | No ring is deepened |
    | `light` | Many CTAs are to share an SM. Rings stay shallow, `ptxas` saves registers, and stores take whole vectors |

    ```mlir
    #tilegpu.fallback<transient_rings, spills>
    ```
  }];
  let assemblyFormat = "`<` $value `>`";
}

def TileGPU_ClusterAxis : I32Enum<"ClusterAxis", "a way to divide a program", [
    I32EnumCase<"Part", 0, "part">,
    I32EnumCase<"Split", 1, "split">,
    I32EnumCase<"Half", 2, "half">,
    I32EnumCase<"Pair", 3, "pair">]> {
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
    bool isPadded() const;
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

class TileGPU_Interface<string name> : OpInterface<name # "OpInterface"> {
  let cppNamespace = "::quartile::tilegpu";
}

def TileGPU_Product : TileGPU_Interface<"Product"> {
  let description = [{
    An op that multiplies on a tensor core of any family.
  }];
}

def TileGPU_RegisterProduct : TileGPU_Interface<"RegisterProduct"> {
  let description = [{
    A product that adds to sums in registers, and has them as its one result.
  }];
  let methods = [
    InterfaceMethod<"Whether its result is unfinished, and its operands busy, until a wait covers it.",
                    "bool", "needsWait", (ins), "", "return true;">,
    InterfaceMethod<"The left factor: a buffer or a tile.", "::mlir::Value", "getLhs">,
    InterfaceMethod<"The sums that it adds to.", "::mlir::OpOperand &", "getAccMutable">,
    InterfaceMethod<"How many of their columns matter, unless all do.",
                    "std::optional<uint32_t>", "getColumns">
  ];
}

def TileGPU_ProductWait : TileGPU_Interface<"ProductWait"> {
  let description = [{
    Waits for products into registers. Its one result is its operand.
  }];
  let methods = [
    InterfaceMethod<"The sums that pass through.", "::mlir::Value", "getAcc">,
    InterfaceMethod<"How many of the latest products may run on.", "uint32_t", "getPending">,
    InterfaceMethod<"Sets that number.", "void", "setPending", (ins "uint32_t":$count)>
  ];
}

def TileGPU_Issued : TileGPU_Interface<"Issued"> {
  let description = [{
    An op that one thread hands to the tensor core, which runs that thread's ops
    in order.
  }];
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_TILEGPUBASE_TD
