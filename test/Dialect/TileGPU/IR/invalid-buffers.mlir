// RUN: %with-layouts %s | quartile-opt --split-input-file --verify-diagnostics

func.func @convert_without_layout(%x: tensor<128x16xf32>) {
  // expected-error @below {{needs a layout on both sides}}
  %0 = tilegpu.convert_layout %x : tensor<128x16xf32> -> !rows
  return
}

// -----

func.func @convert_shape(%x: !sums) {
  // expected-error @below {{cannot change the shape or element type}}
  %0 = tilegpu.convert_layout %x : !sums -> !rows
  return
}

// -----

func.func @larger_slice(%a: !lhs64, %i: i32) {
  // expected-error @below {{is no part of}}
  %0 = tilegpu.buffer.slice %a[%i, %i] : !lhs64 -> !lhs
  return
}

// -----

func.func @slice_offsets(%a: !lhs, %i: i32) {
  // expected-error @below {{needs 2 offsets, but has 1}}
  %0 = tilegpu.buffer.slice %a[%i] : !lhs -> !lhs64
  return
}

// -----

func.func @transpose_keeps_layout(%a: !lhs64) {
  // expected-error @below {{is not the transpose of}}
  %0 = tilegpu.buffer.trans %a : !lhs64 -> !lhs64
  return
}

// -----

func.func @load_type(%a: !lhs) {
  // expected-error @below {{cannot change the shape or element type}}
  %0 = tilegpu.load_shared %a : !lhs -> tensor<128x64xbf16>
  return
}

// -----

func.func @store_shape(%x: !fragments, %a: !lhs) {
  // expected-error @below {{cannot change the shape or element type}}
  tilegpu.store_shared %x, %a : !fragments, !lhs
  return
}

// -----

func.func @load_from_tensor_memory(%acc: !acc) {
  // expected-error @below {{must be a buffer in shared memory}}
  %0 = tilegpu.load_shared %acc : !acc -> !rows
  return
}

// -----

func.func @load_from_shared_memory(%a: !lhs) {
  // expected-error @below {{must be a buffer in tensor memory}}
  %0 = tilegpu.load_tensor %a : !lhs -> !rows
  return
}

// -----

!half = !tilegpu.buffer<64x16xf32, #acc>
func.func @half_the_lanes(%acc: !half) {
  // expected-error @below {{reads only accumulators of 128 rows or more}}
  %0 = tilegpu.load_tensor %acc : !half -> tensor<64x16xf32>
  return
}

// -----

func.func @copy_into_a_slice(%p: tensor<64x64x!tile.ptr<f16>>, %a: !lhs64) {
  // expected-error @below {{needs a pointer for each element of a whole buffer}}
  tilegpu.copy_async %p into %a axis 1 width 8 : tensor<64x64x!tile.ptr<f16>>, !lhs64
  return
}

// -----

func.func @copy_down_a_column(%p: tensor<128x64x!tile.ptr<f16>>, %a: !lhs) {
  // expected-error @below {{must move 4, 8 or 16 bytes that are contiguous in the buffer}}
  tilegpu.copy_async %p into %a axis 0 width 8 : tensor<128x64x!tile.ptr<f16>>, !lhs
  return
}

// -----

func.func @store_another_type(%x: tensor<128x16xf16>, %acc: !acc) {
  // expected-error @below {{cannot change the shape or element type}}
  tilegpu.store_tensor %x, %acc : tensor<128x16xf16>, !acc
  return
}

// -----

func.func @store_to_scales(%x: tensor<128x16xf8E4M3FN>, %to: !lhs_scales) {
  // expected-error @below {{writes only 128 rows or more of at least 8 columns, with a row in each lane}}
  tilegpu.store_tensor %x, %to : tensor<128x16xf8E4M3FN>, !lhs_scales
  return
}

// -----

func.func @store_in_a_pair(%x: !rows, %acc: !acc)
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{cannot write the sums of a pair}}
  tilegpu.store_tensor %x, %acc : !rows, !acc
  return
}

// -----

func.func @store_to_a_full_slot(%x: !rows) {
  %ring = tilegpu.ring ["sum"] : !tilegpu.ring<!acc>
  %slot, %acc = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!acc>
  // expected-error @below {{can write a full slot only if its ring is 'in_place'}}
  tilegpu.store_tensor %x, %acc : !rows, !acc
  return
}
