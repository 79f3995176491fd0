// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-form-teams --verify-diagnostics | FileCheck %s

!a = tensor<64x64xf16>
!sum = tensor<64x16xf32>
!out = !tile.view<2 x f32>
#roles = [#tilegpu.role<"compute" warps 8>, #tilegpu.role<"load" warps 1>]

// CHECK-LABEL: @each_team_takes_a_product
// CHECK-SAME:  <"compute" warps 4>, #tilegpu.role<"team 2" warps 4>, #tilegpu.role<"load" warps 1>
// CHECK:       %[[RING:.*]] = tilegpu.ring ["sums of team 2"] depth 1
// CHECK:       %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK:       %[[SUMS:.*]]:2 = scf.for {{.*}} iter_args(%[[OWN:.*]] = %arg3, %[[OTHER:.*]] = %[[ZERO]])
// CHECK-NEXT:  tilegpu.wgmma %arg0, %arg2, %[[OWN]] :
// CHECK-NEXT:  %[[FIRST:.*]] = tilegpu.wgmma_wait
// CHECK-NEXT:  tilegpu.wgmma %arg0, %arg2, %[[OTHER]] {tilegpu.role = "team 2"}
// CHECK-NEXT:  %[[SECOND:.*]] = tilegpu.wgmma_wait {{.*}} {tilegpu.role = "team 2"}
// CHECK-NEXT:  scf.yield %[[FIRST]], %[[SECOND]]
// CHECK:       tilegpu.store_shared %[[SUMS]]#1, {{.*}} {tilegpu.role = "team 2"}
// CHECK:       %[[READ:.*]] = tilegpu.load_shared
// CHECK-NEXT:  %[[TOTAL:.*]] = arith.addf %[[SUMS]]#0, %[[READ]]
// CHECK:       tile.view_store {{.*}}, %[[TOTAL]]
func.func @each_team_takes_a_product(%a: !a, %shared: !lhs64, %b: !rhs, %c: !sum, %out: !out, %n: i32)
    attributes {tilegpu.roles = #roles, tile.num_warps = 8 : i32} {
  // expected-remark @below {{2 teams of 4 warps share each step along K}}
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %1 = tilegpu.wgmma %a, %b, %acc : !a, !rhs, !sum
    %2 = tilegpu.wgmma_wait %1 pending 0 : !sum
    %3 = tilegpu.wgmma %a, %b, %2 : !a, !rhs, !sum
    %4 = tilegpu.wgmma_wait %3 pending 0 : !sum
    scf.yield %4 : !sum
  }
  tile.view_store %out[%n, %n], %0 : !out, !sum
  return
}

// CHECK-LABEL: @ordered_sums
// CHECK-NOT:   "team
func.func @ordered_sums(%a: !a, %shared: !lhs64, %b: !rhs, %c: !sum, %out: !out, %n: i32)
    attributes {tilegpu.roles = #roles, tile.num_warps = 8 : i32, tile.ordered_sums = true} {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %1 = tilegpu.wgmma %a, %b, %acc : !a, !rhs, !sum
    %2 = tilegpu.wgmma_wait %1 pending 0 : !sum
    %3 = tilegpu.wgmma %a, %b, %2 : !a, !rhs, !sum
    %4 = tilegpu.wgmma_wait %3 pending 0 : !sum
    scf.yield %4 : !sum
  }
  tile.view_store %out[%n, %n], %0 : !out, !sum
  return
}

// CHECK-LABEL: @nothing_to_decode
// CHECK-NOT:   "team
func.func @nothing_to_decode(%a: !a, %shared: !lhs64, %b: !rhs, %c: !sum, %out: !out, %n: i32)
    attributes {tilegpu.roles = #roles, tile.num_warps = 8 : i32} {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %1 = tilegpu.wgmma %shared, %b, %acc : !lhs64, !rhs, !sum
    %2 = tilegpu.wgmma_wait %1 pending 0 : !sum
    %3 = tilegpu.wgmma %shared, %b, %2 : !lhs64, !rhs, !sum
    %4 = tilegpu.wgmma_wait %3 pending 0 : !sum
    scf.yield %4 : !sum
  }
  tile.view_store %out[%n, %n], %0 : !out, !sum
  return
}

// CHECK-LABEL: @a_sum_that_is_read_on_the_way
// CHECK-NOT:   "team
func.func @a_sum_that_is_read_on_the_way(%a: !a, %shared: !lhs64, %b: !rhs, %c: !sum, %out: !out, %n: i32)
    attributes {tilegpu.roles = #roles, tile.num_warps = 8 : i32} {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %1 = tilegpu.wgmma %a, %b, %acc : !a, !rhs, !sum
    %2 = tilegpu.wgmma_wait %1 pending 0 : !sum
    %3 = tilegpu.wgmma %a, %b, %2 : !a, !rhs, !sum
    %4 = tilegpu.wgmma_wait %3 pending 0 : !sum
    tile.view_store %out[%k, %n], %2 : !out, !sum
    scf.yield %4 : !sum
  }
  tile.view_store %out[%n, %n], %0 : !out, !sum
  return
}
