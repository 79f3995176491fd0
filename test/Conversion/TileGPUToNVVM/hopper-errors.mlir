// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --verify-diagnostics --split-input-file

func.func @a_pair() attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  // expected-error @below {{sm_90a has no pairs of CTAs}}
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {}
  }
  return
}

// -----

func.func @a_helper_in_turns() {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 4 {}
    // expected-error @below {{can take turns only as the main role}}
    tilegpu.role "transform" warps 8 in_turns {}
  }
  return
}
