// RUN: %with-layouts %s | quartile-opt --tilegpu-hint-evictions | FileCheck %s

!one = !tilegpu.ring<!lhs>

// The constants are the policies "evict first" and "normal".
// CHECK-LABEL: @read_once_if_the_other_axes_are_short
// CHECK:       %[[Y:.*]] = tile.num_programs 1
// CHECK:       arith.cmpi eq, %[[Y]], %c1
// CHECK:       tile.num_programs 2
// CHECK:       %[[POLICY:.*]] = arith.select %{{.*}}, %c1364590687093260288_i64, %c1152921504606846976_i64
// CHECK-NEXT:  tilegpu.tma_load {{.*}} policy %[[POLICY]]
// CHECK-NEXT:  tilegpu.tma_load {{.*}} policy %arg2
// CHECK-NOT:   policy
// CHECK:       return
func.func @read_once_if_the_other_axes_are_short(%map: !tilegpu.tensor_map, %i: i32, %own: i64) {
  %x = tile.program_id 0
  %y = tile.program_id 1
  %ring = tilegpu.ring ["a"] : !one
  %slot, %to = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%x, %i] into %to of %slot : !lhs
  tilegpu.tma_load %map[%y, %i] into %to of %slot policy %own : !lhs
  tilegpu.tma_load %map[%i, %i] into %to of %slot : !lhs
  tilegpu.tma_load %map[%x, %y] into %to of %slot : !lhs
  return
}

// CHECK-LABEL: @turned_off
// CHECK-NOT:   policy
func.func @turned_off(%map: !tilegpu.tensor_map, %i: i32) attributes {tile.eviction_hints = false} {
  %x = tile.program_id 0
  %y = tile.program_id 1
  %ring = tilegpu.ring ["a"] : !one
  %slot, %to = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%x, %i] into %to of %slot : !lhs
  tilegpu.tma_load %map[%y, %i] into %to of %slot : !lhs
  return
}
