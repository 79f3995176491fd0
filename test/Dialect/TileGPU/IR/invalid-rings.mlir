// RUN: %with-layouts %s | quartile-opt --split-input-file --verify-diagnostics

func.func @labels() {
  // expected-error @below {{needs one label and one offset for each of its 2 buffers}}
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs, !rhs>
  return
}

// -----

func.func @offsets() {
  // expected-error @below {{needs one label and one offset for each of its 2 buffers}}
  %ring = tilegpu.ring ["a", "b"] at [0] : !tilegpu.ring<!lhs, !rhs>
  return
}

// -----

func.func @unknown_ring(%ring: !tilegpu.ring<!lhs>) {
  // expected-error @below {{must name a 'tilegpu.ring' directly}}
  %slot, %a = tilegpu.ring.acquire %ring by threads : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @other_buffers() {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  // expected-error @below {{must return the buffers of its ring}}
  %slot, %b = "tilegpu.ring.wait"(%ring) <{agent = 0 : i32}>
      : (!tilegpu.ring<!lhs>) -> (!tilegpu.slot, !rhs)
  return
}

// -----

func.func @a_copy_consumes() {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  // expected-error @below {{cannot be by copy, which only fills rings}}
  %slot, %a = tilegpu.ring.wait %ring by copy : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @map_rank(%base: !tile.ptr<f16>, %n: i32) {
  // expected-error @below {{needs 1 to 5 extents, as many box extents and one stride fewer}}
  %map = tilegpu.tensor_map %base[%n, %n] strides [] box [8, 8] bytes 2 swizzle 0 : !tile.ptr<f16>
  return
}

// -----

func.func @map_swizzle(%base: !tile.ptr<f16>, %n: i32) {
  // expected-error @below {{needs elements of 1, 2, 4 or 8 bytes and a swizzle of 0, 32, 64 or 128}}
  %map = tilegpu.tensor_map %base[%n] strides [] box [8] bytes 2 swizzle 16 : !tile.ptr<f16>
  return
}

// -----

func.func @long_box(%base: !tile.ptr<f16>, %n: i32) {
  // expected-error @below {{box [512] has an extent outside 1 to 256}}
  %map = tilegpu.tensor_map %base[%n] strides [] box [512] bytes 2 swizzle 0 : !tile.ptr<f16>
  return
}

// -----

func.func @narrow_box(%base: !tile.ptr<f16>, %n: i32) {
  // expected-error @below {{box is 64 bytes wide, but must be a multiple of 16 and match any swizzle}}
  %map = tilegpu.tensor_map %base[%n] strides [] box [32] bytes 2 swizzle 128 : !tile.ptr<f16>
  return
}

// -----

func.func @slot_of_threads(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %slot, %a = tilegpu.ring.acquire %ring by threads : !tilegpu.ring<!lhs>
  // expected-error @below {{needs a slot that was acquired by tma}}
  tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
  return
}

// -----

func.func @coordinates(%base: !tile.ptr<f16>, %i: i32, %pitch: i64) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %map = tilegpu.tensor_map %base[%i, %i] strides [%pitch] box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
  %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
  // expected-error @below {{needs a coordinate for each axis of its map, but has 1}}
  tilegpu.tma_load %map[%i] into %a of %slot : !lhs
  return
}

// -----

func.func @box_size(%base: !tile.ptr<f16>, %i: i32, %pitch: i64) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %map = tilegpu.tensor_map %base[%i, %i] strides [%pitch] box [64, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
  %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
  // expected-error @below {{copies a box of 8192 bytes into a buffer of 16384}}
  tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
  return
}

// -----

func.func @another_agent_commits() {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  // expected-error @below {{must be closed by a 'tilegpu.ring.commit' of the same ring and agent}}
  %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
  // expected-note @below {{it is closed here}}
  tilegpu.ring.commit %ring[%slot] by threads : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @a_consumer_commits() {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  // expected-error @below {{must be closed by a 'tilegpu.ring.release' of the same ring and agent}}
  %slot, %a = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs>
  // expected-note @below {{it is closed here}}
  tilegpu.ring.commit %ring[%slot] by threads : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @three_overlapped_slots() {
  // expected-error @below {{can overlap only a part of two slots in tensor memory}}
  %0 = tilegpu.ring ["sum"] depth 3 overlap 8 : !tilegpu.ring<!acc>
  return
}

// -----

func.func @a_whole_slot_overlaps() {
  // expected-error @below {{can overlap only a part of two slots in tensor memory}}
  %0 = tilegpu.ring ["sum"] depth 2 overlap 16 : !tilegpu.ring<!acc>
  return
}

// -----

func.func @overlap_in_shared_memory() {
  // expected-error @below {{can overlap only a part of two slots in tensor memory}}
  %0 = tilegpu.ring ["a"] depth 2 overlap 8 : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @tensor_memory_across_the_cluster() {
  // expected-error @below {{can span a cluster or reuse memory only in shared memory}}
  %0 = tilegpu.ring ["sum"] across_cluster : !tilegpu.ring<!acc>
  return
}

// -----

func.func @tensor_memory_is_not_reused() {
  // expected-error @below {{can span a cluster or reuse memory only in shared memory}}
  %0 = tilegpu.ring ["sum"] reuses_memory : !tilegpu.ring<!acc>
  return
}

// -----

func.func @multicast_on_one_cta(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
  // expected-error @below {{can multicast only to two parts or more}}
  tilegpu.tma_load %map[%i, %i] into %a of %slot multicast : !lhs
  return
}

// -----

func.func @a_load_that_may_not_run(%map: !tilegpu.tensor_map, %i: i32, %p: i1) {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %slot, %a = tilegpu.ring.acquire %ring by tma : !tilegpu.ring<!lhs>
  scf.if %p {
    // expected-error @below {{must be in the block that acquires its slot}}
    tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
  }
  return
}

// -----

func.func @two_slots_in_place() {
  // expected-error @below {{can be 'in_place' only with one slot in tensor memory, which the threads of one role wait for}}
  %ring = tilegpu.ring ["sum"] in_place depth 2 : !tilegpu.ring<!acc>
  return
}

// -----

func.func @shared_memory_in_place() {
  // expected-error @below {{can be 'in_place' only}}
  %ring = tilegpu.ring ["a"] in_place depth 1 : !tilegpu.ring<!lhs>
  return
}

// -----

func.func @the_tensor_core_waits_in_place() {
  // expected-error @below {{can be 'in_place' only}}
  %ring = tilegpu.ring ["sum"] in_place depth 1 : !tilegpu.ring<!acc>
  %slot, %acc = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!acc>
  return
}

// -----

func.func @two_transient_slots() {
  // expected-error @below {{can be 'transient' only with one slot in shared memory, which one role uses}}
  %ring = tilegpu.ring ["a"] transient depth 2 : !tilegpu.ring<!lhs>
  return
}
