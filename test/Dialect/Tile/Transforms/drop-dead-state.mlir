// RUN: quartile-opt %s --tile-drop-dead-state | FileCheck %s

!pointer = !tile.ptr<f32>

// CHECK-LABEL: @one_pointer_is_dead
// CHECK-NEXT:  tile.require_non_negative
// CHECK-NEXT:  scf.for {{.*}} iter_args(%{{[a-z0-9]*}} = %arg1)
func.func @one_pointer_is_dead(%dead: !pointer, %live: !pointer, %n: i64, %end: i64, %x: f32) {
  tile.require_non_negative %n
  tile.require_non_negative %n
  %0:2 = scf.for %i = %n to %end step %n iter_args(%p = %dead, %q = %live)
      -> (!pointer, !pointer) : i64 {
    tile.store %q, %x : !pointer
    %1 = tile.addptr %p, %n : !pointer, i64
    %2 = tile.addptr %q, %n : !pointer, i64
    scf.yield %1, %2 : !pointer, !pointer
  }
  return
}

// CHECK-LABEL: @a_sum_through_two_loops_is_dead
// CHECK-NOT:   {{iter_args|arith.addf|poison}}
// CHECK:       tile.store
// CHECK-NOT:   arith.addf
func.func @a_sum_through_two_loops_is_dead(%p: !pointer, %n: i64, %end: i64, %x: f32) {
  %0 = scf.for %i = %n to %end step %n iter_args(%outer = %x) -> f32 : i64 {
    %1 = scf.for %j = %n to %end step %n iter_args(%inner = %outer) -> f32 : i64 {
      tile.store %p, %x : !pointer
      %2 = arith.addf %inner, %x : f32
      scf.yield %2 : f32
    }
    scf.yield %1 : f32
  }
  return
}
