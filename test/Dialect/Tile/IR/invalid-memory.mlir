// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{memory cannot hold elements of type 'i1'}}
func.func private @pointee(!tile.ptr<i1>)

// -----

// expected-error @below {{this view needs a rank of at least 2, not 1}}
func.func private @rank(!tile.view<1 x i8, blocked>)

// -----

func.func @nibbles(%p: !tile.ptr<f4E2M1FN>) {
  // expected-error @below {{FP4 values have no addresses}}
  %0 = tile.load %p : !tile.ptr<f4E2M1FN>
  return
}

// -----

func.func @offsets(%p: tensor<4x!tile.ptr<f32>>, %i: i32) {
  // expected-error @below {{differ in shape: 4 and a scalar}}
  %0 = tile.addptr %p, %i : tensor<4x!tile.ptr<f32>>, i32
  return
}

// -----

func.func @other(%p: !tile.ptr<f32>, %x: f32) {
  // expected-error @below {{a load without a mask has no use for `other`}}
  %0 = tile.load %p else %x : !tile.ptr<f32>
  return
}

// -----

func.func @cache(%p: !tile.ptr<f32>) {
  // expected-error @below {{a load cannot have the cache modifier .wb}}
  %0 = tile.load %p cache<wb> : !tile.ptr<f32>
  return
}

// -----

func.func @update(%p: !tile.ptr<i8>, %x: i8) {
  // expected-error @below {{there is no atomic add on 'i8'}}
  %0 = tile.atomic_rmw <add> <relaxed> <gpu> %p, %x : !tile.ptr<i8>
  return
}

// -----

func.func @order(%p: !tile.ptr<i8>, %x: i8) {
  // expected-error @below {{an atomic store is release or relaxed, not acq_rel}}
  %0 = tile.atomic_rmw <store> <acq_rel> <gpu> %p, %x : !tile.ptr<i8>
  return
}

// -----

func.func @swap(%p: !tile.ptr<i8>, %x: i8) {
  // expected-error @below {{there is no atomic compare-and-swap on 'i8'}}
  %0 = tile.atomic_cas <relaxed> <gpu> %p, %x, %x : !tile.ptr<i8>
  return
}

// -----

func.func @extents(%p: !tile.ptr<f32>, %n: i32, %s: i64) {
  // expected-error @below {{a view of rank 2 needs 2 extents}}
  %0 = tile.make_view %p shape [%n] strides [%s] : !tile.view<2 x f32>
  return
}

// -----

func.func @view_offsets(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{needs 1 offsets, not 2}}
  %0 = tile.view_load %v[%i, %i] : !tile.view<1 x f32> -> tensor<4xf32>
  return
}

// -----

func.func @view_rank(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{a 4x4 tile has more axes than its view}}
  %0 = tile.view_load %v[%i] : !tile.view<1 x f32> -> tensor<4x4xf32>
  return
}

// -----

func.func @view_element(%v: !tile.view<1 x f32>, %i: i32, %x: tensor<4xf16>) {
  // expected-error @below {{the tile holds 'f16' but the view holds 'f32'}}
  tile.view_store %v[%i], %x : !tile.view<1 x f32>, tensor<4xf16>
  return
}

// -----

func.func @fill(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{the fill must be a number of type 'f32'}}
  %0 = tile.view_load %v[%i] fill (1 : i32) : !tile.view<1 x f32> -> tensor<4xf32>
  return
}

// -----

func.func @blocks(%v: !tile.view<1 x f4E2M1FN>, %s: !tile.view<1 x f8E4M3FN>, %i: i32) {
  // expected-error @below {{is not a whole number of NVFP4 or MX blocks}}
  %0:2 = tile.load_scaled %v, %s[%i] : !tile.view<1 x f4E2M1FN>, !tile.view<1 x f8E4M3FN>
      -> tensor<64xf4E2M1FN>, tensor<2xf8E4M3FN>
  return
}

// -----

func.func @k_offset(%v: !tile.view<1 x f4E2M1FN>, %s: !tile.view<1 x f8E4M3FN>) {
  %i = arith.constant 8 : i32
  // expected-error @below {{the K offset 8 is not a multiple of the block size 16}}
  %0:2 = tile.load_scaled %v, %s[%i] : !tile.view<1 x f4E2M1FN>, !tile.view<1 x f8E4M3FN>
      -> tensor<64xf4E2M1FN>, tensor<4xf8E4M3FN>
  return
}

// -----

func.func @unmasked_axes(%view: !tile.view<2 x f16>, %i: i32) {
  // expected-error @below {{tile.unmasked needs a flag for each axis of the view}}
  %0 = tile.view_load %view[%i, %i] {tile.unmasked = array<i1: true>}
     : !tile.view<2 x f16> -> tensor<8x8xf16>
  return
}

// -----

func.func @more_used_than_loaded(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{the used shape must lie within the tile's}}
  %0 = tile.view_load %v[%i] used [96] : !tile.view<1 x f32> -> tensor<64xf32>
  return
}

// -----

func.func @used_of_another_rank(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{the used shape must lie within the tile's}}
  %0 = tile.view_load %v[%i] {tile.used = array<i64: 48, 1>} : !tile.view<1 x f32> -> tensor<64xf32>
  return
}

// -----

func.func @a_number_for_a_policy(%v: !tile.view<1 x f32>, %i: i32) {
  // expected-error @below {{tile.evict must be an eviction policy}}
  %0 = tile.view_load %v[%i] {tile.evict = 1} : !tile.view<1 x f32> -> tensor<64xf32>
  return
}
