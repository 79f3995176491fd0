// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-take-turns | FileCheck %s

// CHECK-LABEL: @skewed
// CHECK:       "compute" warps 8 in_turns
func.func @skewed(%a: !lhs64, %b: !rhs, %c: !sums, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 8 {
      scf.for %i = %n to %n step %n : i32 {
        tilegpu.stage "product" ahead 1
        %0 = tilegpu.wgmma %a, %b, %c {tilegpu.stage = "product"} : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 {tilegpu.stage = "product"} : !sums
        %2 = math.exp2 %1 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// CHECK-LABEL: @a_gemm
// CHECK-NOT:   in_turns
func.func @a_gemm(%a: !lhs64, %b: !rhs, %c: !sums, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 8 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %0 = tilegpu.wgmma %a, %b, %acc : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 1 : !sums
        scf.yield %1 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}
