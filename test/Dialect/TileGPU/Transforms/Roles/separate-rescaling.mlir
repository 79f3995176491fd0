// RUN: %with-layouts %s | quartile-opt --tilegpu-separate-rescaling 2>/dev/null | FileCheck %s

!one = !tilegpu.ring<!acc>
!line = tensor<128x1xf32>
!tile = tensor<128x16xf32>
!pointers = tensor<128x16x!tile.ptr<f32>>

// CHECK-LABEL: @a_running_maximum
// CHECK-SAME:  #tilegpu.role<"rescale" warps 4>
// CHECK:       math.exp2 {{.*}}tilegpu.role = "compute"
// CHECK:       tilegpu.ring.wait {{.*}}tilegpu.role = "rescale"
// CHECK:       tilegpu.rescale_tensor {{.*}}tilegpu.role = "rescale"
// CHECK:       tilegpu.load_tensor {{.*}}tilegpu.role = "rescale"
// CHECK:       tile.store {{.*}}tilegpu.role = "rescale"
func.func @a_running_maximum(%scores: !acc, %out: !pointers, %start: !line, %n: i32) attributes {
    tilegpu.roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"mma" warps 1>]} {
  %ring = tilegpu.ring ["sum"] in_place depth 1 : !one
  %0 = scf.for %i = %n to %n step %n iter_args(%peak = %start) -> !line : i32 {
    %s = tilegpu.load_tensor %scores : !acc -> !tile
    %most = tile.slice %s [0, 0] : !tile -> !line
    %next = arith.maxnumf %peak, %most : !line
    %change = arith.subf %peak, %next : !line
    %decay = math.exp2 %change : !line
    %factors = tile.broadcast %decay : !line -> !tile
    %slot, %sums = tilegpu.ring.wait %ring by threads : !one
    tilegpu.rescale_tensor %factors, %sums : !tile, !acc
    tilegpu.ring.release %ring[%slot] by threads : !one
    scf.yield %next : !line
  }
  %slot, %sums = tilegpu.ring.wait %ring by threads : !one
  %result = tilegpu.load_tensor %sums : !acc -> !tile
  tile.store %out, %result : !pointers
  tilegpu.ring.release %ring[%slot] by threads : !one
  return
}

// CHECK-LABEL: @a_lazy_maximum
// CHECK-NOT:   "rescale"
func.func @a_lazy_maximum(%scores: !acc, %out: !pointers, %start: !line, %n: i32) attributes {
    tilegpu.roles = [#tilegpu.role<"compute" warps 4>, #tilegpu.role<"mma" warps 1>]} {
  %ring = tilegpu.ring ["sum"] in_place depth 1 : !one
  %0 = scf.for %i = %n to %n step %n iter_args(%peak = %start) -> !line : i32 {
    %s = tilegpu.load_tensor %scores : !acc -> !tile
    %most = tile.slice %s [0, 0] : !tile -> !line
    %rises = arith.cmpf ogt, %most, %start : !line
    %next = arith.select %rises, %most, %peak : tensor<128x1xi1>, !line
    %change = arith.subf %peak, %next : !line
    %decay = math.exp2 %change : !line
    %factors = tile.broadcast %decay : !line -> !tile
    %slot, %sums = tilegpu.ring.wait %ring by threads : !one
    tilegpu.rescale_tensor %factors, %sums : !tile, !acc
    tilegpu.ring.release %ring[%slot] by threads : !one
    scf.yield %next : !line
  }
  %slot, %sums = tilegpu.ring.wait %ring by threads : !one
  %result = tilegpu.load_tensor %sums : !acc -> !tile
  tile.store %out, %result : !pointers
  tilegpu.ring.release %ring[%slot] by threads : !one
  return
}
