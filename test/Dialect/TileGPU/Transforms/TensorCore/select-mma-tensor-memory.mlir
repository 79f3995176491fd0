// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-select-mma | FileCheck %s

!a = tensor<128x64xf16>
!b = tensor<64x64xf16>
!sum = tensor<128x64xf32>

// CHECK-LABEL: @a_factor_from_a_product
// CHECK:       %[[P:.*]] = arith.truncf
// CHECK-NEXT:  %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING:.*]] by threads
// CHECK-NEXT:  tilegpu.store_tensor %[[P]], %[[TO]]
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by threads
// CHECK-NEXT:  %{{.*}}, %[[FULL:.*]] = tilegpu.ring.wait %[[RING]] by mma
// CHECK:       tilegpu.mma %[[FULL]],
func.func @a_factor_from_a_product(%a: !a, %b: !b, %c: !sum) -> !sum {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  %p = arith.truncf %0 : !sum to !a
  %1 = tile.dot %p, %b, %c : !a, !b -> !sum
  return %1 : !sum
}

// Its rows are not in one thread each.
// CHECK-LABEL: @a_transposed_product
// CHECK-NOT:   tilegpu.store_tensor
// CHECK:       return
!square = tensor<128x128xf32>
func.func @a_transposed_product(%x: !square) -> !square {
  %0 = tile.dot %x, %x, %x : !square, !square -> !square
  %p = tile.trans %0 [1, 0] : !square -> !square
  %1 = tile.dot %p, %x, %x : !square, !square -> !square
  return %1 : !square
}

// The two products take all 512 columns.
// CHECK-LABEL: @no_room_for_the_factor
// CHECK-NOT:   tilegpu.store_tensor
// CHECK:       return
!tall = tensor<256x128xf32>
func.func @no_room_for_the_factor(%a: !tall, %b: !square) -> !tall {
  %0 = tile.dot %a, %b, %a : !tall, !square -> !tall
  %1 = tile.dot %0, %b, %a : !tall, !square -> !tall
  return %1 : !tall
}

// CHECK-LABEL: @rescaled_in_place
// CHECK:       %[[RING:.*]] = tilegpu.ring ["accumulator"] in_place depth 1
// CHECK:       tilegpu.ring.commit %[[RING]][{{.*}}] by mma
// CHECK-NEXT:  %{{.*}}, %[[FIRST:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK-NEXT:  tilegpu.store_tensor %arg2, %[[FIRST]]
// CHECK-NEXT:  tilegpu.ring.release %[[RING]][
// CHECK-NEXT:  tilegpu.ring.acquire %[[RING]] by mma
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][
// CHECK:       scf.for {{.*}} -> (i1)
// CHECK:         arith.truncf
// CHECK:         %{{.*}}, %[[FULL:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK-NEXT:    %[[OLD:.*]] = tilegpu.load_tensor %[[FULL]]
// CHECK-NEXT:    %[[NEW:.*]] = arith.mulf %[[OLD]], %arg3
// CHECK:         tilegpu.store_tensor %[[NEW]], %[[FULL]]
// CHECK-NEXT:    tilegpu.ring.release %[[RING]][
// CHECK-NEXT:    %{{.*}}, %[[ACC:.*]] = tilegpu.ring.acquire %[[RING]] by mma
// CHECK:         tilegpu.mma {{.*}} into %[[ACC]] accumulate %true
// CHECK:         tilegpu.ring.commit %[[RING]][
// CHECK:       }
// CHECK-NEXT:  %{{.*}}, %[[LAST:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK:       %[[SUM:.*]] = tilegpu.load_tensor %[[LAST]]
// CHECK:       return %[[SUM]]
func.func @rescaled_in_place(%a: !a, %b: !b, %c: !sum, %decay: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %scaled = arith.mulf %acc, %decay : !sum
    %scores = tile.dot %a, %b, %c : !a, !b -> !sum
    %p = arith.truncf %scores : !sum to !a
    %next = tile.dot %p, %b, %scaled : !a, !b -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @two_loops_share_the_slot
// CHECK:       in_place
// CHECK-NOT:   in_place
// CHECK:       scf.yield
// CHECK-NOT:   tilegpu.load_tensor
// CHECK:       scf.for
func.func @two_loops_share_the_slot(%b: !b, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %p = arith.truncf %acc : !sum to !a
    %next = tile.dot %p, %b, %acc : !a, !b -> !sum
    scf.yield %next : !sum
  }
  %1 = scf.for %i = %n to %n step %n iter_args(%acc = %0) -> !sum : i32 {
    %p = arith.truncf %acc : !sum to !a
    %next = tile.dot %p, %b, %acc : !a, !b -> !sum
    scf.yield %next : !sum
  }
  return %1 : !sum
}

// The tensor core needs nothing from the threads, so it can run ahead of them.
// CHECK-LABEL: @independent_products_are_added_in_registers
// CHECK-NOT:   in_place
// CHECK:       scf.for {{.*}} -> (tensor<128x64xf32>)
func.func @independent_products_are_added_in_registers(%a: !a, %b: !b, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %negated = arith.negf %acc : !sum
    %next = tile.dot %a, %b, %negated : !a, !b -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @unless_registers_cannot_hold_both
// CHECK:       in_place
// CHECK:       scf.for {{.*}} -> (i1)
func.func @unless_registers_cannot_hold_both(%a: !tall, %b: !square, %n: i32) -> !tall {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %a) -> !tall : i32 {
    %negated = arith.negf %acc : !tall
    %next = tile.dot %a, %b, %negated : !tall, !square -> !tall
    scf.yield %next : !tall
  }
  return %0 : !tall
}

// Sixteen warps could not each have a part of their own.
// CHECK-LABEL: @a_narrow_sum
// CHECK-NOT:   in_place
// CHECK-NOT:   tilegpu.store_tensor
// CHECK:       return
!narrow = tensor<128x16xf32>
func.func @a_narrow_sum(%b: tensor<16x16xf32>, %c: !narrow, %n: i32) -> !narrow {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !narrow : i32 {
    %next = tile.dot %acc, %b, %acc : !narrow, tensor<16x16xf32> -> !narrow
    scf.yield %next : !narrow
  }
  return %0 : !narrow
}
