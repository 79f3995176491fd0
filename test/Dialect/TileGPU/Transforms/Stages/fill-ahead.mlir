// RUN: %with-layouts %s | quartile-opt --tilegpu-fill-ahead | FileCheck %s

!one = !tilegpu.ring<!lhs>

// Six slots hold three trips, of which one is in use.
// CHECK-LABEL:   @two_fills_a_trip
// CHECK-COUNT-2: tilegpu.ring.commit {{.*}} {tilegpu.stage = "fill"}
// CHECK:         tilegpu.ring.release
// CHECK-NEXT:    tilegpu.stage "fill" ahead 2
func.func @two_fills_a_trip(%n: i32) {
  %ring = tilegpu.ring ["k or v"] depth 6 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by tma : !one
        tilegpu.ring.commit %ring[%0#0] by tma : !one
        %1:2 = tilegpu.ring.wait %ring by mma : !one
        tilegpu.ring.release %ring[%1#0] by mma : !one
        %2:2 = tilegpu.ring.acquire %ring by tma : !one
        tilegpu.ring.commit %ring[%2#0] by tma : !one
        %3:2 = tilegpu.ring.wait %ring by mma : !one
        tilegpu.ring.release %ring[%3#0] by mma : !one
      }
    }
  }
  return
}

// CHECK-LABEL: @a_role_of_its_own_is_ahead_already
// CHECK-NOT:   tilegpu.stage
func.func @a_role_of_its_own_is_ahead_already(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 4 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.wait %ring by mma : !one
        tilegpu.ring.release %ring[%0#0] by mma : !one
      }
    }
    tilegpu.role "load" warps 1 {
      scf.for %i = %n to %n step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by tma : !one
        tilegpu.ring.commit %ring[%0#0] by tma : !one
      }
    }
  }
  return
}
