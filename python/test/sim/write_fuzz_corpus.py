"""Writes the fuzzer's first inputs, the kernels of the simulator's tests, to a folder."""

import sys
from pathlib import Path

import test_sim_synchronisation as synchronisation
from sim_support import module
from test_hopper_conformance import CASES

CALLS = """.version 8.8
.target sm_100a
.address_size 64
.file 1 "a\\042b.py"
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .align 1 .b8 text[6] = {37, 53, 100, 37, 115};
.const .u64 table[] = {generic(text) + 1, 0};
.func (.param .b32 r) half(.param .b32 x) {
  .reg .f32 %f; ld.param.f32 %f, [x]; mul.f32 %f, %f, 5e-1; st.param.f32 [r], %f; ret;
}
.entry calls(.param .u64 .ptr .global .align 16 out) .maxntid 128, 1, 1 {
  .reg .b32 %r; .reg .b64 %d; .local .align 8 .b8 frame[16]; .shared .v2 .u32 pair[2][2];
  .loc 1 2 3
  { .param .b32 x, y; st.param.b32 [x], 0f3F800000; call.uni (y), half, (x); }
  ld.const.u64 %d, [table]; st.local.v2.u64 [frame], {7, %d};
  { .param .b64 a, b; .param .b32 r; st.param.b64 [a], text; cvta.local.u64 %d, frame;
    st.param.b64 [b], %d; call (r), vprintf, (a, b); }
  and.b32 %r, %tid.x, 1; list: .branchtargets even, odd; brx.idx %r, list;
  even: exit; odd: ret;
}
.section .debug_info { .b8 1 }
"""


def main(folder):
    texts = [CALLS, *(case.ptx for case in CASES)]
    texts.append(module(synchronisation.edit(synchronisation.TCGEN05), target="sm_100a"))
    texts.append(module(synchronisation.edit(synchronisation.COPIES)))
    folder.mkdir(parents=True, exist_ok=True)
    for index, text in enumerate(texts):
        (folder / f"{index}.ptx").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
