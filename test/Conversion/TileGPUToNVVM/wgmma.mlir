// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

// The fence and the four steps along K are one statement. The first step
// ignores sums that are zero.
// CHECK-LABEL:  llvm.func @from_shared_memory
// CHECK:        llvm.inline_asm {{.*}}wgmma.fence.sync.aligned;
// CHECK-SAME:   m64n16k16.f32.f16.f16 {$0, {{[^;]*}}$7}, $8, $9, 0, 1, 1, 0, 0;
// CHECK-SAME:   $14, $15, 1, 1, 1, 0, 0;\0A\09}"
// CHECK:        nvvm.wgmma.commit.group
// CHECK-NEXT:   nvvm.wgmma.wait.group.sync.aligned 1
// CHECK:        llvm.inline_asm {{.*}}"wgmma.wait_group.sync.aligned 0;"
func.func @from_shared_memory(%a: !lhs64, %b: !rhs) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      %zero = arith.constant dense<0.0> : !sums
      %0 = tilegpu.wgmma %a, %b, %zero : !lhs64, !rhs, !sums
      %1 = tilegpu.wgmma_wait %0 pending 1 : !sums
      %2 = tilegpu.wgmma_wait %1 pending 0 : !sums
    }
  }
  return
}

// -----

!n_major = !tilegpu.buffer<64x16xf16, #halves>

// CHECK-LABEL: llvm.func @from_registers_by_a_transposed_factor
// CHECK:       mov.b32 lhs0, $8;
// CHECK-SAME:  wgmma.fence
// CHECK-SAME:  m64n16k16.f32.f16.f16 {$0, {{[^;]*}}$7}, {lhs0, lhs1, lhs2, lhs3}, $12, 0, 1, 1, 1;
func.func @from_registers_by_a_transposed_factor(%b: !n_major) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      %a = arith.constant dense<1.0> : !fragments
      %zero = arith.constant dense<0.0> : !sums
      %0 = tilegpu.wgmma %a, %b, %zero : !fragments, !n_major, !sums
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @only_the_used_columns
// CHECK:       m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, $4, $5,
// CHECK-NOT:   wgmma.fence
// CHECK:       nvvm.wgmma.commit.group
func.func @only_the_used_columns(%a: !lhs64, %b: !rhs) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      %zero = arith.constant dense<0.0> : !sums
      %0 = tilegpu.wgmma %a, %b, %zero columns 8 : !lhs64, !rhs, !sums
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @rescale
// CHECK:       %[[ANY:.*]] = nvvm.vote.sync any
// CHECK:       llvm.cond_br %[[ANY]]
// CHECK-COUNT-8: llvm.fmul
func.func @rescale(%f: f32) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {
      %x = tile.splat %f : !sums
      %0 = tilegpu.rescale %x, %x : !sums
      %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
    }
  }
  return
}

// -----

#tall = #tilegpu.layout<128x16, register = [[0, 1], [8, 0], [0, 8]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[16, 0], [32, 0], [64, 0]]>
!tall = tensor<128x16xf32, #tall>

// One warpgroup opens the round, both products share a turn, and the other
// warpgroup closes it.
// CHECK-LABEL: llvm.func @in_turns
// CHECK:       barrier.cta.arrive
// CHECK:       barrier.cta.sync
// CHECK-NOT:   barrier.cta
// CHECK:       nvvm.wgmma.commit.group
// CHECK-NOT:   barrier.cta
// CHECK:       nvvm.wgmma.commit.group
// CHECK:       barrier.cta.arrive
// CHECK:       wgmma.wait_group
// CHECK:       barrier.cta.sync
func.func @in_turns(%a: !lhs, %b: !rhs) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 8 in_turns {
      %zero = arith.constant dense<0.0> : !tall
      %0 = tilegpu.wgmma %a, %b, %zero : !lhs, !rhs, !tall
      %1 = tilegpu.wgmma %a, %b, %0 : !lhs, !rhs, !tall
      %2 = tilegpu.wgmma_wait %1 pending 0 : !tall
    }
  }
  return
}
