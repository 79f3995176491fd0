// RUN: quartile-opt %s --tilegpu-assign-layouts --tilegpu-insert-barriers | FileCheck %s

// One thread writes a scalar and all read it. One barrier covers both reads.
// CHECK-LABEL: @read_after_write
// CHECK:       tile.store
// CHECK-NEXT:  tile.load %arg1
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tile.load %arg0
// CHECK-NEXT:  tile.load %arg0
func.func @read_after_write(%p: !tile.ptr<i32>, %other: !tile.ptr<i32>, %x: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      tile.store %p, %x : !tile.ptr<i32>
      %a = tile.load %other : !tile.ptr<i32>
      %b = tile.load %p : !tile.ptr<i32>
      %c = tile.load %p : !tile.ptr<i32>
    }
  }
  return
}

// The read meets the write of the trip before.
// CHECK-LABEL: @around_a_loop
// CHECK:       scf.for
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tile.store
func.func @around_a_loop(%p: !tile.ptr<i32>, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      scf.for %i = %n to %n step %n : i32 {
        %x = tile.load %p : !tile.ptr<i32>
        tile.store %p, %x : !tile.ptr<i32>
      }
    }
  }
  return
}

// CHECK-LABEL: @barrier_on_one_path_only
// CHECK:       }
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tile.load
func.func @barrier_on_one_path_only(%p: !tile.ptr<i32>, %x: i32, %taken: i1) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      tile.store %p, %x : !tile.ptr<i32>
      scf.if %taken {
        tile.barrier
      }
      %y = tile.load %p : !tile.ptr<i32>
    }
  }
  return
}

// CHECK-LABEL: @update_in_place
// CHECK-NOT:   tile.barrier
func.func @update_in_place(%base: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %i = tile.arange 0 : tensor<256xi32>
      %s = tile.splat %base : tensor<256x!tile.ptr<i32>>
      %p = tile.addptr %s, %i : tensor<256x!tile.ptr<i32>>, tensor<256xi32>
      %x = tile.load %p : tensor<256x!tile.ptr<i32>>
      tile.store %p, %x : tensor<256x!tile.ptr<i32>>
    }
  }
  return
}

// CHECK-LABEL: @release_covers_other_arrays
// CHECK:       tile.store
// CHECK-NEXT:  tile.atomic_rmw <add> <relaxed>
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tile.atomic_rmw <add> <release>
func.func @release_covers_other_arrays(%data: !tile.ptr<i32>, %flag: !tile.ptr<i32>, %x: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      tile.store %data, %x : !tile.ptr<i32>
      %a = tile.atomic_rmw <add> <relaxed> <gpu> %flag, %x : !tile.ptr<i32>
      %b = tile.atomic_rmw <add> <release> <gpu> %flag, %x : !tile.ptr<i32>
    }
  }
  return
}

!buffer = !tilegpu.buffer<4xi32, #tilegpu.layout<4, offset = [[1], [2]]>>

// CHECK-LABEL: @private_buffers
// CHECK:       tilegpu.store_shared
// CHECK-NEXT:  tilegpu.store_shared
// CHECK-NEXT:  tile.barrier
// CHECK-NEXT:  tilegpu.load_shared
func.func @private_buffers() {
  %a = tilegpu.alloc "a" : !buffer
  %b = tilegpu.alloc "b" : !buffer
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %x = tile.arange 0 : tensor<4xi32>
      tilegpu.store_shared %x, %a : tensor<4xi32>, !buffer
      tilegpu.store_shared %x, %b : tensor<4xi32>, !buffer
      %y = tilegpu.load_shared %a : !buffer -> tensor<4xi32>
    }
  }
  return
}

// Only the first loop's trips must see each other's stores.
// CHECK-LABEL: @independent_trips
// CHECK:       tile.barrier
// CHECK:       tilegpu.role "other"
// CHECK-NOT:   tile.barrier
func.func @independent_trips(%base: !tile.ptr<i32>, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %p = tile.splat %base : tensor<256x!tile.ptr<i32>>
      %x = tile.arange 0 : tensor<256xi32>
      scf.for %i = %n to %n step %n : i32 {
        tile.store %p, %x : tensor<256x!tile.ptr<i32>>
      }
    }
    tilegpu.role "other" warps 4 {
      %p = tile.splat %base : tensor<256x!tile.ptr<i32>>
      %x = tile.arange 0 : tensor<256xi32>
      scf.for %i = %n to %n step %n : i32 {
        tile.store %p, %x : tensor<256x!tile.ptr<i32>>
      } {tilegpu.trips = #tilegpu.trips<programs>}
    }
  }
  return
}
