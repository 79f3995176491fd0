// RUN: %with-layouts %s | quartile-opt --split-input-file --verify-diagnostics

func.func @a_store_from_a_slot_of_threads(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["c"] : !tilegpu.ring<!lhs>
  %slot, %c = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs>
  // expected-error @below {{needs a slot that was waited for by tma}}
  tilegpu.tma_store %map[%i, %i] from %c of %slot : !lhs
  return
}

// -----

func.func @a_store_after_the_release(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["c"] : !tilegpu.ring<!lhs>
  %slot, %c = tilegpu.ring.wait %ring by tma : !tilegpu.ring<!lhs>
  tilegpu.ring.release %ring[%slot] by tma : !tilegpu.ring<!lhs>
  // expected-error @below {{must be in the block that waits for its slot, before the release}}
  tilegpu.tma_store %map[%i, %i] from %c of %slot : !lhs
  return
}

// -----

func.func @a_stored_box_of_another_size(%base: !tile.ptr<f16>, %i: i32, %pitch: i64) {
  %ring = tilegpu.ring ["c"] : !tilegpu.ring<!lhs>
  %map = tilegpu.tensor_map %base[%i, %i] strides [%pitch] box [64, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
  %slot, %c = tilegpu.ring.wait %ring by tma : !tilegpu.ring<!lhs>
  // expected-error @below {{copies a box of 8192 bytes from a buffer of 16384}}
  tilegpu.tma_store %map[%i, %i] from %c of %slot : !lhs
  return
}
