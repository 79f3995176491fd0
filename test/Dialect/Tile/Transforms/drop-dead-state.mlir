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
