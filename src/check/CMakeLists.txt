ferrule_module(_probe module.cc)
target_link_libraries(_probe PRIVATE ${CMAKE_DL_LIBS})
