// RUN: quartile-opt %s --tilegpu-connect-roles --split-input-file --verify-diagnostics | FileCheck %s

#roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"other" warps 4>]

// Only the tile at the edge goes through a ring.
// CHECK-LABEL: @an_edge
// CHECK-NEXT:  %[[RING:.*]] = tilegpu.ring
// CHECK-NOT:   tilegpu.ring
// CHECK:       %[[MADE:.*]] = math.exp
// CHECK-NEXT:  tilegpu.ring.acquire %[[RING]] by threads {tilegpu.role = "other"}
// CHECK-NEXT:  tilegpu.store_shared %[[MADE]]
// CHECK:       %[[READ:.*]] = tilegpu.load_shared
// CHECK-NEXT:  tile.print {{.*}}(%[[READ]]
func.func @an_edge(%x: f32) attributes {tilegpu.roles = #roles} {
  %0 = tile.splat %x {tilegpu.role = "other"} : tensor<16x32xf32>
  %1 = math.exp %0 {tilegpu.role = "other"} : tensor<16x32xf32>
  tile.print "" signed [false] (%1 : tensor<16x32xf32>)
  return
}

// CHECK-LABEL: @a_store_of_its_own
// CHECK-NOT:   tilegpu.ring
func.func @a_store_of_its_own(%p: !tile.ptr<i32>, %q: !tile.ptr<i32>, %x: i32) attributes {tilegpu.roles = #roles} {
  tile.store %p, %x {tilegpu.role = "other"} : !tile.ptr<i32>
  tile.store %q, %x : !tile.ptr<i32>
  return
}

// -----

#roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"other" warps 4>]

func.func @a_race(%p: !tile.ptr<i32>, %x: i32) attributes {tilegpu.roles = #roles} {
  // expected-error @below {{this access by role "other" would race with one by role "compute"}}
  tile.store %p, %x {tilegpu.role = "other"} : !tile.ptr<i32>
  // expected-note @below {{the other access is here}}
  %0 = tile.load %p : !tile.ptr<i32>
  return
}

// -----

#roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"other" warps 4>]

func.func @a_scalar(%p: !tile.ptr<i32>, %x: i32) attributes {tilegpu.roles = #roles} {
  // expected-error @below {{only finished tiles of 8 bits or more pass between roles}}
  %0 = arith.addi %x, %x {tilegpu.role = "other"} : i32
  tile.store %p, %0 : !tile.ptr<i32>
  return
}

// -----

#roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"other" warps 4>]
!buffer = !tilegpu.buffer<2xf32, #tilegpu.layout<2, offset = [[1]]>>

func.func @a_buffer_of_two_roles(%x: tensor<2xf32>) attributes {tilegpu.roles = #roles} {
  // expected-error @below {{all uses of the buffer 'x' must have one role}}
  %buffer = tilegpu.alloc "x" : !buffer
  tilegpu.store_shared %x, %buffer {tilegpu.role = "other"} : tensor<2xf32>, !buffer
  tilegpu.store_shared %x, %buffer : tensor<2xf32>, !buffer
  return
}
