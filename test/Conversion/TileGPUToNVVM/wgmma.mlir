// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

// The fence and the four steps along K are one statement.
// CHECK-LABEL:  llvm.func @from_shared_memory
// CHECK:        llvm.inline_asm {{.*}}wgmma.fence.sync.aligned;
// CHECK-SAME:   m64n16k16.f32.f16.f16 {$0, {{[^;]*}}$7}, $8, $9, 1, 1, 1, 0, 0;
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
// CHECK-SAME:  m64n16k16.f32.f16.f16 {$0, {{[^;]*}}$7}, {lhs0, lhs1, lhs2, lhs3}, $12, 1, 1, 1, 1;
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
