// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a | FileCheck %s
// RUN: not quartile-opt %s --tilegpu-set-target=target=sm_75 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not quartile-opt %s --tilegpu-shape-dots 2>&1 | FileCheck %s --check-prefix=UNSET

// CHECK: module attributes {tilegpu.target = "sm_100a"}
// UNKNOWN: error: unknown target "sm_75"; the targets are sm_80, sm_86, sm_89, sm_90a, sm_100a
// UNSET: error: the module has no 'tilegpu.target' attribute; the targets are
func.func @kernel() {
  return
}
