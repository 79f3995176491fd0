// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-drain-in-pieces --tilegpu-overlap-accumulators --verify-diagnostics | FileCheck %s

#wide = #tilegpu.layout<128x256, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128]]>
!wide = !tilegpu.buffer<128x256xf32, #wide>
!one = !tilegpu.ring<!wide>
!out = !tile.view<2 x f32>
!sum = tensor<128x256xf32>

// Slot 0 is read backwards, and either is released after its first piece.
// CHECK-LABEL: @scales_leave_too_little_room
// CHECK:       %[[RING:.*]] = tilegpu.ring ["sum"] depth 2 overlap 64
// CHECK:       %[[SLOT:.*]], %{{.*}} = tilegpu.ring.wait
// CHECK:       scf.for %[[TRIP:[a-z0-9]*]] =
// CHECK:         %[[POSITION:.*]] = tilegpu.ring.position %[[RING]][%[[SLOT]]]
// CHECK-DAG:     %[[BACK:.*]] = arith.subi %{{.*}}, %[[TRIP]]
// CHECK-DAG:     %[[FIRST:.*]] = arith.cmpi eq, %[[POSITION]], %c0
// CHECK:         %[[PIECE:.*]] = arith.select %[[FIRST]], %[[BACK]], %[[TRIP]]
// CHECK:         arith.muli %[[PIECE]], %c64
// CHECK:         tilegpu.load_tensor
// CHECK:         %[[ONCE:.*]] = arith.cmpi eq, %[[TRIP]], %c0
// CHECK:         scf.if %[[ONCE]]
// CHECK-NEXT:      tilegpu.ring.release %[[RING]][%[[SLOT]]]
// CHECK:         tile.view_store
// CHECK-NOT:   tilegpu.ring.release
func.func @scales_leave_too_little_room(%out: !out, %i: i32, %atoms: !atoms) {
  %scales = tilegpu.alloc "scales" : !lhs_scales
  tilegpu.copy_scales %atoms, %scales : !atoms, !lhs_scales
  %ring = tilegpu.ring ["sum"] : !one
  scf.for %program = %i to %i step %i : i32 {
    %slot, %acc = tilegpu.ring.wait %ring by threads : !one
    // expected-remark @below {{successive accumulators overlap by 64 columns of tensor memory}}
    %0 = tilegpu.load_tensor %acc : !wide -> !sum
    tile.view_store %out[%i, %i], %0 : !out, !sum
    tilegpu.ring.release %ring[%slot] by threads : !one
  }
  return
}

// CHECK-LABEL: @two_slots_fit
// CHECK-NEXT:  tilegpu.ring ["sum"] :
func.func @two_slots_fit(%out: !out, %i: i32) {
  %ring = tilegpu.ring ["sum"] : !one
  scf.for %program = %i to %i step %i : i32 {
    %slot, %acc = tilegpu.ring.wait %ring by threads : !one
    %0 = tilegpu.load_tensor %acc : !wide -> !sum
    tile.view_store %out[%i, %i], %0 : !out, !sum
    tilegpu.ring.release %ring[%slot] by threads : !one
  }
  return
}

// CHECK-LABEL: @one_piece_is_not_enough
// CHECK:       tilegpu.ring ["sum"] :
func.func @one_piece_is_not_enough(%out: !out, %i: i32) {
  %other = tilegpu.ring ["other"] depth 5 : !tilegpu.ring<!acc>
  %held, %buffer = tilegpu.ring.acquire %other by mma : !tilegpu.ring<!acc>
  %ring = tilegpu.ring ["sum"] : !one
  scf.for %program = %i to %i step %i : i32 {
    %slot, %acc = tilegpu.ring.wait %ring by threads : !one
    %0 = tilegpu.load_tensor %acc : !wide -> !sum
    tile.view_store %out[%i, %i], %0 : !out, !sum
    tilegpu.ring.release %ring[%slot] by threads : !one
  }
  return
}
