// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-stage-stores --verify-diagnostics | FileCheck %s

!view = !tile.view<2 x f16>
!small = tensor<64x64xf16>
!large = tensor<256x64xf16>

// CHECK-LABEL: @a_piece_at_a_time
// CHECK:       %[[RING:.*]] = tilegpu.ring
// CHECK:       %[[MAP:.*]] = tilegpu.tensor_map {{.*}} box [128, 64] bytes 2 swizzle 128
// CHECK:       %[[TOP:.*]] = tile.slice %{{.*}} [0, 0] : {{.*}} -> tensor<128x64xf16>
// CHECK-NEXT:  %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING]] by threads
// CHECK-NEXT:  tilegpu.store_shared %[[TOP]], %[[TO]]
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by threads
// CHECK-NEXT:  %[[FULL:.*]], %[[FROM:.*]] = tilegpu.ring.wait %[[RING]] by tma
// CHECK-NEXT:  tilegpu.tma_store %[[MAP]][%arg1, %arg1] from %[[FROM]] of %[[FULL]] :
// CHECK-NEXT:  tilegpu.ring.release %[[RING]][%[[FULL]]] by tma
// CHECK-NEXT:  tile.slice %{{.*}} [128, 0]
// CHECK:       tilegpu.tma_store
// CHECK-NOT:   {{ordered|view_store}}
func.func @a_piece_at_a_time(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 128 : i32}, %x: !large) attributes {tile.async_stores = true} {
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{is stored by TMA}}
  tile.view_store %view[%i, %i], %x : !view, !large
  return
}

// No box may lie across row 0, and a later trip may overwrite an earlier one.
// CHECK-LABEL: @short_boxes_in_a_loop
// CHECK:       box [32, 64]
// CHECK:       tilegpu.tma_store {{.*}} ordered :
// CHECK:       tilegpu.tma_store {{.*}} of %{{[a-z_0-9]*}} :
func.func @short_boxes_in_a_loop(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 32 : i32}, %x: !small) attributes {tile.async_stores = true} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  scf.for %row = %zero to %i step %i : i32 {
    // expected-remark @below {{is stored by TMA}}
    tile.view_store %view[%row, %zero], %x : !view, !small
  }
  return
}

// The store that TMA cannot make takes the other one with it.
// CHECK-LABEL: @one_array
// CHECK-NOT:   tilegpu.ring
func.func @one_array(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 64 : i32}, %j: i32, %x: !small) attributes {tile.async_stores = true} {
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{not by TMA: the kernel may read or write the same memory}}
  tile.view_store %view[%i, %i], %x : !view, !small
  // expected-remark @below {{not by TMA: its offset along axis 1 is not known to be a multiple of 64}}
  tile.view_store %view[%i, %j], %x : !view, !small
  return
}

// CHECK-LABEL: @shapes
// CHECK-NOT:   tilegpu.ring
func.func @shapes(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 64 : i32}, %j: i32, %p: i1, %x: !small, %flat: tensor<4x64xf16>)
    attributes {tile.async_stores = true} {
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %ragged = tile.make_view %base shape [%i, %j] strides [%pitch, %one] : !view
  // expected-remark @below {{the rows of its view are not known to be multiples of 16 bytes}}
  tile.view_store %ragged[%i, %i], %x : !view, !small
  // expected-remark @below {{it has fewer than 8 rows of 16 bytes}}
  tile.view_store %ragged[%i, %i], %flat : !view, tensor<4x64xf16>
  %rows = arith.select %p, %i, %j : i32
  %picked = tile.make_view %base shape [%rows, %i] strides [%pitch, %one] : !view
  // expected-remark @below {{its view is picked at run time}}
  tile.view_store %picked[%i, %i], %x : !view, !small
  return
}

// CHECK-LABEL: @a_barrier
// CHECK-NOT:   tilegpu.ring
func.func @a_barrier(%view: !view, %i: i32, %x: !small) attributes {tile.async_stores = true} {
  // expected-remark @below {{the kernel has an atomic, a barrier}}
  tile.view_store %view[%i, %i], %x : !view, !small
  tile.barrier
  return
}

// CHECK-LABEL: @not_asked_for
// CHECK-NOT:   tilegpu.ring
func.func @not_asked_for(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 64 : i32}, %x: !small) {
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  tile.view_store %view[%i, %i], %x : !view, !small
  return
}

// A tile of 256 rows with 160 in use: a whole piece, and one box of the next.
// CHECK-LABEL:   @padding_is_not_stored
// CHECK:         tilegpu.tensor_map %arg0[%arg1, %arg1] {{.*}} box [32, 64]
// CHECK-COUNT-5: tilegpu.tma_store
// CHECK-NOT:     {{tma_store|view_store}}
func.func @padding_is_not_stored(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %n: i32 {tile.divisibility = 128 : i32}, %i: i32 {tile.divisibility = 128 : i32}, %x: !large)
    attributes {tile.async_stores = true} {
  %one = arith.constant 1 : i64
  %pitch = arith.constant 4096 : i64
  %used = arith.constant 160 : i32
  %latest = arith.subi %n, %used : i32
  %start = arith.minsi %latest, %i : i32
  %end = arith.addi %start, %used : i32
  %view = tile.make_view %base shape [%end, %n] strides [%pitch, %one] : !view
  // expected-remark @below {{is stored by TMA}}
  tile.view_store %view[%i, %i], %x : !view, !large
  return
}
