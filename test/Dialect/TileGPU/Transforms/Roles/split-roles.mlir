// RUN: %with-layouts %s | quartile-opt --tilegpu-split-roles --split-input-file --verify-diagnostics | FileCheck %s

!a = tensor<128x64xf16>
!one = !tilegpu.ring<!lhs>

// Both roles get the loop, but only one needs the value that it carries. The
// wait and release go where the slot is read.
// CHECK-LABEL: @producer_and_consumer
// CHECK-NOT:   tilegpu.roles =
// CHECK:       tilegpu.ring ["a"]
// CHECK:       tilegpu.role "compute" warps 4 {
// CHECK-NEXT:    scf.for {{.*}} iter_args
// CHECK-NEXT:      tilegpu.ring.wait
// CHECK-NEXT:      tilegpu.load_shared
// CHECK-NEXT:      tilegpu.ring.release
// CHECK:         tile.view_store
// CHECK:       tilegpu.role "load" warps 1 {
// CHECK-NEXT:    scf.for %{{.*}} step %{{[a-z0-9]*}} : i32 {
// CHECK-NEXT:      tilegpu.ring.acquire %{{.*}} by tma :
// CHECK-NEXT:      tilegpu.tma_load
// CHECK-NEXT:      tilegpu.ring.commit
// CHECK-NEXT:    }
// CHECK-NEXT:  }
func.func @producer_and_consumer(%map: !tilegpu.tensor_map, %out: !tile.view<2 x f16>, %start: !a,
    %from: i32, %to: i32, %step: i32) attributes {tilegpu.roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"load" warps 1>]} {
  %ring = tilegpu.ring ["a"] : !one
  %total = scf.for %i = %from to %to step %step iter_args(%sum = %start) -> !a : i32 {
    %empty, %buffer = tilegpu.ring.acquire %ring by tma {tilegpu.role = "load"} : !one
    tilegpu.tma_load %map[%i, %i] into %buffer of %empty {tilegpu.role = "load"} : !lhs
    tilegpu.ring.commit %ring[%empty] by tma {tilegpu.role = "load"} : !one
    %full, %in = tilegpu.ring.wait %ring by threads : !one
    %x = tilegpu.load_shared %in : !lhs -> !a
    tilegpu.ring.release %ring[%full] by threads : !one
    %next = arith.addf %sum, %x : !a
    scf.yield %next : !a
  }
  tile.view_store %out[%from, %from], %total : !tile.view<2 x f16>, !a
  return
}

// -----

// CHECK-LABEL: @roles_in_order_and_values_in_each
// CHECK:       tilegpu.role "compute" warps 8 {
// CHECK-NEXT:    tile.program_id 0
// CHECK-NEXT:    tile.store %arg0
// CHECK-NEXT:  }
// CHECK-NEXT:  tilegpu.role "another" warps 1 {
// CHECK-NEXT:    tile.program_id 0
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      tile.store %arg1
func.func @roles_in_order_and_values_in_each(%p: !tile.ptr<i32>, %q: !tile.ptr<i32>, %wanted: i1)
    attributes {tilegpu.roles = [#tilegpu.role<"compute" warps 8>, #tilegpu.role<"another" warps 1>]} {
  %id = tile.program_id 0
  tile.store %p, %id : !tile.ptr<i32>
  scf.if %wanted {
    tile.store %q, %id {tilegpu.role = "another"} : !tile.ptr<i32>
  }
  return
}

// -----

// CHECK-LABEL: @declarations_keep_their_operands
// CHECK-NEXT:  arith.addi
// CHECK-NEXT:  tile.require_non_negative
// CHECK-NEXT:  tilegpu.roles
func.func @declarations_keep_their_operands(%n: i64, %m: i64) attributes {tilegpu.roles = [#tilegpu.role<"compute" warps 4>]} {
  %sum = arith.addi %n, %m : i64
  tile.require_non_negative %sum
  return
}

// -----

// expected-error @below {{the kernel needs 'tilegpu.roles'}}
func.func @roles_were_not_assigned() {
  return
}

// -----

func.func @unknown_role(%p: !tile.ptr<i32>, %x: i32) attributes {tilegpu.roles = [#tilegpu.role<"compute" warps 4>]} {
  // expected-error @below {{tilegpu.role must name one of the kernel's tilegpu.roles}}
  tile.store %p, %x {tilegpu.role = "store"} : !tile.ptr<i32>
  return
}

// -----

// expected-error @below {{a kernel cannot return values from its roles}}
func.func @result() -> i32 attributes {tilegpu.roles = [#tilegpu.role<"compute" warps 4>]} {
  %id = tile.program_id 0
  return %id : i32
}
