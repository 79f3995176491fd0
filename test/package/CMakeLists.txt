# Another project, which uses an installed Quartile.
cmake_minimum_required(VERSION 3.25)
project(QuartileUser LANGUAGES C CXX)

find_package(Quartile 0.1 REQUIRED CONFIG)
add_executable(user User.cpp)
target_link_libraries(user PRIVATE Quartile::QuartileTileTransforms MLIRParser)
