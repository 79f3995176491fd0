// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-stage-scales | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-stage-scales | FileCheck %s --check-prefix=TCGEN05

// TCGEN05-NOT: tilegpu.ring

!values = tensor<64x64xf4E2M1FN>
!scales = tensor<64x4xf8E4M3FN>
!view = !tile.view<2 x f8E4M3FN>
!factor = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @of_the_left_factor
// CHECK:       %[[RING:.*]] = tilegpu.ring
// CHECK:       %[[LOADED:.*]] = tile.view_load
// CHECK-NEXT:  %[[EMPTY:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[RING]] by threads
// CHECK-NEXT:  tilegpu.store_shared %[[LOADED]], %[[TO]]
// CHECK-NEXT:  tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by threads
// CHECK-NEXT:  %[[FULL:.*]], %[[FROM:.*]] = tilegpu.ring.wait %[[RING]] by threads
// CHECK-NEXT:  %[[SCALES:.*]] = tilegpu.load_shared %[[FROM]]
// CHECK-NEXT:  tile.apply_scale %arg0, %[[SCALES]]
// CHECK:       tilegpu.ring.release %[[RING]][%[[FULL]]] by threads
func.func @of_the_left_factor(%v: !values, %view: !view, %b: !factor, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %s = tile.view_load %view[%n, %k] : !view -> !scales
    %a = tile.apply_scale %v, %s : !values, !scales -> !factor
    %next = tile.dot %a, %b, %acc : !factor, !factor -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @computed_from_what_is_loaded
// CHECK:       %[[SCALES:.*]] = tilegpu.load_shared
// CHECK-NEXT:  arith.bitcast %[[SCALES]]
func.func @computed_from_what_is_loaded(%v: !values, %view: !view, %b: !factor, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %s = tile.view_load %view[%n, %k] : !view -> !scales
    %codes = arith.bitcast %s : !scales to tensor<64x4xi8>
    %a = tile.apply_scale %v, %codes : !values, tensor<64x4xi8> -> !factor
    %next = tile.dot %a, %b, %acc : !factor, !factor -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// The role that stages the right factor loads its scales itself.
// CHECK-LABEL: @not_of_the_right_factor
// CHECK-NOT:   tilegpu.ring
func.func @not_of_the_right_factor(%v: !values, %view: !view, %a: !factor, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %s = tile.view_load %view[%n, %k] : !view -> !scales
    %b = tile.apply_scale %v, %s : !values, !scales -> !factor
    %next = tile.dot %a, %b, %acc : !factor, !factor -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @not_if_threads_load_the_values_too
// CHECK-NOT:   tilegpu.ring
func.func @not_if_threads_load_the_values_too(%codes: !tile.view<2 x f4E2M1FN>, %view: !view,
    %b: !factor, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %v = tile.view_load %codes[%n, %k] : !tile.view<2 x f4E2M1FN> -> !values
    %s = tile.view_load %view[%n, %k] : !view -> !scales
    %a = tile.apply_scale %v, %s : !values, !scales -> !factor
    %next = tile.dot %a, %b, %acc : !factor, !factor -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}
