// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

!block = !tilegpu.buffer<64x8xf16, #halves>
!line = !tilegpu.buffer<1x8xf16, #halves>
#line = #tilegpu.layout<1x8, register = [[0, 1], [0, 2], [0, 4]], lane = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]]>

// The outer slice may set the address bits that the swizzle flips, 4 to 6, so
// the inner one cannot simply add to them.
// CHECK-LABEL: llvm.func @a_slice_of_a_slice
// CHECK:       %[[BITS:.*]] = llvm.mlir.constant(112 : i32)
// CHECK-NEXT:  %[[SWIZZLE:.*]] = llvm.and %{{.*}}, %[[BITS]]
// CHECK-NEXT:  %[[UNIT:.*]] = llvm.xor %{{.*}}, %[[SWIZZLE]]
// CHECK:       llvm.add %[[UNIT]],
func.func @a_slice_of_a_slice(%a: !lhs, %to: !line, %row: i32, %column: i32) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %zero = arith.constant 0 : i32
      %block = tilegpu.buffer.slice %a[%zero, %column] : !lhs -> !block
      %line = tilegpu.buffer.slice %block[%row, %zero] : !block -> !line
      %x = tilegpu.load_shared %line : !line -> tensor<1x8xf16, #line>
      tilegpu.store_shared %x, %to : tensor<1x8xf16, #line>, !line
    }
  }
  return
}

// -----

!transposed = !tilegpu.buffer<64x128xf16, #halves_t>

// CHECK-LABEL: llvm.func @tensor_memory_starts_where_the_mailbox_says
// CHECK:       %[[BASE:.*]] = llvm.load %{{.*}} : !llvm.ptr<3> -> i32
// CHECK:       %[[COLUMN:.*]] = llvm.mlir.constant(48 : i32)
// CHECK:       %[[ADDRESS:.*]] = llvm.add %[[BASE]], %[[COLUMN]]
// CHECK:       %[[ACC:.*]] = llvm.inttoptr %[[ADDRESS]] : i32 to !llvm.ptr<6>
// CHECK:       nvvm.tcgen05.mma %[[ACC]],
func.func @tensor_memory_starts_where_the_mailbox_says(%t: !transposed, %b: !rhs, %p: i1) {
  %acc = tilegpu.alloc "sum" at 48 : !acc
  tilegpu.roles shared 8 columns 64 mailbox 0 {
    tilegpu.role "mma" warps 1 {
      %a = tilegpu.buffer.trans %t : !transposed -> !lhs
      tilegpu.mma %a, %b into %acc accumulate %p : !lhs, !rhs, !acc
    }
  }
  return
}
