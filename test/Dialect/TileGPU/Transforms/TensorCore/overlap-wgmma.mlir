// RUN: %with-layouts %s | quartile-opt --tilegpu-overlap-wgmma | FileCheck %s

!one = !tilegpu.ring<!rhs>

// CHECK-LABEL: @in_a_row
// CHECK:       %[[SLOT:.*]], %{{.*}} = tilegpu.ring.wait
// CHECK:       tilegpu.wgmma_wait %{{.*}} pending 1
// CHECK-NEXT:  tilegpu.wgmma
// CHECK-NEXT:  tilegpu.wgmma_wait %{{.*}} pending 0
// CHECK-NEXT:  tilegpu.ring.release %{{.*}}[%[[SLOT]]]
func.func @in_a_row(%a: !lhs64, %other: !rhs, %c: !sums) -> !sums {
  %ring = tilegpu.ring ["b"] : !one
  %slot, %b = tilegpu.ring.wait %ring by mma : !one
  %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
  %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
  tilegpu.ring.release %ring[%slot] by mma : !one
  %2 = tilegpu.wgmma %a, %other, %1 : !lhs64, !rhs, !sums
  %3 = tilegpu.wgmma_wait %2 pending 0 : !sums
  return %3 : !sums
}

// CHECK-LABEL: @across_trips
// CHECK:       %[[NONE:.*]] = tilegpu.ring.no_slot
// CHECK:       %[[LAST:.*]]:2 = scf.for {{.*}}, %[[PREVIOUS:.*]] = %[[NONE]])
// CHECK-NEXT:    %[[SLOT:.*]], %{{.*}} = tilegpu.ring.wait
// CHECK:         tilegpu.wgmma_wait %{{.*}} pending 1
// CHECK-NEXT:    tilegpu.ring.release %{{.*}}[%[[PREVIOUS]]]
// CHECK-NEXT:    scf.yield %{{.*}}, %[[SLOT]]
// CHECK:       %[[SUM:.*]] = tilegpu.wgmma_wait %[[LAST]]#0 pending 0
// CHECK-NEXT:  tilegpu.ring.release %{{.*}}[%[[LAST]]#1]
// CHECK-NEXT:  return %[[SUM]]
func.func @across_trips(%a: !lhs64, %c: !sums, %n: i32) -> !sums {
  %ring = tilegpu.ring ["b"] : !one
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
    %slot, %b = tilegpu.ring.wait %ring by mma : !one
    %0 = tilegpu.wgmma %a, %b, %acc : !lhs64, !rhs, !sums
    %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
    tilegpu.ring.release %ring[%slot] by mma : !one
    scf.yield %1 : !sums
  }
  return %sum : !sums
}

// CHECK-LABEL: @the_sum_is_read_in_the_loop
// CHECK-NOT:   pending 1
func.func @the_sum_is_read_in_the_loop(%a: !lhs64, %b: !rhs, %c: !sums, %n: i32) -> !sums {
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
    %negated = arith.negf %acc : !sums
    %0 = tilegpu.wgmma %a, %b, %negated : !lhs64, !rhs, !sums
    %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
    scf.yield %1 : !sums
  }
  return %sum : !sums
}

// CHECK-LABEL: @the_next_trip_overwrites_the_left_factor
// CHECK-NOT:   pending 1
func.func @the_next_trip_overwrites_the_left_factor(%from: !lhs64, %b: !rhs, %c: !sums, %n: i32) -> !sums {
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
    %a = tilegpu.load_shared %from : !lhs64 -> !fragments
    %0 = tilegpu.wgmma %a, %b, %acc : !fragments, !rhs, !sums
    %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
    scf.yield %1 : !sums
  }
  return %sum : !sums
}

// The next trip would wait for the slot that this one still holds.
// CHECK-LABEL: @a_ring_of_one_slot
// CHECK-NOT:   pending 1
func.func @a_ring_of_one_slot(%a: !lhs64, %c: !sums, %n: i32) -> !sums {
  %ring = tilegpu.ring ["b"] depth 1 : !one
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sums : i32 {
    %slot, %b = tilegpu.ring.wait %ring by mma : !one
    %0 = tilegpu.wgmma %a, %b, %acc : !lhs64, !rhs, !sums
    %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
    tilegpu.ring.release %ring[%slot] by mma : !one
    scf.yield %1 : !sums
  }
  return %sum : !sums
}

// The second fill in between needs the slot that the first wgmma reads.
// CHECK-LABEL: @more_fills_than_free_slots
// CHECK-NOT:   pending 1
func.func @more_fills_than_free_slots(%a: !lhs64, %c: !sums) -> !sums {
  %ring = tilegpu.ring ["b"] depth 2 : !one
  %first, %b = tilegpu.ring.wait %ring by mma : !one
  %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
  %1 = tilegpu.wgmma_wait %0 pending 0 : !sums
  tilegpu.ring.release %ring[%first] by mma : !one
  %second, %unread = tilegpu.ring.wait %ring by mma : !one
  tilegpu.ring.release %ring[%second] by mma : !one
  %third, %d = tilegpu.ring.wait %ring by mma : !one
  %2 = tilegpu.wgmma %a, %d, %1 : !lhs64, !rhs, !sums
  %3 = tilegpu.wgmma_wait %2 pending 0 : !sums
  tilegpu.ring.release %ring[%third] by mma : !one
  return %3 : !sums
}
