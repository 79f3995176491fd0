// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

// Only the first step along K may overwrite. The descriptor is 0x08040010.
// CHECK-LABEL:   llvm.func @halves
// CHECK:         nvvm.elect.sync
// CHECK:         %[[SHAPE:.*]] = llvm.mlir.constant(134479888 : i32)
// CHECK:         nvvm.tcgen05.mma {{.*}} %[[SHAPE]], %arg3 {{.*}}kind<f16>
// CHECK-COUNT-3: nvvm.tcgen05.mma {{.*}}, %{{[0-9]+}} {{.*}}kind<f16>
// CHECK-NOT:     nvvm.tcgen05.mma
func.func @halves(%a: !lhs, %b: !rhs, %acc: !acc, %started: i1) {
  tilegpu.roles shared 8 columns 32 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      tilegpu.mma %a, %b into %acc accumulate %started : !lhs, !rhs, !acc
    }
  }
  return
}

// -----

// CHECK-LABEL:   llvm.func @nvfp4
// CHECK-COUNT-4: nvvm.tcgen05.cp {{.*}}warpx4{{.*}}shape_32x128b
// CHECK-COUNT-4: nvvm.tcgen05.mma.block_scale {{.*}}block16{{.*}}mxf4nvf4
// CHECK-NOT:     nvvm.tcgen05.mma
func.func @nvfp4(%a: !lhs_fp4, %b: !rhs_fp4, %atoms: !atoms, %sa: !lhs_scales, %sb: !rhs_scales,
    %acc: !acc, %started: i1) {
  tilegpu.roles shared 8 columns 64 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      tilegpu.copy_scales %atoms, %sa : !atoms, !lhs_scales
      tilegpu.mma %a, %b scales(%sa, %sb : !lhs_scales, !rhs_scales) into %acc accumulate %started
          : !lhs_fp4, !rhs_fp4, !acc
    }
  }
  return
}

// -----

!sa = !tilegpu.buffer<128x8xf8E8M0FNU, #scales>
!sb = !tilegpu.buffer<16x8xf8E8M0FNU, #scales>

// An atom serves two steps: 0x08840480 reads its bytes 0 and 1, 0x488404A0 the others.
// CHECK-LABEL: llvm.func @mxfp4
// CHECK:       %[[LOW:.*]] = llvm.mlir.constant(142869632 : i32)
// CHECK:       nvvm.tcgen05.mma.block_scale {{.*}} %[[LOW]], {{.*}}block32{{.*}}<mxf4>
// CHECK:       %[[HIGH:.*]] = llvm.mlir.constant(1216611488 : i32)
// CHECK:       nvvm.tcgen05.mma.block_scale {{.*}} %[[HIGH]],
func.func @mxfp4(%a: !lhs_fp4, %b: !rhs_fp4, %sa: !sa, %sb: !sb, %acc: !acc, %started: i1) {
  tilegpu.roles shared 8 columns 64 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      tilegpu.mma %a, %b scales(%sa, %sb : !sa, !sb) into %acc accumulate %started
          : !lhs_fp4, !rhs_fp4, !acc
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @a_row_for_each_thread
// CHECK:       nvvm.tcgen05.ld {{.*}}shape_32x32b{{.*}} : vector<16xi32>
// CHECK:       nvvm.tcgen05.wait <load>
func.func @a_row_for_each_thread(%acc: !acc) {
  tilegpu.roles shared 8 columns 32 mailbox 0 {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.load_tensor %acc : !acc -> !rows
    }
  }
  return
}

// -----

!b = !tilegpu.buffer<64x64xf16, #halves_t>
!sum = !tilegpu.buffer<128x64xf32, #tilegpu.layout<128x64, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32]]>>

// The descriptor is 0x080C0010, for 128 x 48.
// CHECK-LABEL: llvm.func @fewer_columns
// CHECK:       %[[SHAPE:.*]] = llvm.mlir.constant(135004176 : i32)
// CHECK:       nvvm.tcgen05.mma {{.*}} %[[SHAPE]],
func.func @fewer_columns(%a: !lhs, %b: !b, %acc: !sum, %started: i1) {
  tilegpu.roles shared 8 columns 64 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      tilegpu.mma %a, %b into %acc columns 48 accumulate %started : !lhs, !b, !sum
    }
  }
  return
}

// -----

// Each 64 rows are two columns further.
// CHECK-LABEL: llvm.func @advanced_scales
// CHECK:       %[[STEPS:.*]] = llvm.lshr %arg1,
// CHECK:       %[[COLUMNS:.*]] = llvm.mlir.constant(2 : i32)
// CHECK:       %[[OFFSET:.*]] = llvm.mul %[[STEPS]], %[[COLUMNS]]
// CHECK:       llvm.add %arg0, %[[OFFSET]]
func.func @advanced_scales(%scales: !lhs_scales, %rows: i32, %atoms: !atoms) {
  tilegpu.roles shared 8 columns 32 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      %0 = tilegpu.buffer.advance %scales by %rows : !lhs_scales
      tilegpu.copy_scales %atoms, %0 : !atoms, !lhs_scales
    }
  }
  return
}

// -----

!two = !tilegpu.ring<!acc>

// The producer waits on the next slot's barrier, and slots are 12 columns apart.
// CHECK-LABEL: llvm.func @overlapped_slots
// CHECK:       %[[NEXT:.*]] = llvm.xor
// CHECK:       llvm.mul %[[NEXT]],
// CHECK:       nvvm.mbarrier.try_wait
// CHECK:       llvm.mlir.constant(12 : i32)
// CHECK:       nvvm.mbarrier.try_wait
// CHECK:       %[[BYTES:.*]] = llvm.sub
// CHECK:       %[[BITS:.*]] = llvm.mlir.constant(4 : i32)
// CHECK:       llvm.lshr %[[BYTES]], %[[BITS]]
func.func @overlapped_slots(%a: !lhs, %b: !rhs, %started: i1, %p: !tile.ptr<i32>) {
  %ring = tilegpu.ring ["sum"] depth 2 overlap 4 at [0] barriers 0 : !two
  tilegpu.roles shared 40 columns 32 mailbox 32 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by mma : !two
      tilegpu.mma %a, %b into %to accumulate %started : !lhs, !rhs, !acc
      tilegpu.ring.commit %ring[%empty] by mma : !two
      %full, %from = tilegpu.ring.wait %ring by threads : !two
      %position = tilegpu.ring.position %ring[%full] : !two
      tile.store %p, %position : !tile.ptr<i32>
      tilegpu.ring.release %ring[%full] by threads : !two
    }
  }
  return
}

// -----

!a = !tilegpu.buffer<128x16xf16, #acc>
!b = !tilegpu.buffer<16x16xf16, #halves_t>
!one = !tilegpu.ring<!a>

// Two halves share a column. No proxy lies between threads and tensor memory.
// CHECK-LABEL: llvm.func @a_factor_in_tensor_memory
// CHECK:       nvvm.tcgen05.st {{.*}}shape_32x32b{{.*}} : vector<8xi32>
// CHECK-NEXT:  nvvm.tcgen05.wait <store>
// CHECK-NOT:   nvvm.fence.proxy
// CHECK:       nvvm.tcgen05.fence <before>
// CHECK:       nvvm.mbarrier.arrive
// CHECK:       nvvm.tcgen05.fence <after>
// CHECK:       nvvm.tcgen05.mma {{.*}} : (!llvm.ptr<6>, !llvm.ptr<6>, i64,
func.func @a_factor_in_tensor_memory(%b: !b, %acc: !acc, %started: i1) {
  %ring = tilegpu.ring ["a"] depth 1 at [16] barriers 0 : !one
  tilegpu.roles shared 24 columns 32 mailbox 16 {
    tilegpu.role "compute" warps 4 {
      %x = arith.constant dense<1.0> : tensor<128x16xf16, #rows>
      %empty, %to = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.store_tensor %x, %to : tensor<128x16xf16, #rows>, !a
      tilegpu.ring.commit %ring[%empty] by threads : !one
      %full, %a = tilegpu.ring.wait %ring by mma : !one
      tilegpu.mma %a, %b into %acc accumulate %started : !a, !b, !acc
      tilegpu.ring.release %ring[%full] by mma : !one
    }
  }
  return
}
