// Factors in shared memory: rows of 128 bytes along K, swizzled. The right
// factors are slices of 16 columns.
#halves = #tilegpu.layout<128x64, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [1, 8], [2, 16], [4, 32], [8, 0], [16, 0], [32, 0], [64, 0]]>
#halves_t = #tilegpu.layout<64x128, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [8, 1], [16, 2], [32, 4], [0, 8], [0, 16], [0, 32], [0, 64]]>
#nibbles = #tilegpu.layout<128x256, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64], [0, 128], [1, 32], [2, 64], [4, 128], [8, 0], [16, 0], [32, 0], [64, 0]]>
#nibbles_t = #tilegpu.layout<256x128, offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0], [128, 0], [32, 1], [64, 2], [128, 4], [0, 8], [0, 16], [0, 32], [0, 64]]>
!lhs = !tilegpu.buffer<128x64xf16, #halves>
!lhs64 = !tilegpu.buffer<64x64xf16, #halves>
!rhs = !tilegpu.buffer<64x16xf16, #halves_t>
!lhs_fp4 = !tilegpu.buffer<128x256xf4E2M1FN, #nibbles>
!rhs_fp4 = !tilegpu.buffer<256x16xf4E2M1FN, #nibbles_t>

// Four atoms of scales, in shared memory and in tensor memory.
#atoms = #tilegpu.layout<128x16, offset = [[0, 1], [0, 2], [32, 0], [64, 0], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [0, 4], [0, 8]]>
#scales = #tilegpu.layout<128x16, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [0, 0], [0, 0]], column = [[0, 1], [0, 2], [32, 0], [64, 0], [0, 4], [0, 8]]>
!atoms = !tilegpu.buffer<128x16xf8E4M3FN, #atoms>
!lhs_scales = !tilegpu.buffer<128x16xf8E4M3FN, #scales>
!rhs_scales = !tilegpu.buffer<16x16xf8E4M3FN, #scales>

// An accumulator in tensor memory, and as four warps read it.
#acc = #tilegpu.layout<128x16, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8]]>
#rows = #tilegpu.layout<128x16, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[32, 0], [64, 0]]>
!acc = !tilegpu.buffer<128x16xf32, #acc>
!rows = tensor<128x16xf32, #rows>

// The registers of one warpgroup's wgmma.
#sums = #tilegpu.layout<64x16, register = [[0, 1], [8, 0], [0, 8]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[16, 0], [32, 0]]>
#fragments = #tilegpu.layout<64x64, register = [[0, 1], [8, 0], [0, 8], [0, 16], [0, 32]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[16, 0], [32, 0]]>
!sums = tensor<64x16xf32, #sums>
!fragments = tensor<64x64xf16, #fragments>
