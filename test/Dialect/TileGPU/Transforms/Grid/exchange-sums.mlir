// RUN: %with-layouts %s | quartile-opt --tilegpu-exchange-sums | FileCheck %s

#two = #tilegpu.cluster<splits = 2>
!sum = tensor<64x32xf32>
!share = tensor<32x32xf32>

// No warp may write its sums while another still reads the operands.
// CHECK-LABEL: @over_the_operands
// CHECK:       %[[RING:.*]] = tilegpu.ring ["partial sums"] across_cluster reuses_memory depth 1
// CHECK:       tile.barrier
// CHECK-NEXT:  %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING]] by threads
// CHECK-NEXT:  tilegpu.store_shared %arg0, %[[TO]]
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by threads
// CHECK-NEXT:  %[[FULL:.*]], %[[FROM:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK:       %[[SPLIT:.*]] = tilegpu.cta_id split
// CHECK:       %[[ROW:.*]] = arith.muli %[[SPLIT]], %c32
// CHECK:       %[[OWN:.*]] = tilegpu.buffer.slice %[[FROM]][%[[ROW]], %c0
// CHECK-NEXT:  %[[FIRST:.*]] = tilegpu.load_remote %[[OWN]] flip 0
// CHECK-NEXT:  %[[SECOND:.*]] = tilegpu.load_remote %[[OWN]] flip 1
// CHECK-NEXT:  %[[TOTAL:.*]] = arith.addf %[[FIRST]], %[[SECOND]]
// CHECK-NEXT:  tilegpu.ring.release %[[RING]][%[[FULL]]] by threads
// CHECK-NEXT:  return %[[TOTAL]]
func.func @over_the_operands(%x: !sum, %n: i32) -> !share attributes {tilegpu.cluster = #two} {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  scf.for %k = %n to %n step %n : i32 {
    %slot, %a = tilegpu.ring.wait %ring by mma : !tilegpu.ring<!lhs>
  }
  %0 = tilegpu.sum_splits %x axis 0 : !sum -> !share
  return %0 : !share
}

// CHECK-LABEL: @a_slot_that_is_still_held
// CHECK:       across_cluster depth 1
// CHECK-NOT:   tile.barrier
func.func @a_slot_that_is_still_held(%x: !sum) -> !share attributes {tilegpu.cluster = #two} {
  %ring = tilegpu.ring ["a"] : !tilegpu.ring<!lhs>
  %slot, %a = tilegpu.ring.wait %ring by threads : !tilegpu.ring<!lhs>
  %0 = tilegpu.sum_splits %x axis 0 : !sum -> !share
  return %0 : !share
}

// CHECK-LABEL: @in_a_loop
// CHECK:       ["partial sums", "partial sums"] across_cluster depth 1
// CHECK:       scf.for
func.func @in_a_loop(%x: !sum, %n: i32) attributes {tilegpu.cluster = #two} {
  scf.for %k = %n to %n step %n : i32 {
    %0:2 = tilegpu.sum_splits %x, %x axis 0 : !sum, !sum -> !share, !share
  }
  return
}

// CHECK-LABEL: @four_splits_are_added_as_a_tree
// CHECK:       %[[A:.*]] = tilegpu.load_remote %{{.*}} flip 0
// CHECK-NEXT:  %[[B:.*]] = tilegpu.load_remote %{{.*}} flip 1
// CHECK-NEXT:  %[[NEAR:.*]] = arith.addf %[[A]], %[[B]]
// CHECK-NEXT:  %[[C:.*]] = tilegpu.load_remote %{{.*}} flip 2
// CHECK-NEXT:  %[[D:.*]] = tilegpu.load_remote %{{.*}} flip 3
// CHECK-NEXT:  %[[FAR:.*]] = arith.addf %[[C]], %[[D]]
// CHECK-NEXT:  arith.addf %[[NEAR]], %[[FAR]]
func.func @four_splits_are_added_as_a_tree(%x: !sum) -> tensor<16x32xf32>
    attributes {tilegpu.cluster = #tilegpu.cluster<splits = 4>} {
  %0 = tilegpu.sum_splits %x axis 0 : !sum -> tensor<16x32xf32>
  return %0 : tensor<16x32xf32>
}

// CHECK-LABEL: @a_third_split_has_no_share
// CHECK:       %[[HAS:.*]] = arith.cmpi ult, %{{.*}}, %c2
// CHECK:       scf.if %[[HAS]]
// CHECK:       %[[A:.*]] = tilegpu.load_remote %{{.*}} flip 0
// CHECK-NEXT:  %[[B:.*]] = tilegpu.load_remote %{{.*}} flip 1
// CHECK-NEXT:  %[[NEAR:.*]] = arith.addf %[[A]], %[[B]]
// CHECK-NEXT:  %[[C:.*]] = tilegpu.load_remote %{{.*}} flip 2
// CHECK-NEXT:  arith.addf %[[NEAR]], %[[C]]
// CHECK:       else
// CHECK-NEXT:  arith.constant dense<0.0
// CHECK:       tilegpu.ring.release
func.func @a_third_split_has_no_share(%x: !sum) -> !share
    attributes {tilegpu.cluster = #tilegpu.cluster<splits = 3>} {
  %0 = tilegpu.sum_splits %x axis 0 : !sum -> !share
  return %0 : !share
}
