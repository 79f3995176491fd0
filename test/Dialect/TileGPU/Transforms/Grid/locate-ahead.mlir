// RUN: %with-layouts %s | quartile-opt --tilegpu-locate-ahead | FileCheck %s

// CHECK-LABEL: @the_first_tile_is_found_in_front
// CHECK:       %[[LAST:.*]] = arith.subi %arg2
// CHECK:       %[[PROGRAM:.*]] = arith.minsi %arg1, %[[LAST]]
// CHECK:       %[[FIRST:.*]] = arith.divui %[[PROGRAM]], %arg3
// CHECK:       scf.for %[[NUMBER:.*]] = {{.*}} iter_args(%[[ROW:.*]] = %[[FIRST]])
// CHECK:         tilegpu.tma_load %arg0[%[[ROW]], %arg3]
// CHECK:         %[[NEXT:.*]] = arith.addi %[[NUMBER]], %arg3
// CHECK:         %[[EXISTING:.*]] = arith.minsi %[[NEXT]], %[[LAST]]
// CHECK:         %[[FOUND:.*]] = arith.divui %[[EXISTING]], %arg3
// CHECK:         scf.yield %[[FOUND]]
// CHECK-NEXT:  trips<programs>
func.func @the_first_tile_is_found_in_front(%map: !tilegpu.tensor_map, %first: i32, %count: i32, %n: i32) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  tilegpu.roles columns 32 {
    tilegpu.role "load" warps 1 {
      scf.for %number = %first to %count step %n : i32 {
        %row = arith.divui %number, %n : i32
        %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
        tilegpu.tma_load %map[%row, %n] into %a of %slot : !lhs
        tilegpu.ring.commit %ring[%slot] by tma : !tilegpu.ring<!lhs>
      } {tilegpu.trips = #tilegpu.trips<programs>}
    }
  }
  return
}
