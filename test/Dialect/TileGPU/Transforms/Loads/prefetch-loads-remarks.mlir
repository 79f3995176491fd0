// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-prefetch-loads --verify-diagnostics

!view = !tile.view<2 x f16>
!factor = tensor<64x64xf16>
!sum = tensor<64x64xf32>

func.func @host_arithmetic(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) {
  %one = arith.constant 1 : i64
  %grid = tile.num_programs 0
  %rows = arith.muli %i, %grid : i32
  %view = tile.make_view %base shape [%rows, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{is loaded by TMA}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @device_arithmetic(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) {
  %one = arith.constant 1 : i64
  %rows = tile.program_id 0
  %view = tile.make_view %base shape [%rows, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{not by TMA: its address, shape or strides are not known at launch}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @guard_failed(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum)
    attributes {tile.no_tma} {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{an argument is empty or has a shape that TMA cannot address}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @strided(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %pitch] : !view
  // expected-remark @below {{neither axis of the tile is contiguous}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @address(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %any: !tile.ptr<f16>) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %any shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{its address is not a multiple of 16}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @stride(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %any: i64) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%any, %one] : !view
  // expected-remark @below {{a stride is not a multiple of 16 bytes}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @offset(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %any: i32) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{its offset along axis 1 is not known to be a multiple of 8}}
  %a = tile.view_load %view[%i, %any] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @six_axes(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i, %i, %i, %i, %i]
      strides [%pitch, %pitch, %pitch, %pitch, %pitch, %one] : !tile.view<6 x f16>
  // expected-remark @below {{it has too many axes}}
  %a = tile.view_load %view[%i, %i, %i, %i, %i, %i] : !tile.view<6 x f16> -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @other_argument_written(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %out: !tile.ptr<f16>, %zero: f16) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{is loaded by TMA}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  tile.store %out, %zero : !tile.ptr<f16>
  return
}

func.func @same_argument_written(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %zero: f16) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{it depends on what the kernel writes or multiplies}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  tile.store %base, %zero : !tile.ptr<f16>
  return
}

func.func @arguments_may_overlap(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %out: !tile.ptr<f16>, %zero: f16)
    attributes {tile.may_alias} {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{it depends on what the kernel writes or multiplies}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  tile.store %out, %zero : !tile.ptr<f16>
  return
}

func.func @either_argument_written(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %out: !tile.ptr<f16>, %zero: f16, %which: i1) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{it depends on what the kernel writes or multiplies}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  %to = scf.if %which -> !tile.ptr<f16> {
    scf.yield %out : !tile.ptr<f16>
  } else {
    scf.yield %base : !tile.ptr<f16>
  }
  tile.store %to, %zero : !tile.ptr<f16>
  return
}

// The atomic may be how the kernel learns that the data is there.
func.func @behind_an_atomic(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %flag: !tile.ptr<i32>) {
  %one = arith.constant 1 : i64
  %old = tile.atomic_rmw <add> <acquire> <gpu> %flag, %i : !tile.ptr<i32>
  tile.store %flag, %old : !tile.ptr<i32>
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{it depends on what the kernel writes or multiplies}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}

func.func @ahead_of_an_atomic(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum,
    %flag: !tile.ptr<i32>) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{is loaded by TMA}}
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  %old = tile.atomic_rmw <add> <acquire> <gpu> %flag, %i : !tile.ptr<i32>
  tile.store %flag, %old : !tile.ptr<i32>
  return
}

func.func @half_a_byte(%base: !tile.ptr<f4E2M1FN> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 32 : i32}, %pitch: i64 {tile.divisibility = 32 : i32}, %c: !sum,
    %any: i32) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %any] strides [%pitch, %one] : !tile.view<2 x f4E2M1FN>
  // expected-remark @below {{its rows may end inside a byte}}
  %codes = tile.view_load %view[%i, %i] : !tile.view<2 x f4E2M1FN> -> tensor<64x64xf4E2M1FN>
  %a = arith.extf %codes : tensor<64x64xf4E2M1FN> to !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return
}
