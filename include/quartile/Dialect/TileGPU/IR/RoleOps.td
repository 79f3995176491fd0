//===- RoleOps.td - Warps with different jobs --------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_ROLEOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_ROLEOPS_TD

include "mlir/IR/RegionKindInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_RolesOp : TileGPU_Op<"roles", [
    NoRegionArguments, NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Run several roles side by side";
  let description = [{
    Divides the CTA's warps among the roles, in order. Roles meet only through
    rings. The first is the main role. A kernel has one such op, just before its return; what precedes it
    declares rings, buffers and tensor maps, or is a scalar.

    `shared` is the bytes of shared memory that the kernel needs, and `columns`
    the tensor memory, whose address is passed round at offset `mailbox`.
    `residents` CTAs are to share an SM, so each gets that share of its registers.

    ```mlir
    tilegpu.roles {
      tilegpu.role "compute" warps 4 { ... }
      tilegpu.role "load" warps 1 { ... }
    }
    ```
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$sharedBytes,
                       OptionalAttr<I32Attr>:$tensorColumns,
                       OptionalAttr<I32Attr>:$mailbox,
                       DefaultValuedOptionalAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<32>]>,
                                                 "1">:$residents);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`shared` $sharedBytes^)? (`columns` $tensorColumns^)? (`mailbox` $mailbox^)?
    (`residents` $residents^)? $region attr-dict
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    unsigned getNumWarps();
    /// The CTA's size. Registers are traded by whole warpgroups, so roles that
    /// set theirs are padded with idle warps.
    unsigned getNumThreads();
    /// The most registers that each thread can start with.
    unsigned getLaunchRegisters(const Target &target);
  }];
}

def TileGPU_RoleOp : TileGPU_Op<"role", [
    HasParent<"RolesOp">, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The program of some warps";
  let description = [{
    Tiles in the body are spread over the role's warps, and a barrier joins
    those alone. `registers` is the role's share of the register file for each
    thread, and `scratch` the offset of the shared memory through which its
    warps exchange values.

    With `in_turns`, the role's warpgroups take turns to start each run of
    `wgmma` ops, so that one works on its product while another multiplies.
  }];
  let arguments = (ins StrAttr:$name, I32Attr:$warps,
                       OptionalAttr<I32Attr>:$registers,
                       OptionalAttr<I32Attr>:$scratch, UnitAttr:$in_turns);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name `warps` $warps (`in_turns` $in_turns^)? (`registers` $registers^)?
    (`scratch` $scratch^)? $region attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    unsigned getFirstWarp();
    /// The role's own hardware barrier. Number 0 joins the whole CTA.
    unsigned getBarrierId();
  }];
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_ROLEOPS_TD
