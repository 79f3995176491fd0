// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-sink-stores | FileCheck %s

// CHECK-LABEL: @behind_the_next_product
// CHECK:       tilegpu.wgmma
// CHECK-NEXT:  tile.store
// CHECK-NEXT:  tilegpu.wgmma_wait
func.func @behind_the_next_product(%a: !lhs64, %b: !rhs, %c: !sums, %p: !tile.ptr<i32>, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %x = arith.addi %i, %i : i32
        tile.store %p, %x : !tile.ptr<i32>
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        tile.print "" signed [false] (%1 : !sums)
      }
    }
  }
  return
}

// CHECK-LABEL: @never_past_a_load_of_the_same_memory
// CHECK:       tile.store
// CHECK-NEXT:  tile.load
func.func @never_past_a_load_of_the_same_memory(%a: !lhs64, %b: !rhs, %c: !sums, %p: !tile.ptr<i32>, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %x = arith.addi %i, %i : i32
        tile.store %p, %x : !tile.ptr<i32>
        %y = tile.load %p : !tile.ptr<i32>
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        tile.print "" signed [false] (%1 : !sums)
      }
    }
  }
  return
}
