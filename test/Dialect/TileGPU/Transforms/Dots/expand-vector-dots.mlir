// RUN: quartile-opt %s --tilegpu-expand-vector-dots --verify-diagnostics | FileCheck %s

!matrix = tensor<8x64xf4E2M1FN>
!vector = tensor<64x1xf4E2M1FN>
!sum = tensor<8x1xf32>

// CHECK-LABEL: @one_reduction_after_the_loop
// CHECK:       %[[SUMS:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %{{.*}}) -> (tensor<8x4xf32>)
// CHECK:         %[[ROWS:.*]] = tile.broadcast {{.*}} -> tensor<8x64xf4E2M1FN>
// CHECK:         %[[BLOCKS:.*]] = tilegpu.block_dot %arg0, %[[ROWS]]
// CHECK:         math.fma %[[BLOCKS]], %{{.*}}, %[[ACC]]
// CHECK:       tile.reduce{{.*}}%[[SUMS]]
// CHECK:       arith.addf %arg4,
func.func @one_reduction_after_the_loop(%a: !matrix, %sa: tensor<8x4xf8E4M3FN>, %b: !vector,
    %sb: tensor<4x1xf8E4M3FN>, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    // expected-remark @below {{a dot with one row is computed by threads}}
    %next = tile.dot_scaled %a scale %sa, %b scale %sb, %acc
          : !matrix scale tensor<8x4xf8E4M3FN>, !vector scale tensor<4x1xf8E4M3FN> -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @turned_off
// CHECK-NEXT:  tile.dot_scaled
func.func @turned_off(%a: !matrix, %sa: tensor<8x4xf8E4M3FN>, %b: !vector,
    %sb: tensor<4x1xf8E4M3FN>, %c: !sum) -> !sum attributes {tile.vector_dots = false} {
  %0 = tile.dot_scaled %a scale %sa, %b scale %sb, %c
     : !matrix scale tensor<8x4xf8E4M3FN>, !vector scale tensor<4x1xf8E4M3FN> -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @only_for_fp4
// CHECK-NEXT:  tile.dot_scaled
func.func @only_for_fp4(%a: !matrix, %sa: tensor<8x2xf8E8M0FNU>, %b: tensor<64x1xf8E5M2>,
    %sb: tensor<2x1xf8E8M0FNU>, %c: !sum) -> !sum {
  %0 = tile.dot_scaled %a scale %sa, %b scale %sb, %c
     : !matrix scale tensor<8x2xf8E8M0FNU>, tensor<64x1xf8E5M2> scale tensor<2x1xf8E8M0FNU> -> !sum
  return %0 : !sum
}
