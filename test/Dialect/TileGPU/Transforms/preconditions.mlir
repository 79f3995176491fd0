// DEFINE: %{check} = quartile-opt %s --split-input-file --verify-diagnostics --tilegpu-set-target=target=sm_90a
// RUN: %{check} --tilegpu-slice-dots
// RUN: %{check} --tilegpu-prefetch-loads
// RUN: %{check} --tilegpu-select-mma
// RUN: %{check} --tilegpu-share-rings
// RUN: %{check} --tilegpu-split-roles

// expected-error @below {{a kernel must have a body of one block}}
func.func private @declaration()

// -----

func.func @already_split() {
  // expected-error @below {{cannot be part of a kernel that is yet to be split into roles}}
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @other_control_flow() {
  // expected-error @below {{cannot be part of a kernel that is yet to be split into roles}}
  scf.execute_region {
    scf.yield
  }
  return
}
