// The main loop of one CTA of a GEMM for the B200, with the structure of
// CUTLASS's: one warp loads by TMA, and another issues the MMAs.

#include <cuda.h>

#include <cstdint>

constexpr int M = 128;

__device__ void wait(uint32_t barrier, uint32_t parity) {
  asm volatile("{ .reg .pred done; again:\n"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra again; }" ::"r"(barrier),
               "r"(parity));
}

__device__ void load(uint32_t to, const CUtensorMap &map, int column,
                     uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global"
      ".mbarrier::complete_tx::bytes [%0], [%1, {%2, 0}], [%3];" ::"r"(to),
      "l"(&map), "r"(column), "r"(barrier));
}

__device__ void commit(uint32_t barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one"
               ".shared::cluster.b64 [%0];" ::"r"(barrier));
}

/// Rows of `RowBytes`, swizzled by their whole width.
template <int RowBytes>
__device__ uint64_t describe(uint32_t address) {
  uint64_t swizzle = RowBytes == 128 ? 2 : 6;
  return address >> 4 | uint64_t(8 * RowBytes >> 4) << 32 | 1ULL << 46 |
         swizzle << 61;
}

template <bool IsFp8>
__device__ void multiply(uint32_t sums, uint64_t a, uint64_t b, int n,
                         int adds) {
  uint32_t formats = IsFp8 ? 0 : 1 << 7 | 1 << 10;
  uint32_t shape = 1 << 4 | formats | n >> 3 << 17 | M >> 4 << 24;
#define MMA(kind)                                                              \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0;\n"                       \
               "tcgen05.mma.cta_group::1.kind::" kind                          \
               " [%0], %1, %2, %3, p; }" ::"r"(sums),                          \
               "l"(a), "l"(b), "r"(shape), "r"(adds))
  if constexpr (IsFp8)
    MMA("f8f6f4");
  else
    MMA("f16");
}

template <int RowBytes, bool IsFp8>
__global__ void main_loop(const __grid_constant__ CUtensorMap a,
                          const __grid_constant__ CUtensorMap b, int n,
                          int steps, int stages) {
  extern __shared__ __align__(1024) char slots[];
  __shared__ uint64_t barriers[65];
  __shared__ uint32_t sums;
  auto shared = [](void *at) { return uint32_t(__cvta_generic_to_shared(at)); };
  uint32_t full = shared(barriers), empty = full + 256, done = full + 512;
  int slotBytes = (M + n) * RowBytes;

  if (threadIdx.x == 0)
    for (uint64_t &barrier : barriers)
      asm volatile(
          "mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared(&barrier)));
  if (threadIdx.x >= 32)
    asm volatile(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 256;" ::
            "r"(shared(&sums))
        : "memory");
  __syncthreads();

  int slot = 0, phase = 0;
  auto advance = [&] {
    if (++slot == stages)
      slot = 0, phase ^= 1;
  };
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      uint32_t to = shared(slots) + slot * slotBytes, barrier = full + 8 * slot;
      wait(empty + 8 * slot, phase ^ 1);
      asm volatile(
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
              barrier),
          "r"(slotBytes));
      load(to, a, step * RowBytes, barrier);
      load(to + M * RowBytes, b, step * RowBytes, barrier);
    }
  } else if (threadIdx.x == 32) {
    uint32_t to = sums;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, advance()) {
      uint32_t from = shared(slots) + slot * slotBytes;
      wait(full + 8 * slot, phase);
      for (int k = 0; k < RowBytes; k += 32)
        multiply<IsFp8>(to, describe<RowBytes>(from + k),
                        describe<RowBytes>(from + M * RowBytes + k), n,
                        step + k);
      commit(empty + 8 * slot);
    }
    commit(done);
    wait(done, 0);
  }
  __syncthreads();
  if (threadIdx.x >= 32)
    asm volatile(
        "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 256;" ::"r"(sums));
}

static CUtensorMap describeRows(void *array, unsigned rows, cuuint64_t bytes,
                                unsigned rowBytes) {
  CUtensorMap map;
  cuuint64_t extents[] = {bytes, rows};
  cuuint32_t box[] = {rowBytes, rows}, steps[] = {1, 1};
  cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, array, extents, &bytes, box,
      steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      rowBytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_32B,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

/// Each row of `a` and `b` has `bytes`, of which a step takes 32 or 128.
void run(void *a, void *b, int n, int bytes, int rowBytes, int isFp8,
         int stages) {
  auto kernel = isFp8             ? main_loop<128, true>
                : rowBytes == 128 ? main_loop<128, false>
                                  : main_loop<32, false>;
  kernel<<<1, 64, stages *(M + n) * rowBytes>>>(
      describeRows(a, M, bytes, rowBytes), describeRows(b, n, bytes, rowBytes),
      n, bytes / rowBytes, stages);
}
