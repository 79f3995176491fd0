// RUN: not quartile-translate --to-ptx %s 2>&1 | FileCheck %s

// What would end the process in LLVM is an ordinary error.
// CHECK: error: cannot generate PTX: {{.*}}Cannot select
module attributes {tilegpu.target = "sm_90a"} {
  llvm.func @kernel() attributes {nvvm.kernel} {
    nvvm.tcgen05.wait #nvvm.tcgen05_wait<load>
    llvm.return
  }
}
