file(GLOB sources CONFIGURE_DEPENDS *.cc)
ferrule_module(_runtime ${sources})
target_link_libraries(_runtime PRIVATE ${CMAKE_DL_LIBS})
