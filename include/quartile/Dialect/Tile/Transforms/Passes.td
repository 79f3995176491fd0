//===- Passes.td - Rewrites of tile programs ---------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_TD
#define QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Tile_Pass<string name> : Pass<"tile-" # name, "::mlir::func::FuncOp">;

def UpgradePass : Pass<"tile-upgrade"> {
  let summary = "Replace the spellings of earlier releases";
  let description = [{
    On a load from a view, `tile.evict`, `tile.used` and `tile.unmasked` become
    `evict`, `used` and `confined`. A kernel's flag that is set to false goes.
    `quartile-opt` runs this before any other pass, and so does every compile.
  }];
}

def PadExtentsPass : Tile_Pass<"pad-extents"> {
  let summary = "Round the extents of tiles up to powers of two";
  let description = [{
    The padding holds anything and is never written, so nothing may be reduced
    along a padded axis, and a dot whose K is padded becomes one for each power
    of two in K. Loads from views record their old shape as `used`, by which
    later passes leave the padding out.
  }];
}

def ExpandScaledLoadsPass : Tile_Pass<"expand-scaled-loads"> {
  let summary = "Split each scaled load into a load of values and one of scales";
  let description = [{
    A K offset that is not provably a multiple of the block gets an assertion,
    in front of the loop where that is equivalent.
  }];
}

def FormScaledDotsPass : Tile_Pass<"form-scaled-dots"> {
  let summary = "Turn a dot of exactly dequantised tiles into a scaled dot";
  let description = [{
    An NVFP4 value times its scale is exact in every type that
    `tile.apply_scale` gives. An MX product can overflow, so its dot is kept.
  }];
}

def FlushWeightsPass : Tile_Pass<"flush-weights"> {
  let summary = "Let the weights of attention lose their subnormals";
  let description = [{
    Marks an exponential `afn` if its argument is a score less the largest one
    along an axis, and its result goes only into sums and dots along that axis.
    Such an exponential gives zero below 2^-126.

    Any other `exp2` of a score less a value for each row or column, whose result
    reaches only dots and in 16 bits or fewer, becomes the square of such an
    exponential of half the argument.
  }];
}

def FuseAccumulatorsPass : Tile_Pass<"fuse-accumulators"> {
  let summary = "Rewrite `acc + dot(a, b, 0)` as `dot(a, b, acc)`";
  let description = [{
    A dot of FP8 gets a `max_imprecise`, so the addition stays in f32.
  }];
}

def HoistInvariantsPass : Tile_Pass<"hoist-invariants"> {
  let summary = "Move loop-invariant code, view loads included, out of loops";
  let description = [{
    A view load stays within its extents, so it is safe in front of a loop that
    never runs. It moves only if the loop writes no global memory.
  }];
}

def SinkScalesPass : Tile_Pass<"sink-scales"> {
  let summary = "Apply a dot's loop-invariant factors once, after the loop";
  let description = [{
    Rewrites the sum over a loop of `dot(a, b, 0) * g` as `g` times a dot that
    accumulates in place. Dots with equal factors share an accumulator. This
    applies to block-scaled dots, and to dots of f16 whose `g` is a finite
    constant.
  }];
}

def DecomposeDotsPass : Tile_Pass<"decompose-dots"> {
  let summary = "Rewrite the dots that no tensor core has";
  let description = [{
    Removes `tile.dot_mixed`, and every `precision` other than tf32.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def RaiseLoadsPass : Tile_Pass<"raise-loads"> {
  let summary = "Turn affine pointer tiles that feed a dot into view loads";
  let description = [{
    The view depends on arguments and the grid only, so the host can describe it
    to TMA. What must hold for the two to read the same elements becomes
    `tile.require_non_negative`. Nothing is raised under `tile.no_tma`. A remark
    says of each such load what happened and why.
  }];
}

def RaiseViewBasesPass : Tile_Pass<"raise-view-bases"> {
  let summary = "Move what varies by program from a view's base to its offsets";
  let description = [{
    Each counter in the base of a dot's operand becomes a leading axis.
  }];
}

def FoldViewLoadsPass : Tile_Pass<"fold-view-loads"> {
  let summary = "Fold bitcasts, unpacking and scale reshapes into view loads";
  let description = [{
    Bytes that are unpacked are loaded as FP4. Scales that are unscrambled through
    five axes are loaded from a blocked view.
  }];
}

def UnsignRemaindersPass : Tile_Pass<"unsign-remainders"> {
  let summary = "Make `offsets % n` unsigned where the launcher can check that";
  let description = [{
    Only the remainders of non-negative numbers are known to count up in runs,
    which wide accesses need. Nothing changes under `tile.unguarded`.
  }];
}

def FoldComparisonsPass : Tile_Pass<"fold-comparisons"> {
  let summary = "Replace comparisons of integers whose result is always the same";
  let description = [{
    Ranges follow from constants, `tile.arange`, the ids of programs and the
    bounds of loops. Arithmetic that may wrap around has none.
  }];
}

def DropDeadStatePass : Tile_Pass<"drop-dead-state"> {
  let summary = "Remove dead loop-carried values and repeated launch conditions";
  let description = [{
    A value is dead if no op with effects depends on it, through any nest of
    loops and branches. Products that nothing reads go with such values.
  }];
  let dependentDialects = ["::mlir::ub::UBDialect"];
}

#endif // QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_TD
