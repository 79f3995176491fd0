// RUN: %with-layouts %s | quartile-opt --tilegpu-skip-rescaling | FileCheck %s

!peaks = tensor<128x1xf32>
!tile = tensor<128x16xf32>

// CHECK-LABEL: @in_registers
// CHECK:       %[[SCALED:.*]] = tilegpu.rescale
// CHECK-NEXT:  tilegpu.wgmma %{{.*}}, %{{.*}}, %[[SCALED]]
func.func @in_registers(%a: !lhs, %b: !rhs, %c: !tile, %most: !peaks, %n: i32) -> !tile {
  %0:2 = scf.for %i = %n to %n step %n iter_args(%acc = %c, %peak = %most) -> (!tile, !peaks) : i32 {
    %next = arith.maxnumf %peak, %most : !peaks
    %change = arith.subf %peak, %next : !peaks
    %decay = math.exp2 %change : !peaks
    %factors = tile.broadcast %decay : !peaks -> !tile
    %scaled = arith.mulf %acc, %factors : !tile
    %sum = tilegpu.wgmma %a, %b, %scaled : !lhs, !rhs, !tile
    scf.yield %sum, %next : !tile, !peaks
  }
  return %0#0 : !tile
}

// CHECK-LABEL: @in_tensor_memory
// CHECK-NOT:   load_tensor
// CHECK:       tilegpu.rescale_tensor
// CHECK-NOT:   store_tensor
func.func @in_tensor_memory(%acc: !acc, %most: !peaks, %n: i32) {
  %0 = scf.for %i = %n to %n step %n iter_args(%peak = %most) -> !peaks : i32 {
    %next = arith.maxnumf %peak, %most : !peaks
    %change = arith.subf %peak, %next : !peaks
    %decay = math.exp %change : !peaks
    %factors = tile.broadcast %decay : !peaks -> !tile
    %sums = tilegpu.load_tensor %acc : !acc -> !tile
    %scaled = arith.mulf %factors, %sums : !tile
    tilegpu.store_tensor %scaled, %acc : !tile, !acc
    scf.yield %next : !peaks
  }
  return
}

// CHECK-LABEL: @a_gate_is_seldom_one
// CHECK-NOT:   tilegpu.rescale
func.func @a_gate_is_seldom_one(%a: !lhs, %b: !rhs, %c: !tile, %gate: !peaks, %n: i32) -> !tile {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !tile : i32 {
    %decay = math.exp2 %gate : !peaks
    %factors = tile.broadcast %decay : !peaks -> !tile
    %scaled = arith.mulf %acc, %factors : !tile
    %sum = tilegpu.wgmma %a, %b, %scaled : !lhs, !rhs, !tile
    scf.yield %sum : !tile
  }
  return %0 : !tile
}
