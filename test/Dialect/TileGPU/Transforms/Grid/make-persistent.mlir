// RUN: %with-layouts %s | quartile-opt --tilegpu-make-persistent --verify-diagnostics | FileCheck %s

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @declarations_stay_outside
// CHECK:       arith.addi %arg1, %arg1
// CHECK:       tilegpu.tensor_map
// CHECK:       tilegpu.ring
// CHECK:       %[[X:.*]] = tile.num_programs 0
// CHECK:       %[[FIRST:.*]] = tilegpu.cluster_id
// CHECK:       %[[STEP:.*]] = tilegpu.num_clusters
// CHECK:       scf.for %{{.*}} = %[[FIRST]] to %{{.*}} step %[[STEP]]
// CHECK:         %[[BAND:.*]] = arith.muli %{{.*}}, %c8
// CHECK:         %[[LEFT:.*]] = arith.subi %[[X]], %[[BAND]]
// CHECK:         %[[WIDTH:.*]] = arith.minsi %c8_i32, %[[LEFT]]
// CHECK:         %[[Y:.*]] = arith.divui %{{.*}}, %[[WIDTH]]
// CHECK:         %[[WITHIN:.*]] = arith.remui %{{.*}}, %[[WIDTH]]
// CHECK:         %[[ROW:.*]] = arith.addi %[[BAND]], %[[WITHIN]]
// CHECK-NOT:     tile.program_id
// CHECK:         tilegpu.tma_load %{{.*}}[%[[ROW]], %[[Y]]]
// CHECK:       } {tilegpu.trips = #tilegpu.trips<programs>}
// expected-remark @below {{each CTA runs one program after another}}
func.func @declarations_stay_outside(%p: !tile.ptr<f16>, %n: i32, %pitch: i64) attributes {tile.persistent = true} {
  %x = tile.program_id 0
  %y = tile.program_id 1
  %rows = arith.addi %n, %n : i32
  %map = tilegpu.tensor_map %p[%rows, %n] strides [%pitch] box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
  %ring = tilegpu.ring ["a"] : !one
  %slot, %to = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%x, %y] into %to of %slot : !lhs
  return
}

// CHECK-LABEL: @advice
// CHECK-NOT:   tilegpu.num_clusters
// CHECK:       tilegpu.advise_persistence
func.func @advice(%map: !tilegpu.tensor_map, %n: i32) {
  %ring = tilegpu.ring ["a"] : !one
  scf.for %k = %n to %n step %n : i32 {
    %slot, %to = tilegpu.ring.acquire %ring by tma : !one
    tilegpu.tma_load %map[%k, %k] into %to of %slot : !lhs
  }
  return
}

// CHECK-LABEL: @turned_off
// CHECK-NOT:   {{advise_persistence|num_clusters}}
func.func @turned_off(%map: !tilegpu.tensor_map, %n: i32) attributes {tile.persistent = false} {
  %ring = tilegpu.ring ["a"] : !one
  scf.for %k = %n to %n step %n : i32 {
    %slot, %to = tilegpu.ring.acquire %ring by tma : !one
    tilegpu.tma_load %map[%k, %k] into %to of %slot : !lhs
  }
  return
}

func.func @programs_of_different_lengths(%map: !tilegpu.tensor_map, %n: i32) {
  %ring = tilegpu.ring ["a"] : !one
  %x = tile.program_id 0
  scf.for %k = %n to %x step %n : i32 {
    %slot, %to = tilegpu.ring.acquire %ring by tma : !one
    tilegpu.tma_load %map[%k, %k] into %to of %slot : !lhs
  }
  return
}

func.func @programs_that_may_wait_for_each_other(%map: !tilegpu.tensor_map, %p: !tile.ptr<i32>, %n: i32) {
  %ring = tilegpu.ring ["a"] : !one
  scf.for %k = %n to %n step %n : i32 {
    %slot, %to = tilegpu.ring.acquire %ring by tma : !one
    tilegpu.tma_load %map[%k, %k] into %to of %slot : !lhs
  }
  %0 = tile.atomic_rmw <add> <release> <gpu> %p, %n : !tile.ptr<i32>
  return
}

func.func @a_ring_that_would_need_more_slots(%map: !tilegpu.tensor_map, %n: i32) {
  %ring = tilegpu.ring ["a"] : !one
  %slot, %to = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%n, %n] into %to of %slot : !lhs
  return
}

func.func @no_tma() {
  return
}
