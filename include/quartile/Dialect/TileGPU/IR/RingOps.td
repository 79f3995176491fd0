//===- RingOps.td - Channels between agents ----------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_RINGOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_RINGOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_RingOp : TileGPU_Op<"ring"> {
  let summary = "Declare a queue of buffers";
  let description = [{
    One producer takes slots in turn with `ring.acquire`, fills them and hands
    them on with `ring.commit`. Every consumer sees every slot, in that order,
    with `ring.wait`, and gives it back with `ring.release`. A producer or
    consumer is an agent within a role: all of its threads, their asynchronous
    copies, or the TMA unit or tensor core as driven by one of them.

    `offsets` places the first slot of each buffer, with the other slots behind
    it. `barriers` places the ring's mbarriers.

    | Attribute | Meaning |
    | --- | --- |
    | `across_cluster` | A slot is full, or empty, only once it is so in every CTA |
    | `reuses_memory` | The other rings are finished before this is filled, so it lies over them |
    | `grouped` | One role fills it by copies and reads it, with no mbarriers. A commit ends a group of copies. A wait lets its `pending` latest groups run on, and joins the warps |
    | `in_place` | The one slot keeps its contents. Its one consumer, a role's threads, may change them before the release, and the producer goes on from there |
    | `transient` | The one slot has its memory only from an acquire to the release, and other such rings have it in between. One role fills and reads them all |
    | `overlays` | The buffers at these positions start at the slot's beginning again. They divide the buffers into groups, and each fill uses one group |
    | `overlap` | The two slots share that many columns: the last of the first slot. A consumer releases a slot once it has read those, and reads the rest before its next wait |

    ```mlir
    %ring = tilegpu.ring ["a", "b"] depth 4 : !tilegpu.ring<!a, !b>
    ```
  }];
  let arguments = (ins StrArrayAttr:$labels,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$depth,
                       OptionalAttr<DenseI32ArrayAttr>:$offsets,
                       OptionalAttr<I32Attr>:$barriers,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$overlap,
                       UnitAttr:$across_cluster, UnitAttr:$reuses_memory,
                       UnitAttr:$in_place,
                       DefaultValuedOptionalAttr<DenseI32ArrayAttr, "{}">:$overlays,
                       UnitAttr:$grouped, UnitAttr:$transient);
  let results = (outs Res<TileGPU_RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    $labels (`across_cluster` $across_cluster^)? (`reuses_memory` $reuses_memory^)?
    (`in_place` $in_place^)? (`grouped` $grouped^)? (`transient` $transient^)?
    (`overlays` $overlays^)?
    (`depth` $depth^)? (`overlap` $overlap^)? (`at` $offsets^)? (`barriers` $barriers^)?
    attr-dict `:` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// Whether the ring holds tiles on their way to global memory.
    bool isReadByTma();
    /// How far apart the slots of the buffer at `index` lie.
    uint32_t getPitch(size_t index);
    /// With overlays: where in its slot the buffer at `index` starts.
    uint32_t getOffsetInSlot(size_t index);
  }];
  let hasVerifier = 1;
}

class TileGPU_RingOpenOp<string mnemonic, dag attributes = (ins)>
    : TileGPU_Op<mnemonic> {
  let arguments = !con((ins TileGPU_RingType:$ring, TileGPU_AgentProp:$agent),
                       attributes);
  let results = (outs TileGPU_SlotType:$slot,
                      Variadic<TileGPU_BufferType>:$buffers);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$ring, "Agent":$agent), [{
      auto buffers = ::llvm::cast<RingType>(ring.getType()).getBuffers();
      $_state.addOperands(ring);
      $_state.addTypes($_builder.getType<SlotType>());
      $_state.addTypes(::llvm::to_vector_of<::mlir::Type>(buffers));
      $_state.getOrAddProperties<Properties>().agent = agent;
    }]>
  ];
  let assemblyFormat = [{
    $ring `by` $agent attr-dict `:` custom<RingBuffers>(type($ring), type($buffers))
  }];
  let hasVerifier = 1;
}

class TileGPU_RingCloseOp<string mnemonic> : TileGPU_Op<mnemonic> {
  let arguments = (ins TileGPU_RingType:$ring, TileGPU_SlotType:$slot,
                       TileGPU_AgentProp:$agent);
  let assemblyFormat = [{
    $ring `[` $slot `]` `by` $agent attr-dict `:` qualified(type($ring))
  }];
}

def TileGPU_RingAcquireOp : TileGPU_RingOpenOp<"ring.acquire"> {
  let summary = "Wait until the next slot is free to fill";
  let description = [{
    ```mlir
    %slot, %a, %b = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!a, !b>
    ```
  }];
}

def TileGPU_RingCommitOp : TileGPU_RingCloseOp<"ring.commit"> {
  let summary = "Hand a slot to the consumers once the agent has filled it";
  let description = [{
    The op does not wait for the agent.

    ```mlir
    tilegpu.ring.commit %ring[%slot] by tma : !tilegpu.ring<!a, !b>
    ```
  }];
}

def TileGPU_RingWaitOp : TileGPU_RingOpenOp<"ring.wait", (ins
    DefaultValuedOptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$pending)> {
  let summary = "Wait until the next slot is full";
  let description = [{
    ```mlir
    %slot, %a, %b = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!a, !b>
    ```
  }];
}

def TileGPU_RingReleaseOp : TileGPU_RingCloseOp<"ring.release"> {
  let summary = "Give a slot back once the agent has read it";
  let description = [{
    ```mlir
    tilegpu.ring.release %ring[%slot] by mma : !tilegpu.ring<!a, !b>
    ```
  }];
}

def TileGPU_RingResetOp : TileGPU_Op<"ring.reset"> {
  let summary = "Empty a `grouped` ring";
  let description = [{
    Waits for all copies, and joins the warps. Slots that were filled and never
    waited for are dropped.

    ```mlir
    tilegpu.ring.reset %ring : !tilegpu.ring<!a, !b>
    ```
  }];
  let arguments = (ins TileGPU_RingType:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def TileGPU_RingPositionOp : TileGPU_Op<"ring.position", [Pure]> {
  let summary = "The number of a slot within its ring";
  let description = [{
    ```mlir
    %number = tilegpu.ring.position %ring[%slot] : !tilegpu.ring<!acc>
    ```
  }];
  let arguments = (ins TileGPU_RingType:$ring, TileGPU_SlotType:$slot);
  let results = (outs I32:$result);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict `:` qualified(type($ring))";
}

def TileGPU_NoSlotOp : TileGPU_Op<"ring.no_slot", [Pure]> {
  let summary = "A slot that releasing leaves alone";
  let description = [{
    Starts a loop in which each trip releases the slot of the trip before.

    ```mlir
    %none = tilegpu.ring.no_slot
    ```
  }];
  let results = (outs TileGPU_SlotType:$slot);
  let assemblyFormat = "attr-dict";
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_RINGOPS_TD
