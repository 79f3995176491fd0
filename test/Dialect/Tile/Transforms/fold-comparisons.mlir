// RUN: quartile-opt %s --tile-fold-comparisons | FileCheck %s

!offsets = tensor<64xi32>
!wide = tensor<64xi64>
!mask = tensor<64xi1>

// CHECK-LABEL: @tiles_that_divide_the_extent
// CHECK:       %[[TRUE:.*]] = arith.constant dense<true>
// CHECK-NEXT:  %[[CUT:.*]] = arith.cmpi slt
// CHECK-NEXT:  return %[[TRUE]], %[[CUT]]
func.func @tiles_that_divide_the_extent() -> (!mask, !mask) {
  %c2 = arith.constant 2 : i32
  %c64 = arith.constant 64 : i32
  %whole = arith.constant dense<128> : !offsets
  %short = arith.constant dense<127> : !offsets
  %id = tile.program_id 0
  %tile = arith.remsi %id, %c2 : i32
  %first = arith.muli %tile, %c64 : i32
  %base = tile.splat %first : !offsets
  %steps = tile.arange 0 : !offsets
  %offsets = arith.addi %base, %steps : !offsets
  %0 = arith.cmpi slt, %offsets, %whole : !offsets
  %1 = arith.cmpi slt, %offsets, %short : !offsets
  return %0, %1 : !mask, !mask
}

// CHECK-LABEL: @a_product_may_wrap
// CHECK:       arith.cmpi sge
func.func @a_product_may_wrap() -> i1 {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %id = tile.program_id 0
  %first = arith.muli %id, %c64 : i32
  %0 = arith.cmpi sge, %first, %c0 : i32
  return %0 : i1
}

// CHECK-LABEL: @wide_masks
// CHECK:       arith.cmpi slt, %{{.*}} : tensor<64xi32>
// CHECK:       arith.cmpi slt, %{{.*}} : tensor<64xi64>
func.func @wide_masks(%near: i32, %any: i64, %n: i64) -> (!mask, !mask) {
  %steps = tile.arange 0 : !offsets
  %long = arith.extsi %steps : !offsets to !wide
  %end = tile.splat %n : !wide
  %first = arith.extsi %near : i32 to i64
  %base = tile.splat %first : !wide
  %offsets = arith.addi %base, %long : !wide
  %0 = arith.cmpi slt, %offsets, %end : !wide
  %far = tile.splat %any : !wide
  %wrapping = arith.addi %far, %long : !wide
  %1 = arith.cmpi slt, %wrapping, %end : !wide
  return %0, %1 : !mask, !mask
}
