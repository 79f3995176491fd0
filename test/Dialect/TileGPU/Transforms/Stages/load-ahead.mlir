// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-load-ahead | FileCheck %s

// CHECK-LABEL: @a_carried_pointer
// CHECK:       scf.for
// CHECK-NEXT:    tilegpu.stage "load" ahead 1
// CHECK:         tile.load {{.*}} {tilegpu.stage = "load"}
func.func @a_carried_pointer(%a: !lhs64, %b: !rhs, %c: !sums, %start: !tile.ptr<f32>, %n: i32, %m: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %end = scf.for %i = %n to %m step %n iter_args(%p = %start) -> !tile.ptr<f32> : i32 {
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %x = tile.load %p : !tile.ptr<f32>
        tile.print "" signed [false, false] (%1, %x : !sums, f32)
        %next = tile.addptr %p, %n : !tile.ptr<f32>, i32
        scf.yield %next : !tile.ptr<f32>
      }
    }
  }
  return
}

// CHECK-LABEL: @memory_that_changes_and_a_chain_of_loads
// CHECK-NOT:   tilegpu.stage
func.func @memory_that_changes_and_a_chain_of_loads(%a: !lhs64, %b: !rhs, %c: !sums, %p: !tile.ptr<i32>, %links: !tile.ptr<i32>, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %end = scf.for %i = %n to %n step %n iter_args(%at = %n) -> i32 : i32 {
        %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
        %x = tile.load %p : !tile.ptr<i32>
        tile.store %p, %i : !tile.ptr<i32>
        tile.print "" signed [false, true] (%1, %x : !sums, i32)
        %link = tile.addptr %links, %at : !tile.ptr<i32>, i32
        %next = tile.load %link : !tile.ptr<i32>
        scf.yield %next : i32
      }
    }
  }
  return
}
