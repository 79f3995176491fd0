// RUN: %with-layouts %s | quartile-opt --tilegpu-verify-stages --tilegpu-expand-stages \
// RUN:   | FileCheck %s --implicit-check-not=tilegpu.stage

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @loads_are_masked_and_queued
// CHECK:       %[[RUNS:.*]] = arith.cmpi slt
// CHECK:       %[[FIRST:.*]] = tile.load %{{.*}} if %[[RUNS]]
// CHECK:       %[[SECOND:.*]] = tile.load %{{.*}} if
// CHECK:       scf.for {{.*}}, %[[DUE:[a-z0-9]+]] = %[[FIRST]], %[[NEXT:[a-z0-9]+]] = %[[SECOND]])
// CHECK:         tile.print {{.*}}(%[[DUE]]
// CHECK:         %[[NEW:.*]] = tile.load %{{.*}} if
// CHECK:         scf.yield {{.*}}, %[[NEXT]], %[[NEW]]
func.func @loads_are_masked_and_queued(%n: i32, %m: i32, %base: !tile.ptr<f32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        %p = tile.addptr %base, %i : !tile.ptr<f32>, i32
        %x = tile.load %p {tilegpu.stage = "a"} : !tile.ptr<f32>
        tile.print "" signed [false] (%x : f32)
        tilegpu.stage "a" ahead 2
      }
    }
  }
  return
}

// CHECK-LABEL:   @fills_are_skipped
// CHECK:         scf.for {{.*}} to %c2_i32
// CHECK-NEXT:      scf.if
// CHECK:         scf.for
// CHECK-NEXT:      tilegpu.ring.wait
// CHECK-NEXT:      tilegpu.ring.release
// CHECK-NEXT:      scf.if
// CHECK-NEXT:        tilegpu.ring.acquire
func.func @fills_are_skipped(%n: i32, %m: i32) {
  %ring = tilegpu.ring ["a"] depth 2 : !one
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        %0:2 = tilegpu.ring.acquire %ring by tma {tilegpu.stage = "a"} : !one
        tilegpu.ring.commit %ring[%0#0] by tma {tilegpu.stage = "a"} : !one
        %1:2 = tilegpu.ring.wait %ring by mma : !one
        tilegpu.ring.release %ring[%1#0] by mma : !one
        tilegpu.stage "a" ahead 2
      }
    }
  }
  return
}

// The next trip's first product is done while this trip's second still runs.
// CHECK-LABEL: @products_are_peeled
// CHECK:       scf.if
// CHECK:         %[[FIRST:.*]] = tilegpu.wgmma_wait
// CHECK:         %[[LAST:.*]]:3 = scf.for {{.*}}, %[[DUE:[a-z0-9]+]] = %[[FIRST]])
// CHECK-NEXT:      %[[NEXT:.*]] = tilegpu.wgmma
// CHECK-NEXT:      %[[OWN:.*]] = tilegpu.wgmma {{.*}}, %[[DUE]]
// CHECK-NEXT:      tilegpu.wgmma_wait %[[NEXT]] pending 1
// CHECK-NEXT:      tilegpu.wgmma_wait %[[OWN]] pending 0
// CHECK:         tilegpu.wgmma {{.*}}, %[[LAST]]#2
// CHECK-NEXT:    tilegpu.wgmma_wait
// CHECK-NEXT:  }
func.func @products_are_peeled(%n: i32, %m: i32, %a: !lhs64, %b: !rhs, %c: !sums) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %m step %n : i32 {
        tilegpu.stage "a" ahead 1
        %0 = tilegpu.wgmma %a, %b, %c {tilegpu.stage = "a"} : !lhs64, !rhs, !sums
        %1 = tilegpu.wgmma_wait %0 pending 0 {tilegpu.stage = "b"} : !sums
        %2 = tilegpu.wgmma %a, %b, %1 : !lhs64, !rhs, !sums
        tilegpu.stage "b" ahead 1
        %3 = tilegpu.wgmma_wait %2 pending 0 : !sums
      }
    }
  }
  return
}
