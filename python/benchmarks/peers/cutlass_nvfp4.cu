// CUTLASS's NVFP4 GEMM in pairs of CTAs, with a bfloat16 result. ARCHITECTURE,
// TILE_N and STORE_N come from the command line: TMA stores so many columns at
// once, or with 0, threads store them. The cluster is chosen at run time, as
// in the kernels of CUTLASS's profiler, so one build serves every shape.

#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using cute::Int;
using cutlass::arch::OpClassBlockScaledTensorOp;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Value = cutlass::float_e2m1_t;
using Scale = cutlass::float_ue4m3_t;
using Result = cutlass::bfloat16_t;
using Factor = cute::tuple<Value, Scale>;
using Cluster = cute::Shape<int, int, Int<1>>;

#if ARCHITECTURE == 103
using Architecture = cutlass::arch::Sm103;
using Tile = cute::Shape<Int<256>, Int<TILE_N>, Int<768>>;
using Schedule =
    gemm::KernelTmaWarpSpecialized2SmBlockScaledMxNvf4UltraVs16Sm103;
#else
using Architecture = cutlass::arch::Sm100;
using Tile = cute::Shape<Int<256>, Int<TILE_N>, Int<256>>;
using Schedule = gemm::KernelTmaWarpSpecialized2SmNvf4Sm100;
#endif

#if STORE_N
using EpilogueTile = cute::Shape<Int<128>, Int<STORE_N>>;
using EpilogueSchedule = epilogue::TmaWarpSpecialized2Sm;
#else
using EpilogueTile = epilogue::collective::EpilogueTileAuto;
using EpilogueSchedule = epilogue::NoSmemWarpSpecialized2Sm;
#endif

using Epilogue = epilogue::collective::CollectiveBuilder<
    Architecture, OpClassBlockScaledTensorOp, Tile, Cluster,
    EpilogueTile, float, float, void, RowMajor, 16,
    Result, RowMajor, 16, EpilogueSchedule>::CollectiveOp;

using Mainloop = gemm::collective::CollectiveBuilder<
    Architecture, OpClassBlockScaledTensorOp, Factor, RowMajor, 32, Factor,
    ColumnMajor, 32, float, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    Schedule>::CollectiveOp;

using Gemm = gemm::device::GemmUniversalAdapter<gemm::kernel::GemmUniversal<
    cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

// The scales are blocked. Returns CUTLASS's status, which is 0 for success.
int multiply(Value *a, Scale *aScales, Value *b, Scale *bScales, Result *d,
             int m, int n, int k, int clusterM, int clusterN) {
  using Scales = Mainloop::Sm1xxBlkScaledConfig;
  Gemm::Arguments arguments{gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  auto &loop = arguments.mainloop;
  loop.ptr_A = a;
  loop.ptr_B = b;
  loop.dA = loop.dB = {k, {}, 0};
  loop.ptr_SFA = aScales;
  loop.ptr_SFB = bScales;
  loop.layout_SFA = Scales::tile_atom_to_shape_SFA(arguments.problem_shape);
  loop.layout_SFB = Scales::tile_atom_to_shape_SFB(arguments.problem_shape);
  arguments.epilogue.ptr_D = d;
  arguments.epilogue.dD = {n, {}, 0};
  arguments.hw_info.cluster_shape = arguments.hw_info.cluster_shape_fallback =
      dim3(clusterM, clusterN, 1);
  return static_cast<int>(Gemm()(arguments));
}
