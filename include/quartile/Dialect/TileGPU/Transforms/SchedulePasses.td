//===- SchedulePasses.td - From dots to roles --------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD

include "mlir/Pass/PassBase.td"

defvar ScheduleDialects = [
  "::mlir::arith::ArithDialect",
  "::mlir::math::MathDialect",
  "::mlir::scf::SCFDialect",
  "::quartile::tile::TileDialect",
  "::quartile::tilegpu::TileGPUDialect"
];

class SchedulePass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ScheduleDialects;
}

def SetTargetPass : Pass<"tilegpu-set-target", "::mlir::ModuleOp"> {
  let summary = "Name the GPU that later passes compile for";
  let description = [{
    A module with a dot of f64 also gets the fallback `mma_sync`.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The GPU, such as sm_100a">
  ];
  let dependentDialects = ["::quartile::tilegpu::TileGPUDialect"];
}

def PromoteSumsPass : SchedulePass<"tilegpu-promote-sums"> {
  let summary = "Add in f32 what tensor cores with short FP8 sums must not";
  let description = [{
    A dot with `max_imprecise` is cut along K, and threads add up the pieces. If a
    piece would be shorter than one instruction, the factors become float16
    instead. Threads also add the initial value of any chain of FP8 dots.
  }];
}

def ExpandVectorDotsPass : SchedulePass<"tilegpu-expand-vector-dots"> {
  let summary = "Take FP4 dots with one row off the tensor cores";
  let description = [{
    Such a dot becomes a `tilegpu.block_dot` and arithmetic on the scales, with
    one reduction after the loops that carry its accumulator.
  }];
}

def MaskProductsPass : SchedulePass<"tilegpu-mask-products"> {
  let summary = "Mask a product's rows once, rather than its scales on each trip";
  let description = [{
    The padding below the last row of blocked scales may hold NaN, but spoils
    only rows of the product that should be zero. With those masked after the
    loop, the atoms can go straight to tensor memory.
  }];
}

def ShapeDotsPass : SchedulePass<"tilegpu-shape-dots"> {
  let summary = "Transpose and pad dots to shapes that the tensor cores take";
  let description = [{
    A product is computed transposed if that needs less padding or, with
    `wgmma`, if it moves the factor with more to decode to the left, where
    it can stay in registers. The accumulator is transposed and padded once,
    outside the loops that carry it.
  }];
}

def DecodeDotsPass : SchedulePass<"tilegpu-decode-dots"> {
  let summary = "Widen the factors of scaled dots that the target cannot take";
  let description = [{
    Without a block-scaled MMA, both factors get their scales applied: NVFP4 in
    float16, which is exact, and MX in bfloat16. With one, FP4 beside FP8
    becomes FP8, unless the MMA mixes the two. Without an MMA for FP8, that
    becomes float16. So does i8, in pieces of K whose sums are exact.
  }];
}

def SliceDotsPass : SchedulePass<"tilegpu-slice-dots"> {
  let summary = "Decode and multiply a slice of K at a time";
  let description = [{
    Decoded factors are up to four times their stored size, so a dot that has
    one is cut into dots of 64 along K. With `wgmma`, where the right factor is
    decoded or small, K is also permuted within spans of up to 256, so that each
    thread's part of the left factor is contiguous in the stored data. The right
    factor is then decoded a span at a time. With `mma.sync` K is permuted within
    each slice, and a slice has 64 of K for each warp that shares it.
  }];
}

def DealRowsPass : SchedulePass<"tilegpu-deal-rows"> {
  let summary = "Give threads neighbouring rows of a factor whose blocks lie along M";
  let description = [{
    Applies to a left factor that is decoded in registers, across its blocks, as
    a cache of values is. Its rows and those of the sums are permuted alike, so
    that a thread reads 16 bits of neighbours that share a scale.
  }];
}

def NarrowDotsPass : SchedulePass<"tilegpu-narrow-dots"> {
  let summary = "Leave the padded columns out of MMAs";
  let description = [{
    A dot whose right factor comes from a load with a `used` shape gets the
    number of columns that matter, as `used_columns`.
  }];
}

def PrefetchLoadsPass : SchedulePass<"tilegpu-prefetch-loads"> {
  let summary = "Bring the views and gathers that dots read into rings";
  let description = [{
    Consecutive loads share a ring. Each load becomes a `load_shared` of its
    buffer, with a mask where zero fill does not give the right result. A remark
    says for each load whether it uses TMA, and if not, why. Of a tile that both
    parts of a program need, each loads half and multicasts it.

    A load through pointers that were computed from another load is a gather. In
    a loop it gets a ring of its own, which `cp.async` fills.

    For `mma.sync`, every matrix that a dot needs passes through a ring. What TMA
    cannot load goes by `cp.async`, or else by threads.
  }];
}

def StageScalesPass : SchedulePass<"tilegpu-stage-scales"> {
  let summary = "Bring scales that TMA cannot load into a ring";
  let description = [{
    Applies in a loop, to the left factor of a dot that will be a `wgmma`, if its
    scales are all that threads load for it. It can then stay in registers.
  }];
}

def StageLinesPass : SchedulePass<"tilegpu-stage-lines"> {
  let summary = "Read the rows or columns of a matrix from shared memory";
  let description = [{
    Applies to a small matrix of f32 of which many single rows or columns are
    broadcast, as in a dot of fused multiply-adds. It passes through a ring.
  }];
}

def SelectMmaPass : SchedulePass<"tilegpu-select-mma"> {
  let summary = "Turn dots into the target's MMA ops";
  let description = [{
    A factor that is already in shared memory in a usable layout is read in
    place; any other gets a ring that threads fill. An accumulator in tensor
    memory gets a ring that the tensor core fills. The left factor of a `wgmma`
    may stay in registers, unless it comes from outside the dot's loop.

    While tensor memory has room, a sum that threads update between a loop's
    dots stays there, in an `in_place` ring, and a left factor that they compute
    from a product, or decode in a loop, is written there. MMAs that share their
    left factor take turns step by step, so that it stays in the collector.

    For `mma.sync`, a dot becomes one op for each step along K, and the factors
    of a step are read while the one before is multiplied. Warps that a small
    tile has no use for take shares of K.
  }];
}

def HintEvictionsPass : SchedulePass<"tilegpu-hint-evictions"> {
  let summary = "Have L2 evict first the tiles that only one program reads";
  let description = [{
    Runs on view loads' TMA copies. A tile is read once if the grid has one
    program along every axis that its position ignores, which is tested at run
    time. A load's own `evict` takes precedence.
  }];
}

def DrainInPiecesPass : SchedulePass<"tilegpu-drain-in-pieces"> {
  let summary = "Run the epilogue on 64 columns of tensor memory at a time";
  let description = [{
    All from the reads of the accumulators to the stores becomes a loop over
    pieces, which needs few registers. An epilogue that mixes columns stays whole.
  }];
}

def OverlapAccumulatorsPass : SchedulePass<"tilegpu-overlap-accumulators"> {
  let summary = "Fit two accumulators into tensor memory by overlapping them";
  let description = [{
    Where two slots are wanted but do not fit, they share one piece. The epilogue
    reads that piece first and releases the slot at once.
  }];
}

def StageStoresPass : SchedulePass<"tilegpu-stage-stores"> {
  let summary = "Pass the tiles that are stored to views through rings to TMA";
  let description = [{
    Threads write a tile to a ring, a piece at a time, and go on while TMA
    stores it. Applies where `tile.async_stores` or the compiler's rule asks for
    it, the result is the same and shared memory has room. A remark says which
    stores use TMA, and why one that was asked to does not.
  }];
}

def AssignRolesPass : SchedulePass<"tilegpu-assign-roles"> {
  let summary = "Decide which warps fill each ring";
  let description = [{
    Lists the kernel's `tilegpu.roles`, and marks ops with `tilegpu.role`: "load"
    drives TMA and gathers, "store" drives TMA, "mma" drives the tensor core and
    "transform" computes factors. Other ops with side effects belong to the main
    role, "compute"; ops without go wherever they are needed.
  }];
}

def ConnectRolesPass : SchedulePass<"tilegpu-connect-roles"> {
  let summary = "Pass tiles from the role that makes them to those that need them";
  let description = [{
    Where a role needs a result of another role's op, the tile goes through a new
    ring. A plan is refused if that cannot be done, or if two roles would race
    in global memory.
  }];
}

def ShareRingsPass : SchedulePass<"tilegpu-share-rings"> {
  let summary = "Release slots early, and let rings that take turns be one";
  let description = [{
    Each release moves up to the last read of its slot. Rings of one type whose
    live ranges do not meet are then merged, if they have the same producer and
    the same consumers. So the slices of a dot, the trips of an unrolled loop
    and loops in a row each take one ring. If shared memory is short, rings of
    different types are merged too, and their buffers lie over each other.
  }];
}

def SplitRolesPass : SchedulePass<"tilegpu-split-roles"> {
  let summary = "Give each role its own copy of the program";
  let description = [{
    A role keeps its own ops, what they depend on, and the control flow around
    them. Every role follows the order of one sequential program, so they
    cannot deadlock.
  }];
}

def OverlapWgmmaPass : SchedulePass<"tilegpu-overlap-wgmma"> {
  let summary = "Leave each wgmma running while the next is prepared";
  let description = [{
    Where a result only feeds the next `wgmma`, the wait for it moves behind
    that one, across loop trips too, and takes the releases of its factors
    along. A `wgmma` that reads the only slot of a ring stays as it is. What
    threads decode for a `wgmma` is read in front of the one before it.
  }];
}

def CopyAsyncPass : SchedulePass<"tilegpu-copy-async"> {
  let summary = "Fill rings by cp.async where threads only pass data through";
  let description = [{
    Applies to the loads that TMA cannot make, such as those with wrapped
    offsets, if at least four bytes at a time are contiguous and aligned.
  }];
}

def LoadAheadPass : SchedulePass<"tilegpu-load-ahead"> {
  let summary = "Start a load one trip before its result is needed";
  let description = [{
    Applies in loops where the threads wait for a product on each trip, as far
    as they have registers to spare. A tile is also prefetched into L2 two trips
    before its use. The pass only puts these ops in stages.
  }];
}

def SkewProductsPass : SchedulePass<"tilegpu-skew-products"> {
  let summary = "Work on the next trip's product while this trip's second runs";
  let description = [{
    Applies to a loop such as attention's, in which threads turn one `wgmma` into
    the left factor of another, if the CTA has its SM to itself and registers and
    slots to spare. The pass only puts the first product and that work in stages.

    Where a role of its own issues the MMAs, it starts the next trip's first
    product before it waits for this trip's left factor.
  }];
}

def TakeTurnsPass : SchedulePass<"tilegpu-take-turns"> {
  let summary = "Let the warpgroups of a role take turns at the tensor core";
  let description = [{
    Applies to a role that has its SM to itself, and a loop in which each
    warpgroup works on its own product. The pass only marks the role `in_turns`.
  }];
}

def SkipRescalingPass : SchedulePass<"tilegpu-skip-rescaling"> {
  let summary = "Leave sums alone on the trips that do not raise a running maximum";
  let description = [{
    Applies where a loop multiplies a sum by an exponential of the change in a
    running maximum. That becomes a `rescale`, or a `rescale_tensor` if the sum
    lies in tensor memory. No result changes.
  }];
}

def SeparateRescalingPass : SchedulePass<"tilegpu-separate-rescaling"> {
  let summary = "Rescale sums in tensor memory in a role of their own";
  let description = [{
    Applies where the only thing that a loop's threads do to a sum is a
    `rescale_tensor`. The role `rescale` gets that and the sum's epilogue, and
    the compute role only sends it a number for each row.
  }];
}

def OverlapFillsPass : SchedulePass<"tilegpu-overlap-fills"> {
  let summary = "Have a role's own fills and loads wait for memory together";
  let description = [{
    Where a role fills a slot and waits for it in the same trip, the fill moves
    up and the wait moves down, past loads and arithmetic.
  }];
}

def SinkStoresPass : SchedulePass<"tilegpu-sink-stores"> {
  let summary = "Store to global memory while the next wgmma runs";
  let description = [{
    Applies in loops where the threads wait for a product on each trip. A store,
    and the change of layout that only it needs, move between the next `wgmma`
    and its wait.
  }];
}

def ReadAheadPass : SchedulePass<"tilegpu-read-ahead"> {
  let summary = "Read the first factors of the next trip before the last product";
  let description = [{
    Applies to loops of `mma_sync` ops, as far as registers are to spare. The
    pass only puts the wait for a slot and those reads in a stage.
  }];
}

def FillAheadPass : SchedulePass<"tilegpu-fill-ahead"> {
  let summary = "Keep loads some trips ahead in a role that reads its own ring";
  let description = [{
    This pipelines a kernel that has no roles. The distance is one trip less
    than the ring holds. The pass only puts the fills in stages.
  }];
}

def GroupCopiesPass : SchedulePass<"tilegpu-group-copies"> {
  let summary = "Wait for a role's own copies by counting their groups";
  let description = [{
    Makes a ring `grouped` if one role fills it by `cp.async` and reads it on
    every trip of its loops, and a wait lies between each release of a slot and
    its next fill. A trip then has one barrier for the ring, and no branch.
  }];
}

def SizeRingsPass : SchedulePass<"tilegpu-size-rings"> {
  let summary = "Choose the depth of each ring";
  let description = [{
    Rings start with one slot, and deepen in turn
    while memory lasts and more slots can help. A depth already set stays. If
    tensor memory is short even then, scales that take turns share a buffer.
    The CTAs that share an SM, as `tile.residents` may ask, divide its memory.
  }];
}

def AllocatePass : SchedulePass<"tilegpu-allocate"> {
  let summary = "Place buffers and divide the registers among the roles";
  let description = [{
    Sets the offsets of rings, buffers and scratch memory, and the kernel's
    `tilegpu.shared_bytes` and `tilegpu.tensor_columns`. Accumulators that must
    spill get a remark. A kernel that does not fit gets an error that lists what
    each buffer needs. The fallback `transient_rings` makes rings share memory.
  }];
}

def VerifyRingsPass : Pass<"tilegpu-verify-rings", "::mlir::ModuleOp"> {
  let summary = "Check that each fill of a ring has its waits and releases";
  let description = [{
    Every ring that is filled has a consumer. Each consumer waits in
    the same loops, and as many times, as the producer fills. Every slot is
    handed on exactly once, and no role needs more slots at a time than the ring
    has. This runs in front of the lowering in every compile.
  }];
}

def VerifyStagesPass : SchedulePass<"tilegpu-verify-stages"> {
  let summary = "Check that stages change no result, and cannot deadlock";
  let description = [{
    An op that runs ahead must find its operands ready and its memory as it would
    in its own trip. The ring ops of all roles are then played through, with the
    depths as they are. This runs in front of the lowering in every compile.
  }];
}

def ExpandStagesPass : SchedulePass<"tilegpu-expand-stages"> {
  let summary = "Rewrite loops so that their stages run ahead";
  let description = [{
    The stages of the first trips go in front of the loop, which carries their
    results. For a trip that the loop does not make, loads are masked off and
    fills are skipped. If other results are carried, the last trip is peeled.
    Fills and waits then no longer match in the text, so `tilegpu-verify-rings`
    must come first.
  }];
}

def ExplainPass : Pass<"tilegpu-explain", "::mlir::ModuleOp"> {
  let summary = "Print the roles, rings, memory and main loop of a kernel";
}

def WriteManifestPass : Pass<"tilegpu-write-manifest", "::mlir::ModuleOp"> {
  let summary = "Hand tensor maps and launch conditions to the launcher";
  let description = [{
    Each `tilegpu.tensor_map` becomes a parameter of the kernel and a recipe in
    the module's `tilegpu.manifest`.
  }];
}

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SCHEDULEPASSES_TD
