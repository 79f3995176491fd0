// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-mask-products | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-mask-products | FileCheck %s --check-prefix=WGMMA

// WGMMA-NOT: rows_masked_later

!values = tensor<128x64xf4E2M1FN>
!scales = tensor<128x4xf8E4M3FN>
!rhs = tensor<64x128xf4E2M1FN>
!rhs_scales = tensor<4x128xf8E4M3FN>
!sum = tensor<128x128xf32>
!value_view = !tile.view<2 x f4E2M1FN>
!scale_view = !tile.view<2 x f8E4M3FN, blocked>

// CHECK-LABEL: @ragged_rows
// CHECK:       %[[SUM:.*]] = scf.for
// CHECK:       tile.view_load {{.*}} unfilled_rows : !tile.view<2 x f8E4M3FN, blocked>
// CHECK:       arith.cmpi ult
// CHECK:       %[[MASKED:.*]] = arith.select %{{.*}}, %[[SUM]], %arg8
// CHECK:       return %[[MASKED]]
func.func @ragged_rows(%p: !tile.ptr<f4E2M1FN>, %q: !tile.ptr<f8E4M3FN>,
    %rows: i32, %m: i32, %n: i32, %stride: i64,
    %b: !rhs, %sb: !rhs_scales, %init: !sum) -> !sum {
  %a = tile.make_view %p shape [%rows, %n] strides [%stride, %stride] : !value_view
  %sa = tile.make_view %q shape [%rows, %n] strides [%stride, %stride] : !scale_view
  %sum = scf.for %k = %m to %n step %n iter_args(%acc = %init) -> !sum : i32 {
    %x = tile.view_load %a[%m, %k] : !value_view -> !values
    %s = tile.view_load %sa[%m, %k] : !scale_view -> !scales
    %next = tile.dot_scaled %x scale %s, %b scale %sb, %acc
        : !values scale !scales, !rhs scale !rhs_scales -> !sum
    scf.yield %next : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: @whole_atoms
// CHECK-NOT:   {{rows_masked_later|select}}
func.func @whole_atoms(%p: !tile.ptr<f4E2M1FN>, %q: !tile.ptr<f8E4M3FN>,
    %rows: i32 {tile.divisibility = 128 : i32}, %m: i32, %n: i32, %stride: i64,
    %b: !rhs, %sb: !rhs_scales, %init: !sum) -> !sum {
  %a = tile.make_view %p shape [%rows, %n] strides [%stride, %stride] : !value_view
  %sa = tile.make_view %q shape [%rows, %n] strides [%stride, %stride] : !scale_view
  %sum = scf.for %k = %m to %n step %n iter_args(%acc = %init) -> !sum : i32 {
    %x = tile.view_load %a[%m, %k] : !value_view -> !values
    %s = tile.view_load %sa[%m, %k] : !scale_view -> !scales
    %next = tile.dot_scaled %x scale %s, %b scale %sb, %acc
        : !values scale !scales, !rhs scale !rhs_scales -> !sum
    scf.yield %next : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: @rows_that_move
// CHECK-NOT:   {{rows_masked_later|select}}
func.func @rows_that_move(%p: !tile.ptr<f4E2M1FN>, %q: !tile.ptr<f8E4M3FN>,
    %rows: i32, %m: i32, %n: i32, %stride: i64,
    %b: !rhs, %sb: !rhs_scales, %init: !sum) -> !sum {
  %a = tile.make_view %p shape [%rows, %n] strides [%stride, %stride] : !value_view
  %sa = tile.make_view %q shape [%rows, %n] strides [%stride, %stride] : !scale_view
  %sum = scf.for %k = %m to %n step %n iter_args(%acc = %init) -> !sum : i32 {
    %x = tile.view_load %a[%k, %k] : !value_view -> !values
    %s = tile.view_load %sa[%k, %k] : !scale_view -> !scales
    %next = tile.dot_scaled %x scale %s, %b scale %sb, %acc
        : !values scale !scales, !rhs scale !rhs_scales -> !sum
    scf.yield %next : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: @scales_with_another_use
// CHECK-NOT:   {{rows_masked_later|select}}
func.func @scales_with_another_use(%p: !tile.ptr<f4E2M1FN>, %q: !tile.ptr<f8E4M3FN>,
    %rows: i32, %m: i32, %n: i32, %stride: i64,
    %b: !rhs, %sb: !rhs_scales, %init: !sum) -> !sum {
  %a = tile.make_view %p shape [%rows, %n] strides [%stride, %stride] : !value_view
  %sa = tile.make_view %q shape [%rows, %n] strides [%stride, %stride] : !scale_view
  %sum = scf.for %k = %m to %n step %n iter_args(%acc = %init) -> !sum : i32 {
    %x = tile.view_load %a[%m, %k] : !value_view -> !values
    %s = tile.view_load %sa[%m, %k] : !scale_view -> !scales
    tile.print "scales" signed [false] (%s : !scales)
    %next = tile.dot_scaled %x scale %s, %b scale %sb, %acc
        : !values scale !scales, !rhs scale !rhs_scales -> !sum
    scf.yield %next : !sum
  }
  return %sum : !sum
}
