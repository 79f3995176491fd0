// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --tilegpu-allocate --verify-diagnostics

!a = tensor<128x64xf16>
!b = !tilegpu.buffer<64x128xf16, #halves_t>
!c = tensor<128x128xf32>

// Each accumulator takes half of a thread's registers.
func.func @one_after_another(%a: !a, %b: !b, %c: !c) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      tile.print "" signed [false] (%0 : !c)
      %1 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      tile.print "" signed [false] (%1 : !c)
    }
  }
  return
}

// expected-remark @below {{accumulators spill to local memory, which is slow: each thread needs 280 registers and has 255}}
func.func @one_lives_on_in_its_negation(%a: !a, %b: !b, %c: !c) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      %1 = arith.negf %0 : !c
      %2 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      tile.print "" signed [false, false] (%1, %2 : !c, !c)
    }
  }
  return
}

// expected-remark @below {{accumulators spill to local memory}}
func.func @one_waits_for_a_loop(%a: !a, %b: !b, %c: !c, %n: i32) {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      scf.for %i = %n to %n step %n : i32 {
        tile.print "" signed [false] (%0 : !c)
        %1 = tilegpu.wgmma %a, %b, %c : !a, !b, !c
      }
    }
  }
  return
}
