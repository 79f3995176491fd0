// RUN: quartile-opt %s --tile-sink-scales --canonicalize | FileCheck %s

!factor = tensor<16x16xf16>
!codes = tensor<16x16xf4E2M1FN>
!scales = tensor<1x16xf8E4M3FN>
!sum = tensor<16x16xf32>

// The initial value is not scaled, and dots with one factor share a sum.
// CHECK-LABEL: @shared_factor
// CHECK:       %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK:       %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %[[ZERO]])
// CHECK-NEXT:    %[[FIRST:.*]] = tile.dot_mixed %arg0, %arg1 scale %arg2, %[[ACC]]
// CHECK-NEXT:    %[[SECOND:.*]] = tile.dot_mixed %arg0, %arg1 scale %arg2, %[[FIRST]]
// CHECK-NEXT:    scf.yield %[[SECOND]]
// CHECK:       %[[RUNS:.*]] = arith.cmpi slt, %arg5, %arg6
// CHECK-NEXT:  %[[FACTOR:.*]] = arith.select %[[RUNS]], %arg3
// CHECK-NEXT:  %[[SCALED:.*]] = arith.mulf %[[SUM]], %[[FACTOR]]
// CHECK-NEXT:  arith.addf %arg4, %[[SCALED]]
func.func @shared_factor(%a: !factor, %b: !codes, %s: !scales, %g: !sum, %initial: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %initial) -> !sum : i32 {
    %0 = tile.dot_mixed %a, %b scale %s, %zero : !factor, !codes scale !scales -> !sum
    %1 = tile.dot_mixed %a, %b scale %s, %zero : !factor, !codes scale !scales -> !sum
    %2 = arith.mulf %0, %g : !sum
    %3 = arith.mulf %g, %1 : !sum
    %4 = arith.addf %acc, %3 : !sum
    %5 = arith.addf %2, %4 : !sum
    scf.yield %5 : !sum
  }
  return %result : !sum
}

// CHECK-LABEL: @unscaled_dot_keeps_its_sum
// CHECK:       %[[SUMS:.*]]:2 = scf.for
// CHECK-NOT:     arith.mulf
// CHECK:         scf.yield
// CHECK:       %[[SCALED:.*]] = arith.mulf %[[SUMS]]#1
// CHECK-NEXT:  arith.addf %[[SUMS]]#0, %[[SCALED]]
func.func @unscaled_dot_keeps_its_sum(%a: !factor, %b: !codes, %s: !scales, %g: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot_mixed %a, %b scale %s, %zero : !factor, !codes scale !scales -> !sum
    %1 = arith.mulf %0, %g : !sum
    %2 = arith.addf %acc, %1 : !sum
    %3 = tile.dot %a, %a, %2 : !factor, !factor -> !sum
    scf.yield %3 : !sum
  }
  return %result : !sum
}

// CHECK-LABEL: @loop_reads_the_sum
// CHECK:       arith.mulf
// CHECK:       scf.yield
func.func @loop_reads_the_sum(%a: !factor, %b: !codes, %s: !scales, %g: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot_mixed %a, %b scale %s, %zero : !factor, !codes scale !scales -> !sum
    %1 = arith.mulf %0, %g : !sum
    %2 = arith.addf %acc, %1 : !sum
    tile.print "" signed [false] (%2 : !sum)
    scf.yield %2 : !sum
  }
  return %result : !sum
}

// Both orders give the same special values.
// CHECK-LABEL: @finite_constant
// CHECK:       scf.yield
// CHECK-NOT:   arith.select
// CHECK:       arith.mulf
func.func @finite_constant(%a: tensor<16x16xf16>, %any: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %half = arith.constant dense<0.5> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> !sum
    %1 = arith.mulf %0, %half : !sum
    %2 = arith.addf %acc, %1 : !sum
    scf.yield %2 : !sum
  }
  return %result : !sum
}

// The factor may be infinite.
// CHECK-LABEL: @unknown_factor
// CHECK:       arith.mulf
// CHECK:       scf.yield
func.func @unknown_factor(%a: tensor<16x16xf16>, %any: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %half = arith.constant dense<0.5> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> !sum
    %1 = arith.mulf %0, %any : !sum
    %2 = arith.addf %acc, %1 : !sum
    scf.yield %2 : !sum
  }
  return %result : !sum
}

// The sum may overflow before it is scaled.
// CHECK-LABEL: @wide_range
// CHECK:       arith.mulf
// CHECK:       scf.yield
func.func @wide_range(%a: tensor<16x16xbf16>, %any: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %half = arith.constant dense<0.5> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : tensor<16x16xbf16>, tensor<16x16xbf16> -> !sum
    %1 = arith.mulf %0, %half : !sum
    %2 = arith.addf %acc, %1 : !sum
    scf.yield %2 : !sum
  }
  return %result : !sum
}
