file(GLOB sources CONFIGURE_DEPENDS *.cc)
ferrule_module(_runtime ${sources})
