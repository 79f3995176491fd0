// RUN: quartile-opt %s --tile-to-nvvm=target=sm_90a -o %t
// RUN: FileCheck %s < %t
// RUN: quartile-translate --to-ptx %t | FileCheck %s --check-prefix=PTX --implicit-check-not=__nv_

// A function is declared once for each of its settings, and linked with those.
// CHECK-DAG: llvm.func @[[KEEPS:__nv_rsqrtf.[0-9]+]](f32) -> f32 attributes {passthrough = {{\[\[}}"quartile-symbol", "__nv_rsqrtf"]]}
// CHECK-DAG: llvm.func @[[FLUSHES:__nv_rsqrtf.[0-9]+]](f32) -> f32 attributes {passthrough = {{\[\[}}"quartile-symbol", "__nv_rsqrtf"], "quartile-ftz"]}
// CHECK:     llvm.func @kernel
// CHECK:     llvm.call @[[KEEPS]]
// CHECK:     llvm.call @[[FLUSHES]]
// CHECK:     llvm.call @[[KEEPS]]
// CHECK:     llvm.call @__nv_exp.

// PTX: rsqrt.approx.f32
// PTX: rsqrt.approx.ftz.f32
// PTX: rsqrt.approx.f32
// PTX: fma.rn.f64
func.func @kernel(%p: !tile.ptr<f64>, %x: f32) {
  %a = tile.extern_elementwise "__nv_rsqrtf"(%x) : (f32) -> f32
  %b = tile.extern_elementwise "__nv_rsqrtf"(%a) {ftz} : (f32) -> f32
  %c = tile.extern_elementwise "__nv_rsqrtf"(%b) : (f32) -> f32
  %wide = arith.extf %c : f32 to f64
  %d = math.exp %wide : f64
  tile.store %p, %d : !tile.ptr<f64>
  return
}
