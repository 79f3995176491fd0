// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --tilegpu-explain -o /dev/null 2>&1 | FileCheck %s

// CHECK:      launch
// CHECK-NEXT:   192 threads a CTA
// CHECK-NEXT:   two CTAs share each tile
// CHECK-NEXT:   K is split 4 ways in a cluster
// CHECK-NEXT:   persistent
// CHECK-NEXT:   dependent launch
// CHECK-NEXT: warp roles
// CHECK-NEXT:   compute 4 warps
// CHECK-NEXT:   load 1 warp,
// CHECK-NEXT:   mma 1 warp,
// CHECK-NEXT: rings
// CHECK-NEXT:   [a], depth 3 in shared memory: load (tma) -> mma (mma)
// CHECK-NEXT: memory
// CHECK-NEXT:   shared memory: {{[0-9]+}} of 232448 bytes
// CHECK-NEXT:     49152 a ({{.*}}), 3 slots
// CHECK:        tensor memory: 16 of 512 columns
// CHECK:      each step of the main loop
// CHECK-NEXT:   load
// CHECK-NEXT:     1 x wait for a free slot of [a]
// CHECK-NEXT:     1 x TMA load of 8192 bytes, multicast
// CHECK-NEXT:   mma
// CHECK-NEXT:     1 x wait for a full slot of [a]
// CHECK-NEXT:     4 x tcgen05.mma 128x16x16 of f16
!one = !tilegpu.ring<!lhs>
func.func @kernel(%map: !tilegpu.tensor_map, %b: !rhs, %i: i32, %p: i1) attributes {
    tile.dependent_launch = true, tilegpu.cluster = #tilegpu.cluster<parts = 2, splits = 4>} {
  %ring = tilegpu.ring ["a"] depth 3 : !one
  %acc = tilegpu.alloc "sum" : !acc
  %step = tilegpu.num_clusters
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
    tilegpu.role "load" warps 1 {
      scf.for %k = %i to %i step %step : i32 {
        %slot, %to = tilegpu.ring.acquire %ring by tma : !one
        %half = tilegpu.buffer.slice %to[%i, %i] : !lhs -> !lhs64
        tilegpu.tma_load %map[%k, %k] into %half of %slot multicast : !lhs64
      }
    }
    tilegpu.role "mma" warps 1 {
      scf.for %k = %i to %i step %step : i32 {
        %slot, %a = tilegpu.ring.wait %ring by mma : !one
        tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
      }
    }
  }
  return
}
