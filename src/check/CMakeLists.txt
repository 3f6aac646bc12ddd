ferrule_module(_probe module.cc)
