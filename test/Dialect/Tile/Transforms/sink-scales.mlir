// RUN: quartile-opt %s --tile-sink-scales --canonicalize | FileCheck %s

!factor = tensor<16x16xf16>
!sum = tensor<16x16xf32>

// The initial value is not scaled, and dots with one factor share a sum.
// CHECK-LABEL: @shared_factor
// CHECK:       %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %cst)
// CHECK-NEXT:    %[[FIRST:.*]] = tile.dot %arg0, %arg0, %[[ACC]]
// CHECK-NEXT:    %[[SECOND:.*]] = tile.dot %arg0, %arg0, %[[FIRST]]
// CHECK-NEXT:    scf.yield %[[SECOND]]
// CHECK:       %[[SCALED:.*]] = arith.mulf %[[SUM]], %arg1
// CHECK-NEXT:  arith.addf %arg2, %[[SCALED]]
func.func @shared_factor(%a: !factor, %g: !sum, %initial: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %initial) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : !factor, !factor -> !sum
    %1 = tile.dot %a, %a, %zero : !factor, !factor -> !sum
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
// CHECK:       %[[SCALED:.*]] = arith.mulf %[[SUMS]]#1, %arg1
// CHECK-NEXT:  arith.addf %[[SUMS]]#0, %[[SCALED]]
func.func @unscaled_dot_keeps_its_sum(%a: !factor, %g: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : !factor, !factor -> !sum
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
func.func @loop_reads_the_sum(%a: !factor, %g: !sum, %n: i32, %end: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %result = scf.for %k = %n to %end step %n iter_args(%acc = %zero) -> !sum : i32 {
    %0 = tile.dot %a, %a, %zero : !factor, !factor -> !sum
    %1 = arith.mulf %0, %g : !sum
    %2 = arith.addf %acc, %1 : !sum
    tile.print "" signed [false] (%2 : !sum)
    scf.yield %2 : !sum
  }
  return %result : !sum
}
