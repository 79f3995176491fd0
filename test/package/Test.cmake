# Installs the build, then builds and runs the project in this folder against it.

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/package/prefix)
add_test(NAME package-install COMMAND ${CMAKE_COMMAND}
  --install ${PROJECT_BINARY_DIR} --component Development --prefix ${prefix})
add_test(NAME package-use COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_BINARY_DIR}/package/user
  --build-generator ${CMAKE_GENERATOR}
  --build-options -DCMAKE_PREFIX_PATH=${prefix}
                  -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
                  -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
  --test-command user)
set_tests_properties(package-install PROPERTIES FIXTURES_SETUP package)
set_tests_properties(package-use PROPERTIES FIXTURES_REQUIRED package)
