// DEFINE: %{check} = quartile-opt %s --split-input-file --verify-diagnostics --tilegpu-set-target=target=sm_90a
// RUN: %{check} --tilegpu-divide-tiles
// RUN: %{check} --tilegpu-split-k
// RUN: %{check} --tilegpu-pair-dots
// RUN: %{check} --tilegpu-separate-consumers
// RUN: %{check} --tilegpu-hint-evictions
// RUN: %{check} --tilegpu-make-persistent
// RUN: %{check} --tilegpu-exchange-sums
// RUN: %{check} --tilegpu-drain-in-pieces
// RUN: %{check} --tilegpu-overlap-accumulators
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

// -----

func.func @not_padded() {
  // expected-error @below {{gives a tile that is not padded to powers of two}}
  %0 = arith.constant dense<0.0> : tensor<48xf32>
  return
}
