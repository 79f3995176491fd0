// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-select-mma | FileCheck %s

!a = tensor<128x64xf16>
!b = tensor<64x16xf16>
!sum = tensor<128x16xf32>

// CHECK-LABEL: @factors_in_registers_are_staged
// CHECK:       %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING:.*]] by threads
// CHECK:       tilegpu.store_shared %arg0, %[[TO]]
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by threads
// CHECK-NEXT:  %[[FULL:.*]], %[[A:.*]] = tilegpu.ring.wait %[[RING]] by mma
// CHECK:       tilegpu.mma %[[A]],
// CHECK:       tilegpu.ring.release %[[RING]][%[[FULL]]] by mma
func.func @factors_in_registers_are_staged(%a: !a, %c: !sum) -> !sum {
  %b = arith.constant dense<1.0> : !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @a_factor_in_a_ring_is_read_in_place
// CHECK:       %[[RING:.*]] = tilegpu.ring ["a", "b"]
// CHECK:       %{{.*}}, %[[IN:.*]]:2 = tilegpu.ring.wait %[[RING]] by mma
// CHECK-NOT:   _shared
// CHECK:       tilegpu.mma %[[IN]]#0, %[[IN]]#1
func.func @a_factor_in_a_ring_is_read_in_place(%c: !sum) -> !sum {
  %ring = tilegpu.ring ["a", "b"] : !tilegpu.ring<!lhs, !rhs>
  %slot, %in:2 = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs, !rhs>
  %a = tilegpu.load_shared %in#0 : !lhs -> !a
  %b = tilegpu.load_shared %in#1 : !rhs -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @threads_add_the_initial_value
// CHECK:       %[[RING:.*]] = tilegpu.ring ["accumulator"]
// CHECK:       %[[EMPTY:.*]], %[[ACC:.*]] = tilegpu.ring.acquire %[[RING]] by mma
// CHECK:       tilegpu.mma {{.*}} into %[[ACC]] accumulate %false
// CHECK:       tilegpu.mma {{.*}} into %[[ACC]] accumulate %true
// CHECK:       tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by mma
// CHECK-NEXT:  %{{.*}}, %[[FULL:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK:       %[[SUM:.*]] = tilegpu.load_tensor %[[FULL]]
// CHECK-NEXT:  arith.addf %arg2, %[[SUM]]
func.func @threads_add_the_initial_value(%a: !a, %b: !b, %c: !sum) -> !sum {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  %1 = tile.dot %a, %b, %0 : !a, !b -> !sum
  return %1 : !sum
}

// CHECK-LABEL: @a_loop_carries_only_a_flag
// CHECK:       %[[ANY:.*]] = scf.for {{.*}} iter_args(%[[STARTED:.*]] = %false) -> (i1)
// CHECK-NEXT:    tilegpu.mma {{.*}} accumulate %[[STARTED]]
// CHECK:         scf.yield %true
// CHECK:       %[[SUM:.*]] = tilegpu.load_tensor
// CHECK:       arith.select %[[ANY]], %[[SUM]],
// CHECK-NOT:   arith.addf
func.func @a_loop_carries_only_a_flag(%a: !a, %b: !b, %n: i32) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %zero) -> !sum : i32 {
    %next = tile.dot %a, %b, %acc : !a, !b -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @a_sum_that_is_looked_at_leaves_each_trip
// CHECK:       scf.for {{.*}} -> (tensor<128x16xf32>)
// CHECK:         tilegpu.mma {{.*}} accumulate %false
// CHECK:         tilegpu.load_tensor
// CHECK:         scf.yield
func.func @a_sum_that_is_looked_at_leaves_each_trip(%a: !a, %b: !b, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %negated = arith.negf %acc : !sum
    %next = tile.dot %a, %b, %negated : !a, !b -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// The left scales are atoms already; the right ones must be made so.
// CHECK-LABEL: @scales_go_to_tensor_memory
// CHECK:       %[[RING:.*]] = tilegpu.ring ["scales"]
// CHECK:       %{{.*}}, %[[ATOMS:.*]] = tilegpu.ring.wait %[[RING]] by mma
// CHECK:       tilegpu.copy_scales %[[ATOMS]], %[[LEFT:.*]] :
// CHECK:       tilegpu.store_shared %{{.*}} : tensor<16x16xf8E4M3FN>
// CHECK:       tilegpu.copy_scales %{{.*}}, %[[WHOLE:.*]] :
// CHECK:       %[[RIGHT:.*]] = tilegpu.buffer.slice %[[WHOLE]]
// CHECK:       tilegpu.mma {{.*}} scales(%[[LEFT]], %[[RIGHT]] :
func.func @scales_go_to_tensor_memory(%a: tensor<128x256xf4E2M1FN>, %b: tensor<256x16xf4E2M1FN>,
    %sb: tensor<16x16xf8E4M3FN>, %c: !sum) -> !sum {
  %ring = tilegpu.ring ["scales"] : !tilegpu.ring<!atoms>
  %slot, %atoms = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!atoms>
  %sa = tilegpu.load_shared %atoms : !atoms -> tensor<128x16xf8E4M3FN>
  %0 = tile.dot_scaled %a scale %sa, %b scale %sb, %c
     : tensor<128x256xf4E2M1FN> scale tensor<128x16xf8E4M3FN>,
       tensor<256x16xf4E2M1FN> scale tensor<16x16xf8E4M3FN> -> !sum
  return %0 : !sum
}
