// RUN: %with-layouts %s | quartile-opt --tilegpu-drain-in-pieces | FileCheck %s

#wide = #tilegpu.layout<128x256, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128]]>
!wide = !tilegpu.buffer<128x256xf32, #wide>
!out = !tile.view<2 x f32>
!sum = tensor<128x256xf32>

// CHECK-LABEL: @a_loop_over_pieces
// CHECK:       scf.for %[[PIECE:.*]] = %c0_i32 to %c4_i32 step %c1_i32
// CHECK:         %[[START:.*]] = arith.muli %[[PIECE]], %c64
// CHECK:         %[[PART:.*]] = tilegpu.buffer.slice %arg0[%c0_i32, %[[START]]]
// CHECK:         tilegpu.load_tensor %[[PART]] {{.*}} -> tensor<128x64xf32>
// CHECK:         tile.view_load {{.*}} -> tensor<128x64xf32>
// CHECK:         arith.addf
// CHECK:         tile.view_store
// CHECK-NEXT:  } {tilegpu.trips = #tilegpu.trips<pieces>}
// CHECK-NEXT:  return
func.func @a_loop_over_pieces(%acc: !wide, %out: !out, %i: i32) {
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  %old = tile.view_load %out[%i, %i] : !out -> !sum
  %1 = arith.addf %0, %old : !sum
  tile.view_store %out[%i, %i], %1 : !out, !sum
  return
}

// CHECK-LABEL: @accesses_keep_their_order
// CHECK:       scf.for
// CHECK:         %[[OLD:.*]] = tile.view_load %arg1
// CHECK:         tile.view_store %arg1
// CHECK:         arith.subf %{{.*}}, %[[OLD]]
// CHECK:         tile.view_store %arg2
func.func @accesses_keep_their_order(%acc: !wide, %out: !out, %change: !out, %i: i32) {
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  %old = tile.view_load %out[%i, %i] : !out -> !sum
  tile.view_store %out[%i, %i], %0 : !out, !sum
  %1 = arith.subf %0, %old : !sum
  tile.view_store %change[%i, %i], %1 : !out, !sum
  return
}

// CHECK-LABEL: @padding_is_not_read
// CHECK:       scf.for %{{.*}} = %c0_i32 to %c3_i32
!b = !tilegpu.buffer<64x256xf16, #tilegpu.layout<64x256, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [8, 1], [16, 2], [32, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128]]>>
func.func @padding_is_not_read(%a: !lhs, %b: !b, %p: i1, %out: !out, %i: i32) {
  %ring = tilegpu.ring ["sum"] : !tilegpu.ring<!wide>
  %empty, %to = tilegpu.ring.acquire %ring by mma : !tilegpu.ring<!wide>
  tilegpu.mma %a, %b into %to columns 160 accumulate %p : !lhs, !b, !wide
  %full, %acc = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!wide>
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}

// CHECK-LABEL: @row_sums_mix_columns
// CHECK-NOT:   scf.for
func.func @row_sums_mix_columns(%acc: !wide, %out: !out, %i: i32) {
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  %1 = tile.reduce %0 axis 1 : (!sum) -> tensor<128xf32> {
  ^bb0(%x: f32, %y: f32):
    %both = arith.addf %x, %y : f32
    tile.yield %both : f32
  }
  tile.view_store %out[%i, %i], %1 : !out, tensor<128xf32>
  return
}

// CHECK-LABEL: @one_piece_may_overwrite_what_another_reads
// CHECK-NOT:   scf.for
func.func @one_piece_may_overwrite_what_another_reads(%acc: !wide, %out: !out, %i: i32, %j: i32) {
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  %old = tile.view_load %out[%i, %j] : !out -> !sum
  %1 = arith.addf %0, %old : !sum
  tile.view_store %out[%i, %i], %1 : !out, !sum
  return
}

// CHECK-LABEL: @a_load_stays_before_an_unlock
// CHECK-NOT:   scf.for
func.func @a_load_stays_before_an_unlock(%acc: !wide, %in: !out, %out: !out, %lock: !tile.ptr<i32>, %i: i32) {
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  %partial = tile.view_load %in[%i, %i] : !out -> !sum
  %1 = tile.atomic_rmw <add> <release> <gpu> %lock, %i : !tile.ptr<i32>
  %2 = arith.addf %0, %partial : !sum
  tile.view_store %out[%i, %i], %2 : !out, !sum
  return
}

// CHECK-LABEL: @one_piece
// CHECK-NOT:   scf.for
func.func @one_piece(%acc: !acc, %out: !out, %i: i32) {
  %0 = tilegpu.load_tensor %acc : !acc -> tensor<128x16xf32>
  tile.view_store %out[%i, %i], %0 : !out, tensor<128x16xf32>
  return
}

// CHECK-LABEL: @no_read_moves_past_its_release
// CHECK-NOT:   scf.for
// CHECK:       return
func.func @no_read_moves_past_its_release(%out: !out, %i: i32) {
  %ring = tilegpu.ring ["sum"] in_place depth 1 : !tilegpu.ring<!wide>
  %slot, %acc = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!wide>
  %0 = tilegpu.load_tensor %acc : !wide -> !sum
  tilegpu.ring.release %ring[%slot] by threads : !tilegpu.ring<!wide>
  tile.view_store %out[%i, %i], %0 : !out, !sum
  return
}
