// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-divide-tiles --verify-diagnostics | FileCheck %s

!in = !tile.view<2 x f16>
!out = !tile.view<2 x f32>
!a = tensor<256x64xf16>
!b = tensor<64x64xf16>
!sum = tensor<256x64xf32>

// CHECK-LABEL: @a_pair_by_rows
// CHECK-SAME:  tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>
// CHECK:       %[[PART:.*]] = tilegpu.cta_id part
// CHECK:       %[[START:.*]] = arith.muli %[[PART]], %c128
// CHECK:       %[[ROW:.*]] = arith.addi %arg2, %[[START]]
// CHECK:       scf.for {{.*}} -> (tensor<128x64xf32>)
// CHECK:         tile.dot {{.*}} : tensor<128x64xf16>, tensor<64x64xf16>
// CHECK:       tile.view_store {{.*}}tensor<128x64xf32>
func.func @a_pair_by_rows(%in: !in, %out: !out, %i: i32) attributes {tile.num_ctas = 2 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  %a = tile.view_load %in[%i, %i] : !in -> !a
  %0 = scf.for %k = %i to %i step %i iter_args(%acc = %zero) -> !sum : i32 {
    %b = tile.view_load %in[%k, %i] : !in -> !b
    // expected-remark @below {{a pair of CTAs shares each program, by rows}}
    %next = tile.dot %a, %b, %acc : !a, !b -> !sum
    scf.yield %next : !sum
  }
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @a_pair_by_columns_is_swapped
// CHECK-SAME:  <parts = 2, pair = true, swapped = true>
// CHECK:       tile.dot {{.*}} : tensor<64x64xf16>, tensor<64x128xf16>
func.func @a_pair_by_columns_is_swapped(%a: !b, %in: !in, %out: !out, %i: i32)
    attributes {tile.num_ctas = 2 : i32} {
  %zero = arith.constant dense<0.0> : tensor<64x256xf32>
  %b = tile.view_load %in[%i, %i] : !in -> tensor<64x256xf16>
  // expected-remark @below {{a pair of CTAs shares each program, by columns}}
  %0 = tile.dot %a, %b, %zero : !b, tensor<64x256xf16> -> tensor<64x256xf32>
  tile.view_store %out[%i, %i], %0 : !out, tensor<64x256xf32>
  return
}

// The same tile is needed in halves on the left, and whole on the right.
// CHECK-LABEL: @small_halves_are_no_pair
// CHECK-SAME:  #tilegpu.cluster<parts = 2>
// CHECK:       %[[PART:.*]] = tilegpu.cta_id part
// CHECK:       %[[HALF:.*]] = tile.view_load {{.*}} -> tensor<32x64xf16>
// CHECK:       %[[WHOLE:.*]] = tile.view_load {{.*}} -> tensor<64x64xf16>
// CHECK:       tile.dot %[[HALF]], %[[WHOLE]]
// CHECK:       %[[FIRST:.*]] = arith.cmpi eq, %[[PART]], %c0
// CHECK:       scf.if %[[FIRST]]
// CHECK-NEXT:    tile.store
func.func @small_halves_are_no_pair(%in: !in, %out: !out, %p: !tile.ptr<i32>, %i: i32)
    attributes {tile.num_ctas = 2 : i32} {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tile.view_load %in[%i, %i] : !in -> !b
  // expected-remark @below {{two CTAs share each program, by rows}}
  %0 = tile.dot %a, %a, %zero : !b, !b -> tensor<64x64xf32>
  tile.view_store %out[%i, %i], %0 : !out, tensor<64x64xf32>
  tile.store %p, %i : !tile.ptr<i32>
  return
}

// CHECK-LABEL: @too_large_for_one_cta
// CHECK-SAME:  pair = true
func.func @too_large_for_one_cta(%b: tensor<64x256xf16>, %out: !out, %i: i32) {
  %zero = arith.constant dense<0.0> : tensor<256x256xf32>
  %a = arith.constant dense<1.0> : !a
  // expected-remark @below {{a pair of CTAs shares each program, by rows}}
  %0 = tile.dot %a, %b, %zero : !a, tensor<64x256xf16> -> tensor<256x256xf32>
  tile.view_store %out[%i, %i], %0 : !out, tensor<256x256xf32>
  return
}

// CHECK-LABEL: @not_asked
// CHECK-NOT:   {{tilegpu.cluster|tilegpu.cta_id}}
func.func @not_asked(%a: !a, %b: !b, %c: !sum, %out: !out, %i: i32) {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// expected-remark @below {{each program runs on one CTA: it has no dot}}
func.func @no_dot() attributes {tile.num_ctas = 2 : i32} {
  return
}

// expected-remark @below {{each program runs on one CTA: 'func.return' needs a whole tile}}
func.func @needed_whole(%in: !in, %i: i32) -> !sum attributes {tile.num_ctas = 2 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  %a = tile.view_load %in[%i, %i] : !in -> !a
  %b = tile.view_load %in[%i, %i] : !in -> !b
  %0 = tile.dot %a, %b, %zero : !a, !b -> !sum
  return %0 : !sum
}

// expected-remark @below {{what one CTA writes, another might read or write too}}
func.func @may_alias(%in: !in, %out: !out, %i: i32)
    attributes {tile.num_ctas = 2 : i32, tile.may_alias} {
  %zero = arith.constant dense<0.0> : !sum
  %b = arith.constant dense<1.0> : !b
  %a = tile.view_load %in[%i, %i] : !in -> !a
  %0 = tile.dot %a, %b, %zero : !a, !b -> !sum
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// expected-remark @below {{it has a 'tile.atomic_rmw' that must run once}}
func.func @a_counter(%p: !tile.ptr<i32>, %out: !out, %i: i32) attributes {tile.num_ctas = 2 : i32} {
  %ticket = tile.atomic_rmw <add> <relaxed> <gpu> %p, %i : !tile.ptr<i32>
  %zero = arith.constant dense<0.0> : !sum
  %b = arith.constant dense<1.0> : !b
  %a = arith.constant dense<1.0> : !a
  %0 = tile.dot %a, %b, %zero : !a, !b -> !sum
  tile.view_store %out[%ticket, %i], %0 : !out, !sum
  return
}

// expected-remark @below {{it has a volatile load}}
func.func @a_flag(%p: !tile.ptr<i32>, %out: !out) attributes {tile.num_ctas = 2 : i32} {
  %i = tile.load %p volatile : !tile.ptr<i32>
  %zero = arith.constant dense<0.0> : !sum
  %b = arith.constant dense<1.0> : !b
  %a = arith.constant dense<1.0> : !a
  %0 = tile.dot %a, %b, %zero : !a, !b -> !sum
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// expected-remark @below {{a loop may store tiles that overlap}}
func.func @a_sliding_store(%out: !out, %i: i32) attributes {tile.num_ctas = 2 : i32} {
  %zero = arith.constant dense<0.0> : !sum
  %b = arith.constant dense<1.0> : !b
  %a = arith.constant dense<1.0> : !a
  scf.for %k = %i to %i step %i : i32 {
    %0 = tile.dot %a, %b, %zero : !a, !b -> !sum
    tile.view_store %out[%k, %k], %0 : !out, !sum
  }
  return
}
