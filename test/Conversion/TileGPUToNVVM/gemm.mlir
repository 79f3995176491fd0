// RUN: %with-layouts %s | quartile-opt --tilegpu-allocate --tilegpu-write-manifest --tilegpu-to-nvvm > %t
// RUN: quartile-translate --to-ptx %t | FileCheck %s

// A GEMM that is scheduled by hand: c (128 x 16) = a (128 x K) times the transpose
// of b (16 x K), where K is a positive multiple of 8.

// CHECK:     .target sm_100a
// CHECK:     .entry gemm(
// CHECK:     .reqntid 192
// CHECK-DAG: tcgen05.alloc
// CHECK-DAG: cp.async.bulk.tensor.2d
// CHECK-DAG: tcgen05.mma.cta_group::1.kind::f16
// CHECK-DAG: tcgen05.commit
// CHECK-DAG: tcgen05.ld.sync.aligned.32x32b.x16
// CHECK-DAG: st.global
// CHECK-DAG: tcgen05.dealloc

#b = #tilegpu.layout<16x64, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [1, 8], [2, 16], [4, 32], [8, 0]]>
#b_t = #tilegpu.layout<64x16, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [8, 1], [16, 2], [32, 4], [0, 8]]>
#flat = #tilegpu.layout<2048, register = [[1], [2], [4], [8]], lane = [[16], [32], [64], [128], [256]], warp = [[512], [1024]]>
!b = !tilegpu.buffer<16x64xf16, #b>
!b_t = !tilegpu.buffer<64x16xf16, #b_t>
!factors = !tilegpu.ring<!lhs, !b>
!product = !tilegpu.ring<!acc>
!pointers = tensor<2048x!tile.ptr<f32>, #flat>

module attributes {tilegpu.target = "sm_100a"} {
  func.func @gemm(%a: !tile.ptr<f16>, %b: !tile.ptr<f16>, %c: !tile.ptr<f32>, %depth: i32) {
    %c0 = arith.constant 0 : i32
    %c16 = arith.constant 16 : i32
    %c64 = arith.constant 64 : i32
    %c128 = arith.constant 128 : i32
    %wide = arith.extsi %depth : i32 to i64
    %pitch = arith.addi %wide, %wide : i64
    %map_a = tilegpu.tensor_map %a[%c128, %depth] strides [%pitch]
        box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
    %map_b = tilegpu.tensor_map %b[%c16, %depth] strides [%pitch]
        box [16, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
    %factors = tilegpu.ring ["a", "b"] depth 3 : !factors
    %product = tilegpu.ring ["accumulator"] depth 1 : !product

    tilegpu.roles {
      tilegpu.role "compute" warps 4 {
        %slot, %acc = tilegpu.ring.wait %product by threads : !product
        %sum = tilegpu.load_tensor %acc : !acc -> !rows
        tilegpu.ring.release %product[%slot] by threads : !product
        %values = tile.reshape %sum : !rows -> tensor<2048xf32, #flat>
        %base = tile.splat %c : !pointers
        %offsets = tile.arange 0 : tensor<2048xi32, #flat>
        %to = tile.addptr %base, %offsets : !pointers, tensor<2048xi32, #flat>
        tile.store %to, %values : !pointers
      }
      tilegpu.role "load" warps 1 {
        scf.for %k = %c0 to %depth step %c64 : i32 {
          %slot, %x, %y = tilegpu.ring.acquire %factors by tma : !factors
          tilegpu.tma_load %map_a[%c0, %k] into %x of %slot : !lhs
          tilegpu.tma_load %map_b[%c0, %k] into %y of %slot : !b
          tilegpu.ring.commit %factors[%slot] by tma : !factors
        }
      }
      tilegpu.role "mma" warps 1 {
        %result, %acc = tilegpu.ring.acquire %product by mma : !product
        scf.for %k = %c0 to %depth step %c64 : i32 {
          %slot, %x, %y = tilegpu.ring.wait %factors by mma : !factors
          %y_t = tilegpu.buffer.trans %y : !b -> !b_t
          %started = arith.cmpi ne, %k, %c0 : i32
          tilegpu.mma %x, %y_t into %acc accumulate %started : !lhs, !b_t, !acc
          tilegpu.ring.release %factors[%slot] by mma : !factors
        }
        tilegpu.ring.commit %product[%result] by mma : !product
      }
    }
    return
  }
}
