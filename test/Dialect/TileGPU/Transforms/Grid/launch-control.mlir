// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-make-persistent 2>/dev/null | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-make-persistent 2>&1 | FileCheck %s --check-prefix=HOPPER

// CHECK:      %[[RING:.*]] = tilegpu.ring ["next program"] depth 3
// CHECK:      %[[FIRST:.*]] = tilegpu.cluster_id
// CHECK:      scf.while (%{{.*}} = %[[FIRST]])
// CHECK:        tilegpu.ring.acquire %[[RING]] by tma
// CHECK-NEXT:   tilegpu.take_cluster
// CHECK-NEXT:   tilegpu.ring.commit
// CHECK:        tile.store
// CHECK-NEXT:   tilegpu.ring.wait %[[RING]] by threads
// CHECK-NEXT:   %[[NEXT:.*]] = tilegpu.taken_cluster
// CHECK-NEXT:   tilegpu.ring.release
// CHECK-NEXT:   scf.yield %[[NEXT]]

// HOPPER:     launch control does not apply: the target lacks it
// HOPPER:     tilegpu.num_clusters
// HOPPER-NOT: tilegpu.take_cluster
func.func @kernel(%p: !tile.ptr<i32>) attributes {tile.launch_control = true} {
  %id = tile.program_id 0
  tile.store %p, %id : !tile.ptr<i32>
  return
}
