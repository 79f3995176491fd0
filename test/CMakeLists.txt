find_program(QUARTILE_LIT NAMES lit llvm-lit
             HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${QUARTILE_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(fuzz)
add_subdirectory(unit)
if(NOT QUARTILE_SANITIZE)
  include(package/Test.cmake)
endif()
