# Gives the wheel the licences of what is linked into it, as the installed
# packages state them.

# quartile_install_notice(<name> <pattern>...) takes the first file that exists.
function(quartile_install_notice name)
  foreach(pattern IN LISTS ARGN)
    file(GLOB found ${pattern})
    if(found)
      list(GET found 0 notice)
      file(REAL_PATH ${notice} notice)
      install(FILES ${notice} DESTINATION quartile/notices
              RENAME ${name}.txt COMPONENT Python)
      return()
    endif()
  endforeach()
  message(WARNING "Found no licence of ${name}; add it before you distribute this build")
endfunction()

# A distribution puts LLVM in <usr>/lib/llvm-22. A build has its source nearby.
cmake_path(SET usr NORMALIZE ${LLVM_INSTALL_PREFIX}/../..)
set(upstream ${LLVM_BUILD_MAIN_SRC_DIR}/LICENSE.TXT ${LLVM_INSTALL_PREFIX}/LICENSE.TXT)
quartile_install_notice(llvm ${usr}/share/doc/llvm-22-dev/copyright ${upstream})
quartile_install_notice(mlir ${usr}/share/doc/libmlir-22-dev/copyright ${upstream})
# Debian's notices only refer to this text.
quartile_install_notice(apache-2.0 ${usr}/share/common-licenses/Apache-2.0 ${upstream})
quartile_install_notice(zstd ${usr}/share/doc/libzstd-dev/copyright
                        /usr/share/licenses/*zstd/LICENSE)
quartile_install_notice(libdevice ${QUARTILE_LIBDEVICE_LICENCES})
if(QUARTILE_BUILD_PYTHON)
  quartile_install_notice(pybind11
    ${pybind11_DIR}/../../../../pybind11-*.dist-info/licenses/LICENSE
    /usr/share/doc/pybind11-dev/copyright)
endif()
