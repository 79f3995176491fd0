# Flags and target constructors shared by the whole project.

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(QUARTILE_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS}
                    ${LLVM_INCLUDE_DIRS})
add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers -ffunction-sections
                    -fdata-sections)
add_link_options(LINKER:--gc-sections)
if(QUARTILE_SANITIZE)
  add_compile_options(${QUARTILE_SANITIZERS} -O0 -g1)
  add_link_options(${QUARTILE_SANITIZERS})
else() # This would hide ASan's allocator as well as LLVM.
  add_link_options(LINKER:--exclude-libs,ALL)
endif()
if(QUARTILE_ENABLE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
  # Without timestamps a precompiled header is reproducible, so ccache can hit.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  # CMake would also name the header's source, in a form that ccache cannot
  # make relative; no other checkout would then find the result.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
endif()

# quartile_library(<name> <source>... [PCH <target>] [LINK <library>...])
#
# A static library. PCH names the precompiled header to reuse; such a library
# may also include anything that TableGen generates.
function(quartile_library name)
  cmake_parse_arguments(ARG "" "PCH" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  if(ARG_PCH)
    target_precompile_headers(${name} REUSE_FROM ${ARG_PCH})
    add_dependencies(${name} QuartileTableGen)
  endif()
  target_compile_features(${name} INTERFACE cxx_std_20)
  install(TARGETS ${name} EXPORT QuartileTargets COMPONENT Development
          INCLUDES DESTINATION include)
endfunction()

# quartile_tablegen(<file.td> [<output> "<mlir-tblgen flags>"]...)
add_custom_target(QuartileTableGen)
function(quartile_tablegen definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${output} ${flags})
  endwhile()
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR}/include/quartile
       ${CMAKE_CURRENT_SOURCE_DIR}/${definitions})
  string(MAKE_C_IDENTIFIER ${path} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(QuartileTableGen ${target})
endfunction()

# quartile_precompile(<target> <header>...)
function(quartile_precompile name)
  target_precompile_headers(${name} PRIVATE ${ARGN})
  # ccache hashes this file in place of the header, whose bytes depend on
  # where the tree is.
  file(CONFIGURE CONTENT "${LLVM_VERSION};${ARGN}" OUTPUT
       ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/cmake_pch.hxx.pch.sum)
endfunction()

# quartile_precompiled_header(<name> <header>...)
#
# A precompiled header for several libraries to reuse.
function(quartile_precompiled_header name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT ${source})
  quartile_precompile(${name} ${ARGN})
endfunction()
