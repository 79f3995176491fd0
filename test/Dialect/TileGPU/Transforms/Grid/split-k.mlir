// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-split-k --split-input-file --verify-diagnostics | FileCheck %s

!out = !tile.view<2 x f32>
!f = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @shares_of_rows
// CHECK-SAME:  #tilegpu.cluster<splits = 4>
// CHECK:       %[[SPLIT:.*]] = tilegpu.cta_id split
// CHECK:       %[[END:.*]] = arith.maxsi %arg4, %arg3
// CHECK:       arith.subi %[[END]], %arg3
// CHECK:       %[[OWN:.*]] = scf.for unsigned %{{.*}} = %{{[0-9]+}} to %{{[0-9]+}} step %c1
// CHECK:       %[[SHARE:.*]] = tilegpu.sum_splits %[[OWN]] axis 0 : tensor<64x64xf32> -> tensor<16x64xf32>
// CHECK:       arith.muli %[[SPLIT]], %c16
// CHECK:       tile.view_store {{.*}}, %[[SHARE]]
func.func @shares_of_rows(%a: !f, %b: !f, %out: !out, %i: i32, %n: i32) attributes {tile.split_k = 4 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  %step = arith.constant 64 : i32
  // expected-remark @below {{K is split over 4 CTAs}}
  %0 = scf.for %k = %i to %n step %step iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %b, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @five_splits_have_four_shares
// CHECK-SAME:  #tilegpu.cluster<splits = 5>
// CHECK:       %[[SPLIT:.*]] = tilegpu.cta_id split
// CHECK:       %[[HAS:.*]] = arith.cmpi ult, %[[SPLIT]], %c4
// CHECK:       %[[SHARE:.*]] = tilegpu.sum_splits {{.*}} -> tensor<16x64xf32>
// CHECK:       scf.if %[[HAS]]
// CHECK:       tile.view_store {{.*}}, %[[SHARE]]
func.func @five_splits_have_four_shares(%a: !f, %out: !out, %i: i32) attributes {tile.split_k = 5 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  // expected-remark @below {{K is split over 5 CTAs}}
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @ordered_splits_start_at_multiples_of_512
// CHECK:       %[[GROUPS:.*]] = arith.ceildivui %{{.*}}, %c8
// CHECK:       arith.divui %[[GROUPS]], %c2
func.func @ordered_splits_start_at_multiples_of_512(%a: !f, %out: !out, %i: i32)
    attributes {tile.split_k = 2 : i32, tile.ordered_sums = true} {
  %zero = arith.constant dense<0.0> : !sum
  // expected-remark @below {{K is split over 2 CTAs}}
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// Each split reads the rows that it will write, and no others.
// CHECK-LABEL: @the_initial_value_is_added_once
// CHECK:       %[[OLD:.*]] = tile.view_load {{.*}} -> tensor<32x64xf32>
// CHECK-NOT:   tile.view_load
// CHECK:       %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK:       scf.for {{.*}} = %[[ZERO]])
// CHECK:       %[[SHARE:.*]] = tilegpu.sum_splits
// CHECK:       arith.addf %[[OLD]], %[[SHARE]]
func.func @the_initial_value_is_added_once(%a: !f, %out: !out, %i: i32) attributes {tile.split_k = 2 : i32} {
  %old = tile.view_load %out[%i, %i] : !out -> !sum
  // expected-remark @below {{K is split over 2 CTAs}}
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %old) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @column_sums_need_shares_of_columns
// CHECK:       tilegpu.sum_splits %{{.*}} axis 1 : tensor<64x64xf32> -> tensor<64x32xf32>
// CHECK:       tile.reduce {{.*}} -> tensor<32xf32>
func.func @column_sums_need_shares_of_columns(%a: !f, %out: !out, %i: i32) attributes {tile.split_k = 2 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  // expected-remark @below {{K is split over 2 CTAs}}
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  %1 = tile.reduce %0 axis 0 : (!sum) -> tensor<64xf32> {
  ^bb0(%x: f32, %y: f32):
    %both = arith.addf %x, %y : f32
    tile.yield %both : f32
  }
  tile.view_store %out[%i, %i], %1 : !out, tensor<64xf32>
  return
}

// A split should have 16 trips of 64.
// CHECK-LABEL: @advice
// CHECK-NOT:   tilegpu.cluster
// CHECK:       %[[WORTH:.*]] = arith.divsi %{{.*}}, %c16
// CHECK:       tilegpu.advise_splits %[[WORTH]]
func.func @advice(%a: !f, %out: !out, %i: i32, %n: i32) {
  %zero = arith.constant dense<0.0> : !sum
  %0 = scf.for %k = %i to %n step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @no_advice_if_the_host_cannot_count
// CHECK-NOT:   tilegpu.{{advise_splits|sum_splits}}
func.func @no_advice_if_the_host_cannot_count(%a: !f, %out: !out, %i: i32) {
  %zero = arith.constant dense<0.0> : !sum
  %n = tile.program_id 0
  %0 = scf.for %k = %i to %n step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// expected-remark @below {{K is not split: it has no dot}}
func.func @no_dot() attributes {tile.split_k = 2 : i32} {
  return
}

// expected-remark @below {{K is not split: its dots are not all in one loop}}
func.func @no_loop(%a: !f, %c: !sum) -> !sum attributes {tile.split_k = 2 : i32} {
  %0 = tile.dot %a, %a, %c : !f, !f -> !sum
  return %0 : !sum
}

// expected-remark @below {{its loop carries something other than accumulators of one shape}}
func.func @a_decaying_sum(%a: !f, %c: !sum, %i: i32) -> !sum attributes {tile.split_k = 2 : i32} {
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %c) -> !sum : i32 {
    %less = arith.mulf %acc, %c : !sum
    %next = tile.dot %a, %a, %less : !f, !f -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// expected-remark @below {{its loop does more than count and sum}}
func.func @a_store_in_the_loop(%a: !f, %c: !sum, %p: !tile.ptr<i32>, %i: i32) -> !sum
    attributes {tile.split_k = 2 : i32} {
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %c) -> !sum : i32 {
    tile.store %p, %k : !tile.ptr<i32>
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// expected-remark @below {{its sums pass through another loop or a branch}}
func.func @a_branch(%a: !f, %out: !out, %p: i1, %i: i32) attributes {tile.split_k = 2 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %a, %acc : !f, !f -> !sum
    scf.yield %next : !sum
  }
  %1 = scf.if %p -> !sum {
    scf.yield %0 : !sum
  } else {
    scf.yield %zero : !sum
  }
  tile.view_store %out[%i, %i], %1 : !out, !sum
  return
}

// -----

// expected-error @below {{split_k must be from 1 to 8, not 9}}
func.func @nine() attributes {tile.split_k = 9 : i32} {
  return
}

// -----

// expected-error @below {{split_k must be from 1 to 4, not 8}}
func.func @sixteen_ctas() attributes {tile.split_k = 8 : i32, tilegpu.cluster = #tilegpu.cluster<parts = 2>} {
  return
}
