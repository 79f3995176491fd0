// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a layout's extents must be powers of two}}
#odd = #tilegpu.layout<3, offset = [[1], [2]]>

// -----

// expected-error @below {{with at most 2^24 elements in all}}
#huge = #tilegpu.layout<8192x4096, offset = []>

// -----

// expected-error @below {{basis [2] is not an element of the tile}}
#outside = #tilegpu.layout<2, offset = [[2]]>

// -----

// expected-error @below {{basis [0, 1] is not an element of the tile}}
#rank = #tilegpu.layout<2, offset = [[0, 1]]>

// -----

// expected-error @below {{a position has no index 'block'}}
#index = #tilegpu.layout<2, block = [[1]]>

// -----

// expected-error @below {{index 'warp' does not go with the layout's others}}
#mixed = #tilegpu.layout<2, offset = [[1]], warp = [[0]]>

// -----

// expected-error @below {{a layout must have fewer than 32 bases}}
#many = #tilegpu.layout<1, warp = [
    [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0],
    [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0], [0]]>

// -----

// expected-error @below {{some elements of the tile have no position}}
#partial = #tilegpu.layout<4, offset = [[1]]>

// -----

// expected-error @below {{offsets and columns must hold distinct elements}}
#copies = #tilegpu.layout<2, offset = [[1], [1]]>

// -----

// expected-error @below {{a warp has 32 lanes, not 2}}
#narrow = #tilegpu.layout<2, lane = [[1]]>

// -----

// expected-error @below {{lane basis [3] is not a new power of two along one axis}}
#swizzled = #tilegpu.layout<32, lane = [[1], [3], [4], [8], [16]]>

// -----

// expected-error @below {{register basis [0] is not a new power of two along one axis}}
#twice = #tilegpu.layout<32, register = [[0]], lane = [[1], [2], [4], [8], [16]]>

// -----

// expected-error @below {{a buffer needs a layout of shared or tensor memory}}
!registers = !tilegpu.buffer<32xf32, #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]]>>

// -----

// expected-error @below {{a buffer cannot hold 'i1'}}
!flags = !tilegpu.buffer<2xi1, #tilegpu.layout<2, offset = [[1]]>>

// -----

// expected-error @below {{a buffer of shape [4] is no part of a layout of shape [2]}}
!larger = !tilegpu.buffer<4xf32, #tilegpu.layout<2, offset = [[1]]>>
