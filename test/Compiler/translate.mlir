// RUN: quartile-opt %s --tile-to-nvvm=target=sm_100a -o %t
// RUN: quartile-translate --to-ptx %t | FileCheck %s
// RUN: quartile-translate --to-manifest %t | FileCheck %s --check-prefix=MANIFEST
// RUN: not quartile-translate --to-ptx %s 2>&1 | FileCheck %s --check-prefix=NO-TARGET
// RUN: not quartile-translate --to-manifest %s 2>&1 | FileCheck %s --check-prefix=NO-MANIFEST
// RUN: not quartile-opt %s --tile-to-nvvm=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// An inlined op keeps its own file and line. Quotes in a name are octal.
// CHECK:     .target sm_100a
// CHECK:     .entry kernel(
// CHECK:     .loc [[FILE:[0-9]+]] 7 5
// CHECK:     st.global.b32
// CHECK:     .file [[FILE]] "a \042helper\042.py"

// MANIFEST:    "entry":{{ *}}"kernel"
// NO-TARGET:   the module has no 'tilegpu.target' attribute
// NO-MANIFEST: the module has no 'tilegpu.manifest' attribute
// UNKNOWN:     unknown target "sm_1"; the targets are sm_80, sm_86, sm_89, sm_90a, sm_100a
func.func @kernel(%p: !tile.ptr<i32>, %x: i32) {
  tile.store %p, %x : !tile.ptr<i32> loc(callsite("a \"helper\".py":7:5 at "main.py":20:1))
  return
}
