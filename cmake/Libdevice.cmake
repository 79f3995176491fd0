# Finds NVIDIA's libdevice, which is built into the compiler, and its licence.
#
# It comes from the Python package nvidia-nvvm, or else from a CUDA toolkit.
# The bitcode is the same for every host processor.

set(QUARTILE_LIBDEVICE "" CACHE FILEPATH "A libdevice.10.bc of your choice")

if(Python_EXECUTABLE)
  set(python ${Python_EXECUTABLE})
else()
  set(python python3)
endif()
execute_process(COMMAND ${python} -c "import sys; print(*sys.path[1:], sep=';', end='')"
  OUTPUT_VARIABLE packages)
list(TRANSFORM packages APPEND /nvidia/cu13 OUTPUT_VARIABLE toolkits)

if(QUARTILE_LIBDEVICE)
  set(libdevice ${QUARTILE_LIBDEVICE})
else()
  # Not cached, since pip's build environment is new each time.
  find_file(libdevice libdevice.10.bc
    PATHS ${toolkits} $ENV{CUDA_HOME} /usr/local/cuda
    PATH_SUFFIXES nvvm/libdevice
    NO_CACHE NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()
if(EXISTS "${libdevice}" AND NOT IS_DIRECTORY "${libdevice}")
  file(READ ${libdevice} magic LIMIT 4 HEX)
endif()
if(NOT magic STREQUAL "4243c0de")
  set(fault "found none")
  if(libdevice)
    set(fault "${libdevice} is no file of LLVM bitcode")
  endif()
  message(FATAL_ERROR "Quartile needs NVIDIA's libdevice.10.bc, but ${fault}. "
    "Run `pip install 'nvidia-nvvm==13.0.*'`, or set QUARTILE_LIBDEVICE to the file")
endif()
message(STATUS "Found libdevice: ${libdevice}")

cmake_path(SET toolkit NORMALIZE ${libdevice}/../../..)
cmake_path(SET site NORMALIZE ${toolkit}/../..)
set(QUARTILE_LIBDEVICE_LICENCES
  ${site}/nvidia_nvvm-*.dist-info/licenses/License.txt ${toolkit}/EULA.txt)

# A copy that changes only with its contents, and so rebuilds nothing otherwise.
set(QUARTILE_LIBDEVICE_COPY ${PROJECT_BINARY_DIR}/libdevice.10.bc)
configure_file(${libdevice} ${QUARTILE_LIBDEVICE_COPY} COPYONLY NO_SOURCE_PERMISSIONS)
