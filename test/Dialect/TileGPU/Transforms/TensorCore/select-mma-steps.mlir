// RUN: quartile-opt %s --tilegpu-set-target=target=sm_103a --tilegpu-select-mma | FileCheck %s --check-prefixes=CHECK,DEEP
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-select-mma | FileCheck %s --check-prefixes=CHECK,USUAL

!a = tensor<128x32xf16>
!b = tensor<32x64xf16>
!sum = tensor<128x64xf32>

// CHECK-LABEL: @a_shared_left_factor
// CHECK:       tilegpu.mma %[[A:[^,]*]], {{.*}} into %[[FIRST:[^ ]*]] step 0 keeps accumulate
// CHECK-NEXT:  tilegpu.mma %[[A]], {{.*}} into %[[SECOND:[^ ]*]] step 0 reuses accumulate
// CHECK-NEXT:  tilegpu.mma %[[A]], {{.*}} into %[[FIRST]] step 1 keeps accumulate
// CHECK-NEXT:  tilegpu.mma %[[A]], {{.*}} into %[[SECOND]] step 1 reuses accumulate
func.func @a_shared_left_factor(%a: !a, %b: !b, %d: !b, %c: !sum, %n: i32) -> (!sum, !sum)
    attributes {tile.collector = true} {
  %0:2 = scf.for %k = %n to %n step %n iter_args(%x = %c, %y = %c) -> (!sum, !sum) : i32 {
    %1 = tile.dot %a, %b, %x : !a, !b -> !sum
    %2 = tile.dot %a, %d, %y : !a, !b -> !sum
    scf.yield %1, %2 : !sum, !sum
  }
  return %0#0, %0#1 : !sum, !sum
}

// Taking turns would change the order of its additions.
// CHECK-LABEL: @one_accumulator
// CHECK-NOT:   keeps
func.func @one_accumulator(%a: !a, %b: !b, %d: !b, %c: !sum) -> !sum
    attributes {tile.collector = true} {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  %1 = tile.dot %a, %d, %0 : !a, !b -> !sum
  return %1 : !sum
}

// CHECK-LABEL: @threads_read_the_first_sum_between
// CHECK-NOT:   keeps
func.func @threads_read_the_first_sum_between(%a: !a, %b: !b, %c: !sum) -> !sum
    attributes {tile.collector = true} {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  %twice = arith.addf %0, %0 : !sum
  %1 = tile.dot %a, %b, %twice : !a, !b -> !sum
  return %1 : !sum
}

!left = tensor<128x256xf4E2M1FN>
!right = tensor<256x128xf4E2M1FN>
!square = tensor<128x128xf32>

// CHECK-LABEL: @deep_when_asked
// DEEP:        tilegpu.mma {{.*}} deep accumulate
// USUAL-NOT:   deep accumulate
func.func @deep_when_asked(%a: !left, %b: !right, %s: tensor<128x16xf8E4M3FN>,
    %t: tensor<16x128xf8E4M3FN>, %c: !square) -> !square attributes {tile.deep_mmas = true} {
  %0 = tile.dot_scaled %a scale %s, %b scale %t, %c
     : !left scale tensor<128x16xf8E4M3FN>, !right scale tensor<16x128xf8E4M3FN> -> !square
  return %0 : !square
}
