// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-assign-roles --verify-diagnostics | FileCheck %s

!a = tensor<128x64xf16>
!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @no_dot
// CHECK-SAME:  tilegpu.roles = [#tilegpu.role<"compute" warps 2>]
func.func @no_dot() attributes {tile.num_warps = 2 : i32} {
  return
}

// CHECK-LABEL: @tma_goes_to_load
// CHECK-SAME:  "load" warps 1
// CHECK:       tilegpu.ring.acquire {{.*}} {tilegpu.role = "load"}
// CHECK-NEXT:  tilegpu.tma_load {{.*}} {tilegpu.role = "load"}
// CHECK-NEXT:  tilegpu.ring.commit {{.*}} {tilegpu.role = "load"}
// CHECK-NEXT:  tilegpu.ring.wait %{{.*}} by threads :
func.func @tma_goes_to_load(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["a"] : !one
  %empty, %to = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%i, %i] into %to of %empty : !lhs
  tilegpu.ring.commit %ring[%empty] by tma : !one
  %full, %from = tilegpu.ring.wait %ring by threads : !one
  return
}

// CHECK-LABEL: @staging_goes_to_transform
// CHECK:       tilegpu.store_shared {{.*}} {tilegpu.role = "transform"}
func.func @staging_goes_to_transform(%p: tensor<128x64x!tile.ptr<f16>>) {
  %ring = tilegpu.ring ["a"] : !one
  %a = tile.load %p : tensor<128x64x!tile.ptr<f16>>
  %slot, %to = tilegpu.ring.acquire %ring by threads : !one
  tilegpu.store_shared %a, %to : !a, !lhs
  return
}

// CHECK-LABEL: @memory_that_changes_is_staged_by_compute
// CHECK-NOT:   {{transform|tilegpu.role =}}
func.func @memory_that_changes_is_staged_by_compute(%p: tensor<128x64x!tile.ptr<f16>>) {
  %ring = tilegpu.ring ["a"] : !one
  %a = tile.load %p : tensor<128x64x!tile.ptr<f16>>
  %slot, %to = tilegpu.ring.acquire %ring by threads : !one
  tilegpu.store_shared %a, %to : !a, !lhs
  tile.store %p, %a : tensor<128x64x!tile.ptr<f16>>
  return
}

// CHECK-LABEL: @the_tensor_core_goes_to_mma
// CHECK:       tilegpu.copy_scales {{.*}} {tilegpu.role = "mma"}
// CHECK:       tilegpu.mma {{.*}} {tilegpu.role = "mma"}
func.func @the_tensor_core_goes_to_mma(%a: !lhs, %b: !rhs, %from: !atoms, %to: !lhs_scales, %p: i1) {
  %ring = tilegpu.ring ["sum"] : !tilegpu.ring<!acc>
  %slot, %acc = tilegpu.ring.acquire %ring by mma : !tilegpu.ring<!acc>
  tilegpu.copy_scales %from, %to : !atoms, !lhs_scales
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  return
}

// CHECK-LABEL: @one_bound_mma_binds_them_all
// CHECK-NOT:   tilegpu.role =
func.func @one_bound_mma_binds_them_all(%a: !lhs, %b: !rhs, %flag: !tile.ptr<i8>, %p: i1) {
  %ring = tilegpu.ring ["sum"] : !tilegpu.ring<!acc>
  %slot, %acc = tilegpu.ring.acquire %ring by mma : !tilegpu.ring<!acc>
  tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  %byte = tile.load %flag volatile : !tile.ptr<i8>
  %again = arith.trunci %byte : i8 to i1
  scf.if %again {
    tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
  }
  return
}

// CHECK-LABEL: @switched_off
// CHECK-NOT:   {{"load"|tilegpu.role =}}
func.func @switched_off() attributes {tile.no_warp_specialize} {
  %ring = tilegpu.ring ["a"] : !one
  %slot, %to = tilegpu.ring.acquire %ring by tma : !one
  return
}

// CHECK-LABEL: @dots_need_a_warpgroup
// CHECK-SAME:  "compute" warps 4
// expected-remark @below {{the dots run on 4 warps, as 1 do not suit them}}
func.func @dots_need_a_warpgroup(%acc: !acc) attributes {tile.num_warps = 1 : i32} {
  %0 = tilegpu.load_tensor %acc : !acc -> tensor<128x16xf32>
  return
}

// CHECK-LABEL: @stores_get_a_warp_beside_the_loader
// CHECK:       tilegpu.store_shared %{{[a-z_0-9]*}}, %{{[a-z_0-9]*}} :
// CHECK:       tilegpu.tma_store {{.*}} {tilegpu.role = "store"}
func.func @stores_get_a_warp_beside_the_loader(%map: !tilegpu.tensor_map, %i: i32, %x: !a) {
  %in = tilegpu.ring ["a"] : !one
  %out = tilegpu.ring ["c"] : !one
  %slot, %a = tilegpu.ring.acquire %in by tma : !one
  %empty, %to = tilegpu.ring.acquire %out by threads : !one
  tilegpu.store_shared %x, %to : !a, !lhs
  %full, %from = tilegpu.ring.wait %out by tma : !one
  tilegpu.tma_store %map[%i, %i] from %from of %full : !lhs
  return
}

// CHECK-LABEL: @stores_alone_get_no_role
// CHECK-NOT:   "store"
func.func @stores_alone_get_no_role(%map: !tilegpu.tensor_map, %i: i32) {
  %out = tilegpu.ring ["c"] : !one
  %full, %from = tilegpu.ring.wait %out by tma : !one
  tilegpu.tma_store %map[%i, %i] from %from of %full : !lhs
  return
}
