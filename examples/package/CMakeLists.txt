cmake_minimum_required(VERSION 3.21)
project(orbits LANGUAGES NONE)

find_package(Python REQUIRED COMPONENTS Interpreter)

add_custom_target(bundle ALL
  COMMAND Python::Interpreter -m ferrule build "${PROJECT_SOURCE_DIR}/ops.cc"
          --types float32,float64 -o "${PROJECT_BINARY_DIR}/bundle"
  USES_TERMINAL VERBATIM)

install(DIRECTORY "${PROJECT_BINARY_DIR}/bundle" DESTINATION orbits USE_SOURCE_PERMISSIONS)
