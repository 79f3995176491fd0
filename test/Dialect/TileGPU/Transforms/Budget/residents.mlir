// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-size-rings --tilegpu-allocate | FileCheck %s

!two = !tilegpu.ring<!lhs, !lhs>

// A third of the SM has room for two slots of 32 KiB, and a quarter for one.
// CHECK-LABEL: @work_between_products
// CHECK:       depth 2
// CHECK:       residents 3
func.func @work_between_products(%a: !lhs64, %b: !rhs, %c: !sums, %n: i32) {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %slot:3 = tilegpu.ring.acquire %ring by tma : !two
        %rescaled = arith.negf %acc : !sums
        %0 = tilegpu.wgmma %a, %b, %rescaled : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        scf.yield %1 : !sums
      }
    }
  }
  return
}

// CHECK-LABEL: @products_alone
// CHECK:       depth 7
// CHECK-NOT:   residents
func.func @products_alone(%a: !lhs64, %b: !rhs, %c: !sums, %n: i32) {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
        %slot:3 = tilegpu.ring.acquire %ring by tma : !two
        %0 = tilegpu.wgmma %a, %b, %acc : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        scf.yield %1 : !sums
      }
    }
  }
  return
}

// CHECK-LABEL: @as_many_as_asked_for
// CHECK:       depth 3
// CHECK:       residents 2
func.func @as_many_as_asked_for(%n: i32) attributes {tile.residents = 2 : i32} {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %slot:3 = tilegpu.ring.acquire %ring by tma : !two
      }
    }
  }
  return
}

// CHECK-LABEL: @no_more_than_fit
// CHECK:       depth 2
// CHECK:       residents 3
func.func @no_more_than_fit(%n: i32) attributes {tile.residents = 1000 : i32} {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %slot:3 = tilegpu.ring.acquire %ring by tma : !two
      }
    }
  }
  return
}
