// RUN: %with-layouts %s | quartile-opt --tilegpu-allocate --tilegpu-insert-barriers | FileCheck %s

!ring = !tilegpu.ring<!lhs>

// "a" is in use throughout, while "b" and "c" take turns.
// CHECK:      ["a"] transient depth 1 at [0]
// CHECK-NEXT: ["b"] transient depth 1 at [16384]
// CHECK-NEXT: ["c"] transient depth 1 at [16384]
// CHECK:      tilegpu.ring.release
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tilegpu.ring.acquire
module attributes {tilegpu.target = "sm_90a",
                   tilegpu.fallback = #tilegpu.fallback<transient_rings>} {
func.func @kernel() {
  %a = tilegpu.ring ["a"] depth 1 : !ring
  %b = tilegpu.ring ["b"] depth 1 : !ring
  %c = tilegpu.ring ["c"] depth 1 : !ring
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %a_in, %a_empty = tilegpu.ring.acquire %a by threads : !ring
      tilegpu.ring.commit %a[%a_in] by threads : !ring
      %a_out, %a_full = tilegpu.ring.wait %a by threads : !ring
      %b_in, %b_empty = tilegpu.ring.acquire %b by threads : !ring
      tilegpu.ring.commit %b[%b_in] by threads : !ring
      %b_out, %b_full = tilegpu.ring.wait %b by threads : !ring
      tilegpu.ring.release %b[%b_out] by threads : !ring
      %c_in, %c_empty = tilegpu.ring.acquire %c by threads : !ring
      tilegpu.ring.commit %c[%c_in] by threads : !ring
      %c_out, %c_full = tilegpu.ring.wait %c by threads : !ring
      tilegpu.ring.release %c[%c_out] by threads : !ring
      tilegpu.ring.release %a[%a_out] by threads : !ring
    }
  }
  return
}
}
