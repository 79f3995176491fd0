// RUN: %with-layouts %s | quartile-opt --tilegpu-warm-cache | FileCheck %s

#row = #tilegpu.layout<1x512, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[0, 16], [0, 32], [0, 64], [0, 128], [0, 256]]>
!pointers = tensor<1x512x!tile.ptr<i8>, #row>
!mask = tensor<1x512xi1, #row>
!one = !tilegpu.ring<!lhs>
!two = !tilegpu.ring<!lhs, !lhs>

// Three trips of 16 KiB are prefetched, if the loop has that many.
// CHECK-LABEL: @the_first_trips
// CHECK:       %[[EARLY:.*]] = tilegpu.in_first_wave
// CHECK-NEXT:  scf.if %[[EARLY]]
// CHECK:         scf.for %[[TRIP:.*]] = %c0_i32 to %c3_i32
// CHECK-NEXT:      %[[STEPS:.*]] = arith.muli %[[TRIP]], %arg3
// CHECK-NEXT:      %[[K:.*]] = arith.addi %arg1, %[[STEPS]]
// CHECK-NEXT:      %[[RUNS:.*]] = arith.cmpi slt, %[[K]], %arg2
// CHECK-NEXT:      scf.if %[[RUNS]]
// CHECK-NEXT:        %[[COLUMN:.*]] = arith.addi %[[K]], %[[K]]
// CHECK-NEXT:        tilegpu.tma_prefetch %arg0[%arg1, %[[COLUMN]]]
// CHECK:       tilegpu.ring.acquire
func.func @the_first_trips(%map: !tilegpu.tensor_map, %from: i32, %to: i32, %step: i32)
    attributes {tile.dependent_launch = true} {
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      scf.for %k = %from to %to step %step : i32 {
        %slot, %a = tilegpu.ring.acquire %ring by tma : !one
        %column = arith.addi %k, %k : i32
        tilegpu.tma_load %map[%from, %column] into %a of %slot : !lhs
        tilegpu.ring.commit %ring[%slot] by tma : !one
      }
    }
  }
  return
}

// CHECK-LABEL: @only_what_is_read_once
// CHECK-NOT:   tilegpu.tma_prefetch %arg0
// CHECK:       tilegpu.tma_prefetch %arg1[%arg2, %arg2] policy
// CHECK-NOT:   tilegpu.tma_prefetch
func.func @only_what_is_read_once(%shared: !tilegpu.tensor_map, %own: !tilegpu.tensor_map, %i: i32)
    attributes {tile.dependent_launch = true} {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      %evict_first = arith.constant 0x12F0000000000000 : i64
      %slot, %to:2 = tilegpu.ring.acquire %ring by tma : !two
      tilegpu.tma_load %shared[%i, %i] into %to#0 of %slot : !lhs
      tilegpu.tma_load %own[%i, %i] into %to#1 of %slot policy %evict_first : !lhs
      tilegpu.ring.commit %ring[%slot] by tma : !two
    }
  }
  return
}

// CHECK-LABEL: @not_a_position_from_memory_or_an_earlier_trip
// CHECK-NOT:   tilegpu.in_first_wave
func.func @not_a_position_from_memory_or_an_earlier_trip(%map: !tilegpu.tensor_map,
    %p: !tile.ptr<i32>, %n: i32) attributes {tile.dependent_launch = true} {
  %ring = tilegpu.ring ["a", "b"] : !two
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      %loaded = tile.load %p : !tile.ptr<i32>
      %row = arith.addi %loaded, %n : i32
      %last = scf.for %k = %n to %n step %n iter_args(%carried = %n) -> i32 : i32 {
        %slot, %to:2 = tilegpu.ring.acquire %ring by tma : !two
        tilegpu.tma_load %map[%row, %k] into %to#0 of %slot : !lhs
        tilegpu.tma_load %map[%carried, %k] into %to#1 of %slot : !lhs
        tilegpu.ring.commit %ring[%slot] by tma : !two
        scf.yield %k : i32
      }
    }
  }
  return
}

// CHECK-LABEL: @streaming_loads
// CHECK:       tilegpu.prefetch %{{.*}} if %{{.*}} axis 1
// CHECK-NOT:   tilegpu.prefetch
func.func @streaming_loads(%base: !tile.ptr<i8>, %on: i1) attributes {tile.dependent_launch = true} {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.splat %base : !pointers
      %mask = tile.splat %on : !mask
      %0 = tile.load %p if %mask evict <stream> : !pointers
      %1 = tile.load %p : !pointers
      %2 = arith.addi %0, %1 : tensor<1x512xi8, #row>
      tile.store %p, %2 : !pointers
    }
  }
  return
}

// CHECK-LABEL: @an_ordinary_launch
// CHECK-NOT:   prefetch
func.func @an_ordinary_launch(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["a"] : !one
  tilegpu.roles {
    tilegpu.role "load" warps 1 {
      %slot, %a = tilegpu.ring.acquire %ring by tma : !one
      tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
      tilegpu.ring.commit %ring[%slot] by tma : !one
    }
  }
  return
}
