# Finds MLIR 22 and makes its targets link LLVM's static archives.
#
# Distributions build MLIR against the shared LLVM, which is 150 MB, must be
# present at run time and clashes with the LLVM inside other Python packages.

if(NOT MLIR_DIR AND DEFINED ENV{MLIR_DIR})
  set(MLIR_DIR $ENV{MLIR_DIR})
endif()
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "Quartile needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_VERSION}")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

function(_quartile_replace_dependency target pattern replacement)
  get_target_property(dependencies ${target} INTERFACE_LINK_LIBRARIES)
  if(dependencies)
    list(TRANSFORM dependencies REPLACE ${pattern} "${replacement}")
    list(REMOVE_ITEM dependencies "")
    set_target_properties(${target} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${dependencies}")
  endif()
endfunction()

foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  if(TARGET ${target})
    _quartile_replace_dependency(${target} "^LLVM$" LLVMSupport)
  endif()
endforeach()

# Only LLVM's SMT wrapper uses Z3, and nothing here calls it.
_quartile_replace_dependency(LLVMSupport ".*libz3.*" "")

llvm_map_components_to_libnames(QUARTILE_LLVM_LIBS
  BitReader Core FrontendOpenMP ipo IRReader Linker Passes SupportLSP
  NVPTXCodeGen NVPTXDesc NVPTXInfo)
