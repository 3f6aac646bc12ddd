ferrule_module(_probe host.cc module.cc repeat.cc)
target_link_libraries(_probe PRIVATE ${CMAKE_DL_LIBS})
