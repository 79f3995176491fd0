// RUN: %with-layouts %s | quartile-opt --tilegpu-group-copies | FileCheck %s
// RUN: %with-layouts %s | not quartile-opt --tilegpu-group-copies --tilegpu-group-copies 2>&1 | FileCheck %s --check-prefix=TWICE

// TWICE: may be made 'grouped' only by this pass

!one = !tilegpu.ring<!lhs>

// The group of the next trip may run on.
// CHECK-LABEL: @two_trips_ahead
// CHECK:       %[[RING:.*]] = tilegpu.ring ["a"] grouped
// CHECK:       tilegpu.ring.wait %[[RING]] by threads {pending = 1 : i32}
// CHECK:       }
// CHECK-NEXT:  tilegpu.ring.reset %[[RING]]
func.func @two_trips_ahead(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 3 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by copy {tilegpu.stage = "fill"} : !one
        tilegpu.ring.commit %ring[%0#0] by copy {tilegpu.stage = "fill"} : !one
        %1:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.stage "fill" ahead 2
        tilegpu.ring.release %ring[%1#0] by threads : !one
      }
    }
  }
  return
}

// CHECK-LABEL: @the_groups_of_another_ring_count
// CHECK:       tilegpu.ring.wait {{.*}} {pending = 3 : i32}
// CHECK:       tilegpu.ring.wait {{.*}} {pending = 3 : i32}
func.func @the_groups_of_another_ring_count(%n: i32) {
  %k = tilegpu.ring ["k"] depth 3 : !one
  %v = tilegpu.ring ["v"] depth 3 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %k by copy {tilegpu.stage = "k"} : !one
        tilegpu.ring.commit %k[%0#0] by copy {tilegpu.stage = "k"} : !one
        %1:2 = tilegpu.ring.wait %k by threads : !one
        tilegpu.stage "k" ahead 2
        tilegpu.ring.release %k[%1#0] by threads : !one
        %2:2 = tilegpu.ring.acquire %v by copy {tilegpu.stage = "v"} : !one
        tilegpu.ring.commit %v[%2#0] by copy {tilegpu.stage = "v"} : !one
        %3:2 = tilegpu.ring.wait %v by threads : !one
        tilegpu.stage "v" ahead 2
        tilegpu.ring.release %v[%3#0] by threads : !one
      }
    }
  }
  return
}

// No wait shows that the other warps have read the slot.
// CHECK-LABEL: @refilled_straight_after_its_release
// CHECK-NOT:   grouped
// CHECK-NOT:   tilegpu.ring.reset
// CHECK:       return
func.func @refilled_straight_after_its_release(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 2 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by copy {tilegpu.stage = "fill"} : !one
        tilegpu.ring.commit %ring[%0#0] by copy {tilegpu.stage = "fill"} : !one
        %1:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%1#0] by threads : !one
        tilegpu.stage "fill" ahead 2
      }
    }
  }
  return
}

// CHECK-LABEL: @filled_by_another_role
// CHECK-NOT:   grouped
// CHECK:       return
func.func @filled_by_another_role(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 2 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %1:2 = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%1#0] by threads : !one
      }
    }
    tilegpu.role "load" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by copy : !one
        tilegpu.ring.commit %ring[%0#0] by copy : !one
      }
    }
  }
  return
}

// The last trip has no wait for a next one, but its masked fill still runs.
// CHECK-LABEL: @joined_only_by_a_wait_that_is_ahead
// CHECK-NOT:   grouped
// CHECK:       return
func.func @joined_only_by_a_wait_that_is_ahead(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 3 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by copy {tilegpu.stage = "fill"} : !one
        tilegpu.ring.commit %ring[%0#0] by copy {tilegpu.stage = "fill"} : !one
        %1:2 = tilegpu.ring.wait %ring by threads {tilegpu.stage = "read"} : !one
        tilegpu.stage "read" ahead 1
        tilegpu.stage "fill" ahead 2
        tilegpu.ring.release %ring[%1#0] by threads : !one
      }
    }
  }
  return
}
