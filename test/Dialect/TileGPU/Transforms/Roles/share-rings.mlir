// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-share-rings | FileCheck %s

!a = tensor<128x64xf16>
!one = !tilegpu.ring<!lhs>
#roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"transform" warps 4>]

// CHECK-LABEL: @release_after_the_last_read
// CHECK:       tilegpu.load_shared
// CHECK-NEXT:  tilegpu.ring.release
// CHECK-NEXT:  arith.negf
func.func @release_after_the_last_read(%i: i32) attributes {tilegpu.roles = #roles} {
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
func.func @a_wgmma_reads_until_its_wait(%a: !lhs64, %c: !sums) attributes {tilegpu.roles = #roles} {
  %ring = tilegpu.ring ["b"] : !tilegpu.ring<!rhs>
  %slot, %b = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!rhs>
  %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
  %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
  %2 = arith.negf %1 : !sums
  tilegpu.ring.release %ring[%slot] by mma : !tilegpu.ring<!rhs>
  return
}

// The kernel must not end while the ring is being filled.
// CHECK-LABEL: @an_unread_ring_keeps_one_wait
// CHECK:       tilegpu.ring.wait {{.*}} {tilegpu.role = "compute"}
// CHECK-NEXT:  tilegpu.ring.release
// CHECK-NEXT:  return
func.func @an_unread_ring_keeps_one_wait() attributes {tilegpu.roles = #roles} {
  %ring = tilegpu.ring ["a"] : !one
  %0:2 = tilegpu.ring.wait %ring by mma : !one
  %1:2 = tilegpu.ring.wait %ring by threads : !one
  tilegpu.ring.release %ring[%0#0] by mma : !one
  tilegpu.ring.release %ring[%1#0] by threads : !one
  return
}

// CHECK-LABEL: @rings_with_different_consumers
// CHECK:       tilegpu.ring ["second"]
func.func @rings_with_different_consumers() attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads : !one
  tilegpu.ring.commit %first[%0#0] by threads : !one
  %1:2 = tilegpu.ring.wait %first by threads : !one
  %x = tilegpu.load_shared %1#1 : !lhs -> !a
  tilegpu.ring.release %first[%1#0] by threads : !one
  %2:2 = tilegpu.ring.acquire %second by threads : !one
  tilegpu.ring.commit %second[%2#0] by threads : !one
  %3:2 = tilegpu.ring.wait %second by threads : !one
  %y = tilegpu.load_shared %3#1 : !lhs -> !a
  tilegpu.ring.release %second[%3#0] by threads : !one
  tile.print "" signed [false] (%x : !a)
  tile.print "" signed [false] {tilegpu.role = "transform"} (%y : !a)
  return
}

// CHECK-LABEL:   @rings_that_take_turns
// CHECK-NEXT:    %[[RING:.*]] = tilegpu.ring ["first or second"]
// CHECK-COUNT-2: tilegpu.ring.acquire %[[RING]]
func.func @rings_that_take_turns() attributes {tilegpu.roles = #roles} {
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
func.func @rings_in_use_together() attributes {tilegpu.roles = #roles} {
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
func.func @rings_of_different_roles() attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads {tilegpu.role = "transform"} : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  return
}

// CHECK-LABEL: @a_ring_that_was_in_use_before
// CHECK:       tilegpu.ring ["second"]
func.func @a_ring_that_was_in_use_before() attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by threads : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  tilegpu.ring.commit %first[%0#0] by threads : !one
  tilegpu.ring.commit %second[%1#0] by threads : !one
  %2:2 = tilegpu.ring.acquire %second by threads : !one
  return
}

// CHECK-LABEL:   @loops_that_take_turns
// CHECK-NEXT:    %[[RING:.*]] = tilegpu.ring ["a or others"]
// CHECK-COUNT-3: tilegpu.ring.acquire %[[RING]] by tma
func.func @loops_that_take_turns(%n: i32) attributes {tilegpu.roles = #roles} {
  %a = tilegpu.ring ["a"] : !one
  %b = tilegpu.ring ["b"] : !one
  %c = tilegpu.ring ["c"] : !one
  scf.for %i = %n to %n step %n : i32 {
    %0:2 = tilegpu.ring.acquire %a by tma : !one
    tilegpu.ring.commit %a[%0#0] by tma : !one
  }
  scf.for %i = %n to %n step %n : i32 {
    %0:2 = tilegpu.ring.acquire %b by tma : !one
    tilegpu.ring.commit %b[%0#0] by tma : !one
  }
  %0:2 = tilegpu.ring.acquire %c by tma : !one
  tilegpu.ring.commit %c[%0#0] by tma : !one
  return
}

// CHECK-LABEL: @a_slot_held_across_a_loop
// CHECK:       tilegpu.ring ["inner"]
func.func @a_slot_held_across_a_loop(%n: i32) attributes {tilegpu.roles = #roles} {
  %outer = tilegpu.ring ["outer"] : !one
  %inner = tilegpu.ring ["inner"] : !one
  %0:2 = tilegpu.ring.acquire %outer by tma : !one
  scf.for %i = %n to %n step %n : i32 {
    %1:2 = tilegpu.ring.acquire %inner by tma : !one
    tilegpu.ring.commit %inner[%1#0] by tma : !one
  }
  tilegpu.ring.commit %outer[%0#0] by tma : !one
  return
}

// CHECK-LABEL: @rings_of_different_agents
// CHECK:       tilegpu.ring ["second"]
func.func @rings_of_different_agents() attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] : !one
  %0:2 = tilegpu.ring.acquire %first by tma : !one
  %1:2 = tilegpu.ring.acquire %second by threads : !one
  return
}

// CHECK-LABEL: @a_ring_with_a_depth_of_its_own
// CHECK:       tilegpu.ring ["second"]
func.func @a_ring_with_a_depth_of_its_own() attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["first"] : !one
  %second = tilegpu.ring ["second"] depth 2 : !one
  %0:2 = tilegpu.ring.acquire %first by tma : !one
  %1:2 = tilegpu.ring.acquire %second by tma : !one
  return
}

// CHECK-LABEL: @a_ring_that_is_declared_in_a_branch
// CHECK:       tilegpu.ring ["second"]
func.func @a_ring_that_is_declared_in_a_branch(%is: i1) attributes {tilegpu.roles = #roles} {
  scf.if %is {
    %first = tilegpu.ring ["first"] : !one
    %0:2 = tilegpu.ring.acquire %first by tma : !one
  }
  %second = tilegpu.ring ["second"] : !one
  %1:2 = tilegpu.ring.acquire %second by tma : !one
  return
}

// Each wait answers a fill of its own, so one that reads nothing stays too.
// CHECK-LABEL:   @every_turn_in_place_stays
// CHECK-COUNT-2: tilegpu.ring.wait
func.func @every_turn_in_place_stays(%x: !rows) attributes {tilegpu.roles = #roles} {
  %ring = tilegpu.ring ["sum"] in_place depth 1 : !tilegpu.ring<!acc>
  %0:2 = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!acc>
  tilegpu.store_tensor %x, %0#1 : !rows, !acc
  tilegpu.ring.release %ring[%0#0] by threads : !tilegpu.ring<!acc>
  %1:2 = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!acc>
  tilegpu.ring.release %ring[%1#0] by threads : !tilegpu.ring<!acc>
  return
}

// Two slots of each would not fit.
// CHECK-LABEL: @large_rings_of_different_types
// CHECK-NEXT:  tilegpu.ring {{.*}} overlays [4] :
// CHECK-NOT:   tilegpu.ring [
!four = !tilegpu.ring<!lhs, !lhs, !lhs, !lhs>
!three = !tilegpu.ring<!lhs, !lhs, !lhs_fp4>
func.func @large_rings_of_different_types(%n: i32) attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["a", "b", "c", "d"] : !four
  %second = tilegpu.ring ["e", "f", "g"] : !three
  scf.for %i = %n to %n step %n : i32 {
    %0:5 = tilegpu.ring.acquire %first by tma : !four
    tilegpu.ring.commit %first[%0#0] by tma : !four
  }
  %1:4 = tilegpu.ring.acquire %second by tma : !three
  tilegpu.ring.commit %second[%1#0] by tma : !three
  return
}

// Two slots of each would fit, but only one side runs.
// CHECK-LABEL: @rings_on_either_side_of_a_branch
// CHECK-NEXT:  tilegpu.ring {{.*}} overlays [1] :
// CHECK-NOT:   tilegpu.ring [
!small = !tilegpu.ring<!lhs_fp4>
func.func @rings_on_either_side_of_a_branch(%which: i1) attributes {tilegpu.roles = #roles} {
  %first = tilegpu.ring ["a"] : !one
  %second = tilegpu.ring ["b"] : !small
  scf.if %which {
    %0:2 = tilegpu.ring.acquire %first by tma : !one
    tilegpu.ring.commit %first[%0#0] by tma : !one
  } else {
    %1:2 = tilegpu.ring.acquire %second by tma : !small
    tilegpu.ring.commit %second[%1#0] by tma : !small
  }
  return
}
