// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-skew-products | FileCheck %s

!weights = tensor<64x16xf16, #sums>
!values = !tilegpu.buffer<16x16xf16, #halves_t>

// The factor is rounded in its own trip, in front of the next product.
// CHECK-LABEL: @attention
// CHECK:       tilegpu.wgmma {{.*}} {tilegpu.stage = "product"}
// CHECK-NEXT:  tilegpu.wgmma_wait {{.*}} {tilegpu.stage = "work"}
// CHECK-NEXT:  arith.truncf %{{[0-9]+}} :
// CHECK-NEXT:  tilegpu.stage "product" ahead 1
// CHECK-NEXT:  tilegpu.wgmma
// CHECK-NEXT:  tilegpu.stage "work" ahead 1
func.func @attention(%a: !lhs64, %b: !rhs, %v: !values, %c: !sums, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %2 = arith.truncf %1 : !sums to !weights
        %3 = tilegpu.wgmma %2, %v, %acc : !weights, !values, !sums
        %4 = tilegpu.wgmma_wait %3 pending 0 : !sums
        scf.yield %4 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// CHECK-LABEL: @a_first_product_in_pieces
// CHECK:       tilegpu.wgmma {{.*}} {tilegpu.stage = "product"}
// CHECK-NEXT:  tilegpu.wgmma {{.*}} {tilegpu.stage = "product"}
// CHECK-NEXT:  tilegpu.wgmma_wait {{.*}} {tilegpu.stage = "work"}
func.func @a_first_product_in_pieces(%a: !lhs64, %b: !rhs, %v: !values, %c: !sums, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %piece = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %so_far = tilegpu.wgmma_wait %piece pending 1 : !sums
        %0 = tilegpu.wgmma %a, %b, %so_far : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %2 = arith.truncf %1 : !sums to !weights
        %3 = tilegpu.wgmma %2, %v, %acc : !weights, !values, !sums
        %4 = tilegpu.wgmma_wait %3 pending 0 : !sums
        scf.yield %4 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// CHECK-LABEL: @a_recurrence
// CHECK-NOT:   tilegpu.stage
func.func @a_recurrence(%a: !lhs64, %b: !rhs, %v: !values, %c: !sums, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %0 = tilegpu.wgmma %a, %b, %acc : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %2 = arith.truncf %1 : !sums to !weights
        %3 = tilegpu.wgmma %2, %v, %acc : !weights, !values, !sums
        %4 = tilegpu.wgmma_wait %3 pending 0 : !sums
        scf.yield %4 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}

// CHECK-LABEL: @residents
// CHECK-NOT:   tilegpu.stage
func.func @residents(%a: !lhs64, %b: !rhs, %v: !values, %c: !sums, %n: i32) {
  tilegpu.roles residents 2 {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %2 = arith.truncf %1 : !sums to !weights
        %3 = tilegpu.wgmma %2, %v, %acc : !weights, !values, !sums
        %4 = tilegpu.wgmma_wait %3 pending 0 : !sums
        scf.yield %4 : !sums
      }
    }
    tilegpu.role "load" warps 1 {}
  }
  return
}
