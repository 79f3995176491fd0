//===- GridPasses.td - From programs to CTAs ---------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRIDPASSES_TD
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRIDPASSES_TD

include "quartile/Dialect/TileGPU/Transforms/SchedulePasses.td"

def DivideTilesPass : SchedulePass<"tilegpu-divide-tiles"> {
  let summary = "Divide each program's tile among the CTAs of a cluster";
  let description = [{
    Follows `tile.num_ctas`, or without it divides accumulators that are too
    large for one CTA. The dots are cut along one axis, and so is all that
    feeds that axis or is computed from it. Where the parts are large enough,
    the CTAs become pairs, and only then may they be more than two. A remark says
    if the kernel cannot be divided.
  }];
}

def SplitKPass : SchedulePass<"tilegpu-split-k"> {
  let summary = "Share the trips of the K loop among the CTAs of a cluster";
  let description = [{
    Follows `tile.split_k`. The loop must only add to its accumulators. After a
    `tilegpu.sum_splits`, each CTA runs the epilogue on its share of the sum.
    Without the option, the pass only leaves advice for the launcher.
  }];
}

def StreamKPass : SchedulePass<"tilegpu-stream-k"> {
  let summary = "Let a cluster run any part of a program's K loop";
  let description = [{
    Follows `tile.stream_k`. The loop must only add to its accumulators, and the
    program must only store what it computes from them. The loop then runs the
    trips of a `tilegpu.own_depth`, and its results pass a `tilegpu.whole_sum`.
  }];
}

def PairDotsPass : SchedulePass<"tilegpu-pair-dots"> {
  let summary = "Have each CTA of a pair compute half of each right factor";
}

def SeparateConsumersPass : SchedulePass<"tilegpu-separate-consumers"> {
  let summary = "In a pair, give threads and the tensor core rings of their own";
  let description = [{
    A pair's tensor core waits on the barriers of the first CTA, and threads on
    those of their own. A load can count on only one of the two.
  }];
}

def MakePersistentPass : SchedulePass<"tilegpu-make-persistent"> {
  let summary = "Let each cluster run one program after another";
  let description = [{
    Follows `tile.persistent`. Rings stay outside the new loop, so one program's
    loads and MMAs overlap the epilogue of the one before. Programs are taken in
    bands, whose operands stay in L2. Without the option, the pass only leaves
    advice for the launcher.

    With `tile.launch_control`, a cluster takes over one that has not started.
    After `tilegpu-stream-k`, clusters share the programs that make no full wave.
  }];
}

def RelaySumsPass : SchedulePass<"tilegpu-relay-sums"> {
  let summary = "Add up the parts of stream-K through scratch memory";
  let description = [{
    Turns each `tilegpu.whole_sum` into a `tilegpu.relay_sum`, and leaves the
    program's stores to the cluster that runs the end of its K loop.
  }];
}

def ExchangeSumsPass : SchedulePass<"tilegpu-exchange-sums"> {
  let summary = "Add up the splits through the cluster's shared memory";
  let description = [{
    Each CTA writes its sums to a ring of its own, and reads its share from the
    rings of all. Outside loops, that ring reuses the memory of the operands.
  }];
}

def FormTeamsPass : SchedulePass<"tilegpu-form-teams"> {
  let summary = "Share each trip of the K loop among the warpgroups of a CTA";
  let description = [{
    Where the compute role has more warpgroups than its sums have runs of 64
    rows, it becomes several roles. Each decodes and multiplies a part of every
    trip's slices, and the first adds up their sums. Without `tile.num_warps`,
    small tiles get the warps for this.
  }];
}

def OverlapLaunchesPass : SchedulePass<"tilegpu-overlap-launches"> {
  let summary = "Let a product or a quantiser start before the previous one ends";
  let description = [{
    Sets `tile.dependent_launch`, unless the kernel has it or several of its
    CTAs share an SM. Such a kernel sets itself up early, and touches global
    memory only once its predecessor is done.
  }];
}

def LightenCtasPass : Pass<"tilegpu-lighten-ctas", "::mlir::ModuleOp"> {
  let summary = "Run small or brief programs without roles, many on an SM";
  let description = [{
    Applies to a kernel whose dots are neither scaled nor FP8, and which asks for
    no schedule. It gets the fallback `mma_sync` if it asks for fewer than four
    warps, or if its dots are small and are not those of a GEMM. With `wgmma`, one
    whose dots lie in loops of at most four trips gets single slots that are
    transient. Either also gets the fallback `light`.
  }];
  let dependentDialects = ["::quartile::tilegpu::TileGPUDialect"];
}

def LocateAheadPass : SchedulePass<"tilegpu-locate-ahead"> {
  let summary = "Find the first program's tile before the kernel is set up";
  let description = [{
    In a persistent kernel with tensor memory, the load role finds each tile at
    the end of the program before, and the first in front of its loop. It can do
    that while it waits for the barriers and for the previous kernel.
  }];
}

def WarmCachePass : SchedulePass<"tilegpu-warm-cache"> {
  let summary = "Prefetch into L2 while waiting for the previous kernel";
  let description = [{
    Under dependent launch, the CTAs of the first wave prefetch what their first
    TMA loads and streaming loads will read, if no address depends on memory.
  }];
}

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRIDPASSES_TD
