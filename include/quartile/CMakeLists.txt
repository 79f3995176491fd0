add_subdirectory(Dialect/Tile)
add_subdirectory(Dialect/TileGPU)
add_subdirectory(Conversion)
