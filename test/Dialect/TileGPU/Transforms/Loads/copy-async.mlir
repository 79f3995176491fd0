// RUN: quartile-opt %s --tilegpu-copy-async --verify-diagnostics | FileCheck %s

#rows = #tilegpu.layout<32x8, register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]]>
#shared = #tilegpu.layout<32x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0]]>
!buffer = !tilegpu.buffer<32x8xf16, #shared>
!ring = !tilegpu.ring<!buffer>
!pointers = tensor<32x8x!tile.ptr<f16>, #rows>
!tile = tensor<32x8xf16, #rows>

// CHECK-LABEL: @passed_through
// CHECK-NOT:   tile.load
// CHECK:       tilegpu.ring.acquire %{{.*}} by copy
// CHECK-NEXT:  tilegpu.copy_async %{{.*}} if {{.*}} axis 1 width 8
// CHECK-NEXT:  tilegpu.ring.commit {{.*}} by copy
func.func @passed_through(%any: !pointers, %inside: i1) {
  %ring = tilegpu.ring ["a"] : !ring
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
    tilegpu.role "transform" warps 1 {
      %p = tile.hint %any {contiguity = array<i32: 1, 8>, divisibility = array<i32: 1, 16>} : !pointers
      %mask = tile.splat %inside : tensor<32x8xi1, #rows>
      %other = arith.constant dense<0.0> : !tile
      // expected-remark @below {{this load is pipelined with cp.async}}
      %x = tile.load %p if %mask else %other : !pointers
      %slot, %to = tilegpu.ring.acquire %ring by threads : !ring
      tilegpu.store_shared %x, %to : !tile, !buffer
      tilegpu.ring.commit %ring[%slot] by threads : !ring
    }
  }
  return
}

// CHECK-LABEL: @scattered
// CHECK:       tilegpu.store_shared
func.func @scattered(%p: !pointers) {
  %ring = tilegpu.ring ["a"] : !ring
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
    tilegpu.role "transform" warps 1 {
      // expected-remark @below {{each trip waits for this load: fewer than 4 bytes}}
      %x = tile.load %p : !pointers
      %slot, %to = tilegpu.ring.acquire %ring by threads : !ring
      tilegpu.store_shared %x, %to : !tile, !buffer
      tilegpu.ring.commit %ring[%slot] by threads : !ring
    }
  }
  return
}

// CHECK-LABEL: @negative_zero_has_a_bit_set
// CHECK:       tilegpu.store_shared
func.func @negative_zero_has_a_bit_set(%any: !pointers, %inside: i1) {
  %ring = tilegpu.ring ["a"] : !ring
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {}
    tilegpu.role "transform" warps 1 {
      %p = tile.hint %any {contiguity = array<i32: 1, 8>, divisibility = array<i32: 1, 16>} : !pointers
      %mask = tile.splat %inside : tensor<32x8xi1, #rows>
      %other = arith.constant dense<-0.0> : !tile
      %x = tile.load %p if %mask else %other : !pointers
      %slot, %to = tilegpu.ring.acquire %ring by threads : !ring
      tilegpu.store_shared %x, %to : !tile, !buffer
      tilegpu.ring.commit %ring[%slot] by threads : !ring
    }
  }
  return
}

// CHECK-LABEL: @in_the_compute_role
// CHECK:       tilegpu.store_shared
func.func @in_the_compute_role(%any: !pointers) {
  %ring = tilegpu.ring ["a"] : !ring
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.hint %any {contiguity = array<i32: 1, 8>, divisibility = array<i32: 1, 16>} : !pointers
      %x = tile.load %p : !pointers
      %slot, %to = tilegpu.ring.acquire %ring by threads : !ring
      tilegpu.store_shared %x, %to : !tile, !buffer
      tilegpu.ring.commit %ring[%slot] by threads : !ring
    }
  }
  return
}
