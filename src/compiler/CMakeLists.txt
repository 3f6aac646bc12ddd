file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
ferrule_module(_compiler ${sources})
# The passes take milliseconds, so the time that they take to build counts for more.
target_compile_options(_compiler PRIVATE -O1)
target_precompile_headers(_compiler PRIVATE <algorithm> <deque> <functional> <map> <optional> <set>
                          <string> <unordered_map> <unordered_set> <vector>)
