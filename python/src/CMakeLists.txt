find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 REQUIRED CONFIG HINTS ${pybind11_hint})

# quartile_python_module(<name> <source>... LINK <library>...)
#
# The extension module `quartile._native.<name>`.
function(quartile_python_module name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  set(target python-${name})
  pybind11_add_module(${target} NO_EXTRAS ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${target} PRIVATE ${ARG_LINK})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${target} DESTINATION quartile/_native COMPONENT Python)
endfunction()

add_subdirectory(compiler)
add_subdirectory(cost)
add_subdirectory(runtime)
add_subdirectory(simulator)
