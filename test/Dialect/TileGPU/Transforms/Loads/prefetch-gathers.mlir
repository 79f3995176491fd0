// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-prefetch-loads --tilegpu-assign-roles | FileCheck %s

!factor = tensor<64x64xf16>
!sum = tensor<64x64xf32>
!offsets = tensor<64x64xi32>
!pointers = tensor<64x64x!tile.ptr<f16>>

// CHECK-LABEL: @loaded_rows
// CHECK-SAME:  #tilegpu.role<"load" warps 4>
// CHECK:       %[[RING:.*]] = tilegpu.ring ["a"]
// CHECK:       scf.for
// CHECK:       %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING]] by copy {tilegpu.role = "load"}
// CHECK:       tilegpu.copy_async {{.*}} into %[[TO]] axis 1 width 8
// CHECK:       tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by copy
// CHECK:       %[[FULL:.*]], %[[FROM:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK:       %[[A:.*]] = tilegpu.load_shared %[[FROM]]
// CHECK:       tile.load
// CHECK:       tile.dot %[[A]]
func.func @loaded_rows(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %table: !tile.view<1 x i32>, %n: i32, %c: !sum) -> !sum {
  %pitch = arith.constant dense<64> : !offsets
  %ones = arith.constant dense<1.0> : !factor
  %all = arith.constant dense<true> : tensor<64x64xi1>
  %picks = tile.view_load %table[%n] : !tile.view<1 x i32> -> tensor<64xi32>
  %column = tile.reshape %picks : tensor<64xi32> -> tensor<64x1xi32>
  %rows = tile.broadcast %column : tensor<64x1xi32> -> !offsets
  %steps = tile.arange 0 : tensor<64xi32>
  %row = tile.reshape %steps : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tile.broadcast %row : tensor<1x64xi32> -> !offsets
  %starts = arith.muli %rows, %pitch : !offsets
  %offsets = arith.addi %starts, %columns : !offsets
  %bases = tile.splat %base : !pointers
  %pointers = tile.addptr %bases, %offsets : !pointers, !offsets
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %a = tile.load %pointers : !pointers loc("a")
    // A copy can fill only with zeros.
    %b = tile.load %pointers if %all else %ones : !pointers
    %0 = tile.dot %a, %b, %acc : !factor, !factor -> !sum
    scf.yield %0 : !sum
  }
  return %sum : !sum
}
