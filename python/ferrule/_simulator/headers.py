"""The headers that stand in for those of CUDA's toolkit."""

from ferrule._paths import include_dir

# Names that only lead to a header of `ferrule/cudasim`. Much code includes cooperative groups
# without using them, so it is a use that is refused.
_NAMES = {
    "cuda/cuda_runtime.h": """cuda.h cuda_runtime_api.h device_launch_parameters.h driver_types.h
        vector_functions.h vector_types.h device_functions.h math_functions.h cuda_pipeline.h
        cuda_pipeline_primitives.h cooperative_groups.h cooperative_groups/memcpy_async.h""",
    "cub/threads.h": """cub/block/block_reduce.cuh cub/block/block_scan.cuh cuda/functional
        cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh""",
    "cub/device.h": """cub/cub.cuh cub/device/device_reduce.cuh cub/device/device_scan.cuh
        cub/device/device_select.cuh cub/device/device_radix_sort.cuh
        cub/device/device_merge_sort.cuh""",
}
# Of libcu++, the host's library has these.
_STANDARD = "array cmath complex cstddef cstdint functional limits tuple type_traits utility"

FILES = {
    f"stand-ins/{name}": f'#include "ferrule/cudasim/{header}"\n'.encode()
    for header, names in _NAMES.items()
    for name in names.split()
} | {
    f"stand-ins/cuda/std/{name}": (
        f"#include <{name}>\nnamespace cuda::std {{ using namespace ::std; }}\n".encode()
    )
    for name in _STANDARD.split()
}
FOLDERS = (str(include_dir() / "ferrule" / "cudasim" / "cuda"), "stand-ins")
"""Where a job that has `FILES` finds them all."""
