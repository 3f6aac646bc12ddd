cmake_minimum_required(VERSION 3.21)
project(ferrule LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(python_package_dir package variable)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.util import find_spec; print(find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${dir}" PARENT_SCOPE)
endfunction()

python_package_dir(nanobind nanobind_package)
if(NOT FERRULE_XLA_INCLUDE)
  python_package_dir(jaxlib jaxlib_package)
  set(FERRULE_XLA_INCLUDE "${jaxlib_package}/include")
endif()
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_package}/cmake" NO_DEFAULT_PATH)

include_directories(include src)
include_directories(SYSTEM "${FERRULE_XLA_INCLUDE}")
link_libraries(${CMAKE_DL_LIBS})

# One extension module of the package.
function(ferrule_module name)
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  install(TARGETS ${name} LIBRARY DESTINATION ferrule COMPONENT modules)
endfunction()

file(GLOB parts CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()

install(DIRECTORY include DESTINATION ferrule COMPONENT headers)
