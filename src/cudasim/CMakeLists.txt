# A plain shared library, not a Python module: simulated code links against it, and may call it
# from its static initialisers.
add_library(ferrule_cudasim SHARED
  copies.cc device.cc grid.cc hooks.cc launch.cc memory.cc proxy.cc streams.cc)
set_target_properties(ferrule_cudasim PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# GCC 12's -Wrestrict misfires inside std::string.
target_compile_options(ferrule_cudasim PRIVATE -O2 -Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
target_link_options(ferrule_cudasim PRIVATE LINKER:-Bsymbolic-functions)
install(TARGETS ferrule_cudasim LIBRARY DESTINATION ferrule/cudasim COMPONENT modules)
