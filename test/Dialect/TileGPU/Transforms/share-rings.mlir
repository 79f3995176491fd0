// RUN: %with-layouts %s | quartile-opt --tilegpu-share-rings | FileCheck %s

!a = tensor<128x64xf16>
!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @release_after_the_last_read
// CHECK:       tilegpu.load_shared
// CHECK-NEXT:  tilegpu.ring.release
// CHECK-NEXT:  arith.negf
func.func @release_after_the_last_read(%i: i32) {
  %ring = tilegpu.ring ["a"] : !one
  %slot, %in = tilegpu.ring.wait %ring by threads : !one
  %half = tilegpu.buffer.slice %in[%i, %i] : !lhs -> !lhs64
  %0 = tilegpu.load_shared %half : !lhs64 -> !fragments
  %1 = arith.negf %0 : !fragments
  tilegpu.ring.release %ring[%slot] by threads : !one
  return
}

// CHECK-LABEL: @a_wgmma_reads_until_its_wait
// CHECK:       tilegpu.wgmma_wait
// CHECK-NEXT:  tilegpu.ring.release
func.func @a_wgmma_reads_until_its_wait(%a: !lhs64, %c: !sums) {
  %ring = tilegpu.ring ["b"] : !tilegpu.ring<!rhs>
  %slot, %b = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!rhs>
  %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
  %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
  %2 = arith.negf %1 : !sums
  tilegpu.ring.release %ring[%slot] by mma : !tilegpu.ring<!rhs>
  return
}

// CHECK-LABEL: @an_unread_slot_is_not_waited_for
// CHECK-NOT:   tilegpu.ring.{{wait|release}}
func.func @an_unread_slot_is_not_waited_for() {
  %ring = tilegpu.ring ["a"] : !one
  %slot, %in = tilegpu.ring.wait %ring by threads : !one
  tilegpu.ring.release %ring[%slot] by threads : !one
  return
}

// CHECK-LABEL:   @rings_that_take_turns
// CHECK-NEXT:    %[[RING:.*]] = tilegpu.ring ["first"]
// CHECK-COUNT-2: tilegpu.ring.acquire %[[RING]]
func.func @rings_that_take_turns() {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads : !one
  tilegpu.ring.commit %first[%0#0] by threads : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  tilegpu.ring.commit %second[%1#0] by threads : !one
  return
}

// CHECK-LABEL: @rings_in_use_together
// CHECK:       tilegpu.ring ["second"]
func.func @rings_in_use_together() {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  tilegpu.ring.commit %first[%0#0] by threads : !one
  tilegpu.ring.commit %second[%1#0] by threads : !one
  return
}

// CHECK-LABEL: @rings_of_different_roles
// CHECK:       tilegpu.ring ["second"]
func.func @rings_of_different_roles() {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads {tilegpu.role = "transform"} : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  return
}

// CHECK-LABEL: @a_ring_that_was_in_use_before
// CHECK:       tilegpu.ring ["second"]
func.func @a_ring_that_was_in_use_before() {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  tilegpu.ring.commit %first[%0#0] by threads : !one
  tilegpu.ring.commit %second[%1#0] by threads : !one
  %2:2 = tilegpu.ring.acquire %second by threads : !one
  return
}
