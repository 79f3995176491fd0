// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

// CHECK-LABEL: llvm.func @one_role_needs_no_set_up
// CHECK-SAME:  nvvm.reqntid = array<i32: 64>
// CHECK-NOT:   {{barrier|cond_br}}
// CHECK:       llvm.return
func.func @one_role_needs_no_set_up() {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 2 {}
  }
  return
}

// -----

// The two small roles are one warpgroup with two idle warps, and give up their
// registers at one instruction.
// CHECK-LABEL: llvm.func @registers_are_traded_by_warpgroups
// CHECK-SAME:  nvvm.maxnreg = 168 : i32{{.*}} nvvm.reqntid = array<i32: 384>
// CHECK:       nvvm.setmaxregister increase 232
// CHECK:       nvvm.setmaxregister decrease 40
// CHECK-NOT:   nvvm.setmaxregister
// CHECK:       llvm.return
func.func @registers_are_traded_by_warpgroups() {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 8 registers 232 {}
    tilegpu.role "load" warps 1 registers 40 {}
    tilegpu.role "mma" warps 1 registers 40 {}
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @tensor_memory_lasts_for_all_roles
// CHECK:       nvvm.tcgen05.alloc
// CHECK-NEXT:  nvvm.tcgen05.relinquish_alloc_permit
// CHECK:       nvvm.tcgen05.fence <before>
// CHECK-NEXT:  nvvm.barrier
// CHECK-NEXT:  nvvm.tcgen05.fence <after>
// CHECK:       nvvm.tcgen05.fence <before>
// CHECK-NEXT:  nvvm.barrier
// CHECK-NEXT:  nvvm.tcgen05.fence <after>
// CHECK:       nvvm.tcgen05.dealloc
func.func @tensor_memory_lasts_for_all_roles() {
  tilegpu.roles shared 8 columns 32 mailbox 0 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}
