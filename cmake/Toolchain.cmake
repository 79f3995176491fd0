# Chooses clang 22 and ccache where they are installed and the user has chosen
# nothing else. Include this before project().

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(QUARTILE_CLANG clang-22)
  find_program(QUARTILE_CLANGXX clang++-22)
  if(QUARTILE_CLANG AND QUARTILE_CLANGXX)
    set(CMAKE_C_COMPILER ${QUARTILE_CLANG} CACHE FILEPATH "C compiler")
    set(CMAKE_CXX_COMPILER ${QUARTILE_CLANGXX} CACHE FILEPATH "C++ compiler")
  endif()
endif()

find_program(QUARTILE_CCACHE ccache)
if(QUARTILE_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # With these settings a checkout hits what another has compiled, precompiled
  # headers included.
  set(CMAKE_CXX_COMPILER_LAUNCHER env
    CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    CCACHE_PCH_EXTSUM=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    ${QUARTILE_CCACHE})
endif()

# Like MLIR itself, the compiler gains little from -O3 but build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a release build")
