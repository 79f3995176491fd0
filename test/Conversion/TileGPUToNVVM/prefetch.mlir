// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

#row = #tilegpu.layout<1x512, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[0, 16], [0, 32], [0, 64], [0, 128], [0, 256]]>
!pointers = tensor<1x512x!tile.ptr<i8>, #row>

// Prefetches come before the wait. A thread's 16 bytes need only one. They
// take 16 loads here, which is too many for a cap on registers.
// CHECK-LABEL: llvm.func @before_the_wait
// CHECK-SAME:  nvvm.minctasm = 1 
// CHECK:       nvvm.read.ptx.sreg.nsmid
// CHECK:       "@$1 prefetch.global.L2 [$0];"
// CHECK-NOT:   prefetch.global
// CHECK:       nvvm.cp.async.bulk.tensor.prefetch %arg1, box[%arg3, %arg2]
// CHECK:       nvvm.griddepcontrol wait
// CHECK:       ld.global.L1::no_allocate
func.func @before_the_wait(%base: !tile.ptr<i8>, %map: !tilegpu.tensor_map, %row: i32, %column: i32)
    attributes {tile.dependent_launch = true} {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %p = tile.splat %base : !pointers
      %early = tilegpu.in_first_wave
      scf.if %early {
        tilegpu.prefetch %p axis 1 : !pointers
        tilegpu.tma_prefetch %map[%row, %column]
      }
      %0 = tile.load %p evict <stream> : !pointers
      tile.store %p, %0 : !pointers
    }
  }
  return
}

// -----

#row = #tilegpu.layout<1x32, lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]]>
!pointers = tensor<1x32x!tile.ptr<i8>, #row>

// Registers are capped so that 32 such CTAs stream at once.
// CHECK-LABEL: llvm.func @short_runs_beside_a_stream
// CHECK-SAME:  nvvm.minctasm = 32
// CHECK:       ld.global.nc.L1::no_allocate.u8
// CHECK:       ld.global.nc.L2::256B.u8
func.func @short_runs_beside_a_stream(%base: !tile.ptr<i8>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %same = tile.splat %base : !pointers
      %steps = tile.arange 0 : tensor<32xi32, #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]]>>
      %offsets = tile.reshape %steps : tensor<32xi32, #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]]>> -> tensor<1x32xi32, #row>
      %run = tile.addptr %same, %offsets : !pointers, tensor<1x32xi32, #row>
      %0 = tile.load %same evict <stream> : !pointers
      %1 = tile.load %run : !pointers
    }
  }
  return
}

// -----

func.func @outside_the_roles() {
  // expected-error @below {{must be in a role}}
  %early = tilegpu.in_first_wave
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
    }
  }
  return
}
