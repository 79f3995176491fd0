// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-stream-k --split-input-file --verify-diagnostics | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-stream-k --tilegpu-make-persistent --tilegpu-relay-sums --split-input-file 2>/dev/null \
// RUN:   | FileCheck %s --check-prefix=RELAY

!tile = tensor<64x64xf32>
!pointers = tensor<64x64x!tile.ptr<f32>>

// CHECK-LABEL: @streams
// CHECK:       %{{.*}}, %{{.*}}, %[[LAST:.*]], %[[EARLIER:.*]] = tilegpu.own_depth
// CHECK:       %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK:       %[[PART:.*]] = scf.for unsigned {{.*}} iter_args(%{{.*}} = %[[ZERO]])
// CHECK:       %[[WHOLE:.*]] = tilegpu.whole_sum %[[PART]] finishes %[[LAST]] earlier %[[EARLIER]]
// CHECK:       %[[TOTAL:.*]] = arith.addf {{.*}}%[[WHOLE]]
// CHECK:       tile.store %{{.*}}, %[[TOTAL]]

// RELAY-LABEL: @streams
// RELAY-NOT:   tilegpu.own_depth
// RELAY:       %[[WHOLE:.*]] = tilegpu.relay_sum %{{.*}} piece %c0{{.*}} of 1 finishes %[[LAST:.*]] earlier
// RELAY:       scf.if %[[LAST]]
// RELAY-NEXT:    tile.store
// RELAY:       } {tilegpu.trips = #tilegpu.trips<programs>}
func.func @streams(%a: !tile, %bias: !tile, %out: !pointers, %n: i32) attributes {tile.stream_k = true} {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %0 = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %bias) -> !tile : i32 {
    %next = tile.dot %a, %a, %sum : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %out, %0 : !pointers
  return
}

// -----

!tile = tensor<64x64xf32>
!pointers = tensor<64x64x!tile.ptr<f32>>

// CHECK-LABEL: @in_place
// CHECK-NOT:   tilegpu.own_depth
// expected-remark @below {{stream-K does not apply: it may load what it stores}}
func.func @in_place(%out: !pointers, %n: i32) attributes {tile.stream_k = true} {
  %a = tile.load %out : !pointers
  %0 = scf.for %k = %n to %n step %n iter_args(%sum = %a) -> !tile : i32 {
    %next = tile.dot %a, %a, %sum : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %out, %0 : !pointers
  return
}
