// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-select-mma | FileCheck %s

!a = tensor<64x64xf16>
!b = tensor<64x16xf16>
!sum = tensor<64x16xf32>

// CHECK-LABEL: @the_left_factor_stays_in_registers
// CHECK:       tilegpu.store_shared %arg1
// CHECK:       %{{.*}}, %[[B:.*]] = tilegpu.ring.wait %{{.*}} by mma
// CHECK-NEXT:  %[[BUSY:.*]] = tilegpu.wgmma %arg0, %[[B]], %arg2
// CHECK-NEXT:  %[[SUM:.*]] = tilegpu.wgmma_wait %[[BUSY]] pending 0
// CHECK:       return %[[SUM]]
func.func @the_left_factor_stays_in_registers(%a: !a, %b: !b, %c: !sum) -> !sum {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @a_slow_left_factor_is_staged
// CHECK:       %[[A:.*]] = tile.load
// CHECK:       tilegpu.store_shared %[[A]]
// CHECK:       tilegpu.wgmma {{.*}} : !tilegpu.buffer<64x64xf16
func.func @a_slow_left_factor_is_staged(%p: tensor<64x64x!tile.ptr<f16>>, %b: !b, %c: !sum) -> !sum {
  %a = tile.load %p : tensor<64x64x!tile.ptr<f16>>
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @arithmetic_moves_behind_the_acquire
// CHECK:       tilegpu.ring.acquire
// CHECK-NEXT:  arith.negf
// CHECK-NEXT:  tilegpu.store_shared
func.func @arithmetic_moves_behind_the_acquire(%a: !a, %x: !b, %c: !sum) -> !sum {
  %b = arith.negf %x : !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @halves_may_have_n_contiguous
// CHECK-NOT:   tilegpu.store_shared
// CHECK:       tilegpu.wgmma
func.func @halves_may_have_n_contiguous(%a: !a, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %ring = tilegpu.ring ["b"] : !tilegpu.ring<!lhs64>
  %slot, %in = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs64>
  %b = tilegpu.load_shared %in : !lhs64 -> !a
  %0 = tile.dot %a, %b, %c : !a, !a -> tensor<64x64xf32>
  return %0 : tensor<64x64xf32>
}

// CHECK-LABEL: @bytes_may_not
// CHECK:       %[[B:.*]] = tilegpu.load_shared
// CHECK:       tilegpu.store_shared %[[B]]
#bytes = #tilegpu.layout<32x16, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0]]>
!bytes = !tilegpu.buffer<32x16xf8E5M2, #bytes>
func.func @bytes_may_not(%a: tensor<64x32xf8E5M2>, %c: !sum) -> !sum {
  %ring = tilegpu.ring ["b"] : !tilegpu.ring<!bytes>
  %slot, %in = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!bytes>
  %b = tilegpu.load_shared %in : !bytes -> tensor<32x16xf8E5M2>
  %0 = tile.dot %a, %b, %c : tensor<64x32xf8E5M2>, tensor<32x16xf8E5M2> -> !sum
  return %0 : !sum
}
