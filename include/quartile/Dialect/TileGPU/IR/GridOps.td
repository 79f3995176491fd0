//===- GridOps.td - Programs that share CTAs ---------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_GRIDOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_GRIDOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_ClusterIdOp : TileGPU_Op<"cluster_id", [Pure]> {
  let summary = "The number of this cluster in a persistent launch";
  let description = [{
    ```mlir
    %first = tilegpu.cluster_id
    ```
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def TileGPU_NumClustersOp : TileGPU_Op<"num_clusters", [Pure]> {
  let summary = "How many clusters share the programs of a persistent launch";
  let description = [{
    A kernel that has this op is launched on no more clusters than the GPU holds
    at once, and must loop over the programs itself.

    ```mlir
    %step = tilegpu.num_clusters
    ```
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def TileGPU_AdvisePersistenceOp : TileGPU_Op<"advise_persistence"> {
  let summary = "Tell the launcher that a grid of several waves should be persistent";
  let description = [{
    The launcher then asks for a variant with `tile.persistent`.

    ```mlir
    tilegpu.advise_persistence
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def TileGPU_TakeClusterOp : TileGPU_Op<"take_cluster"> {
  let summary = "Ask to take over a cluster that has not started";
  let description = [{
    The answer fills `buffer` in every CTA of this cluster, as a TMA load would.
    A kernel that has this op is launched with a cluster for each program, and
    must not ask again once it has got none.

    ```mlir
    tilegpu.take_cluster into %answer of %slot : !tilegpu.buffer<4xi32, #shared>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedBuffer, "", [MemWrite]>:$buffer,
                       TileGPU_SlotType:$slot);
  let assemblyFormat = [{
    `into` $buffer `of` $slot attr-dict `:` qualified(type($buffer))
  }];
  let extraClassDeclaration = [{
    static constexpr unsigned answerBytes = 16;
  }];
  let hasVerifier = 1;
}

def TileGPU_TakenClusterOp : TileGPU_Op<"taken_cluster"> {
  let summary = "The number of the cluster that was taken over, or -1";
  let description = [{
    ```mlir
    %next = tilegpu.taken_cluster %answer : !tilegpu.buffer<4xi32, #shared>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedBuffer, "", [MemRead]>:$buffer);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

def TileGPU_OwnDepthOp : TileGPU_Op<"own_depth", [Pure]> {
  let summary = "The part of the K loop that this cluster runs, under stream-K";
  let description = [{
    The part lies from `first` up to `end`, in 256ths of the loop. `finishes`
    says whether it is the last, and `earlier` how many parts come before it.
    `tilegpu-make-persistent` deals the parts out, and replaces the op.

    ```mlir
    %first, %end, %finishes, %earlier = tilegpu.own_depth
    ```
  }];
  let results = (outs I32:$first, I32:$end, I1:$finishes, I32:$earlier);
  let assemblyFormat = "attr-dict";
  let extraClassDeclaration = [{
    static constexpr int64_t whole = 256;
  }];
}

def TileGPU_WholeSumOp : TileGPU_Op<"whole_sum", [
    Pure, Elementwise, AllTypesMatch<["src", "result"]>]> {
  let summary = "A sum over all of K, given that over this cluster's part";
  let description = [{
    Passes cut and move it as any elementwise op, until the epilogue has its pieces.
    It then becomes a `relay_sum`.

    ```mlir
    %total = tilegpu.whole_sum %partial finishes %last earlier %count : tensor<128x256xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32]>:$src, I1:$finishes, I32:$earlier);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $src `finishes` $finishes `earlier` $earlier attr-dict `:` type($src)
  }];
}

def TileGPU_RelaySumOp : TileGPU_Op<"relay_sum", [
    Elementwise, AllTypesMatch<["src", "result"]>]> {
  let summary = "Pass a partial sum to a later cluster, or add those of earlier ones";
  let description = [{
    If `finishes` is false, the tile is left in this CTA's scratch memory, and
    the result is `src`. Otherwise the op waits for the tiles that the `earlier`
    clusters before this one leave, and adds them in a fixed order. In one launch
    a cluster may leave one sum, and exactly one cluster must take it. A sum in
    several `pieces` passes one on each trip of the loop around the op.

    `tilegpu-write-manifest` supplies `scratch`, in which each CTA has `stride`
    bytes, and the op's `offset` within those.

    ```mlir
    %total = tilegpu.relay_sum %partial piece %i of 4 finishes %last earlier %count
        : tensor<128x64xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32]>:$src, I32:$piece,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<64>]>:$pieces,
                       I1:$finishes, I32:$earlier, Optional<I64>:$scratch,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$offset,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$stride);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $src `piece` $piece `of` $pieces `finishes` $finishes `earlier` $earlier
    (`through` $scratch^)? attr-dict `:` type($src)
  }];
  let extraClassDeclaration = [{
    /// A piece starts with room for a flag of 8 bytes for each warp.
    static constexpr uint32_t flagBytes = 256;
    /// The scratch memory of one piece, once the tile has a layout.
    uint32_t getPieceBytes();
  }];
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_GRIDOPS_TD
