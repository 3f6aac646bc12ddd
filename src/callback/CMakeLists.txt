ferrule_module(_callback module.cc)

python_package_dir(numpy numpy_package)
target_include_directories(_callback SYSTEM PRIVATE "${numpy_package}/_core/include")
