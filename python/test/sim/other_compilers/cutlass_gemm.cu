// A block-scaled CUTLASS GEMM, with just enough host code to get its parameter
// bytes. ARCHITECTURE, FORMAT_A, FORMAT_B, TILE_M, TILE_N, CLUSTER_M and
// CLUSTER_N come from the command line; a TILE_M of 256 makes it use pairs of
// CTAs on sm_100a and sm_103a.

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL

// These come first: the headers for sm_120 use them without including them.
#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>

#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <cstring>

namespace gemm = cutlass::gemm;
using cute::Int;
using cutlass::arch::OpClassBlockScaledTensorOp;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using nvfp4 = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
using mxfp4 = cutlass::mx_float4_t<cutlass::float_e2m1_t>;
using mxfp8 = cutlass::mx_float8_t<cutlass::float_e4m3_t>;
using A = FORMAT_A;
using B = FORMAT_B;
using Cluster = cute::Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, Int<1>>;

#if ARCHITECTURE == 120
using Architecture = cutlass::arch::Sm120;
using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<128>>;
using EpilogueTile = cutlass::epilogue::collective::EpilogueTileAuto;
using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
using Schedule = gemm::collective::KernelScheduleAuto;
#elif ARCHITECTURE == 103
// Its MMAs have K = 96.
using Architecture = cutlass::arch::Sm103;
using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<768>>;
using EpilogueTile = cutlass::epilogue::collective::EpilogueTileAuto;
using EpilogueSchedule =
    std::conditional_t<TILE_M == 256,
                       cutlass::epilogue::NoSmemWarpSpecialized2Sm,
                       cutlass::epilogue::NoSmemWarpSpecialized1Sm>;
using Schedule = std::conditional_t<
    TILE_M == 256,
    gemm::KernelTmaWarpSpecialized2SmBlockScaledMxNvf4UltraVs16Sm103,
    gemm::KernelTmaWarpSpecialized1SmBlockScaledMxNvf4UltraVs32Sm103>;
static_assert(std::is_same_v<A, nvfp4> == (TILE_M == 256));
#else
using Architecture = cutlass::arch::Sm100;
using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>,
                         Int<std::is_same_v<A, B> ? 256 : 128>>;
using EpilogueTile = cute::Shape<Int<128>, Int<64>>;
using EpilogueSchedule =
    std::conditional_t<TILE_M == 256, cutlass::epilogue::TmaWarpSpecialized2Sm,
                       cutlass::epilogue::TmaWarpSpecialized1Sm>;
using Schedule =
    std::conditional_t<TILE_M == 256,
                       gemm::KernelTmaWarpSpecialized2SmBlockScaledSm100,
                       gemm::KernelTmaWarpSpecialized1SmBlockScaledSm100>;
#endif

// FP4 beside FP8 is padded, which needs rows of a multiple of 128 elements.
constexpr int alignment = std::is_same_v<A, B> ? 32 : 128;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Architecture, OpClassBlockScaledTensorOp, Tile, Cluster, EpilogueTile,
    float, float, void, RowMajor, 4, float, RowMajor, 4,
    EpilogueSchedule>::CollectiveOp;

template <typename Format>
using Factor = std::conditional_t<
    ARCHITECTURE == 103,
    cute::tuple<typename Format::DataType, typename Format::ScaleFactorType>,
    Format>;

using Mainloop = gemm::collective::CollectiveBuilder<
    Architecture, OpClassBlockScaledTensorOp, Factor<A>, RowMajor, alignment,
    Factor<B>, ColumnMajor, alignment, float, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    Schedule>::CollectiveOp;

using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                           Mainloop, Epilogue>;

void (*instantiated)(Kernel::Params) = cutlass::device_kernel<Kernel>;

using Encoder = void (*)(void *map, int type, unsigned rank, void *address,
                         const cuuint64_t *extents, const cuuint64_t *strides,
                         const cuuint32_t *box, int swizzle);
static Encoder encoder;

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  encoder(map, type, rank, address, extents, strides, box, swizzle);
  return CUDA_SUCCESS;
}

// Fills `launch` with the grid, the threads and the shared bytes. Returns the
// size of what it has written to `parameters`.
extern "C" int prepare(Encoder encode, int m, int n, int k, void *a,
                       void *aScales, void *b, void *bScales, float *d,
                       void *parameters, unsigned *launch) {
  using Scales = Mainloop::Sm1xxBlkScaledConfig;
  encoder = encode;
  Kernel::Arguments arguments{gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  auto &loop = arguments.mainloop;
  loop.ptr_A = static_cast<A::DataType *>(a);
  loop.ptr_B = static_cast<B::DataType *>(b);
  loop.dA = loop.dB = {k, {}, 0};
  loop.ptr_SFA = static_cast<A::ScaleFactorType *>(aScales);
  loop.ptr_SFB = static_cast<B::ScaleFactorType *>(bScales);
  loop.layout_SFA = Scales::tile_atom_to_shape_SFA(arguments.problem_shape);
  loop.layout_SFB = Scales::tile_atom_to_shape_SFB(arguments.problem_shape);
  arguments.epilogue.ptr_D = d;
  arguments.epilogue.dD = {n, {}, 0};
  arguments.hw_info.sm_count = 148;

  Kernel::Params params = Kernel::to_underlying_arguments(arguments, nullptr);
  std::memcpy(parameters, &params, sizeof(params));
  dim3 grid = Kernel::get_grid_shape(params);
  unsigned sizes[] = {grid.x, grid.y, grid.z, Kernel::get_block_shape().x,
                      Kernel::SharedStorageSize};
  std::memcpy(launch, sizes, sizeof(sizes));
  return sizeof(params);
}
