"""A stand-in for `rmm.mr` and `rmm.allocators.cupy`. RMM's initial resource has no pool."""

from emulator import machine


class CudaMemoryResource:
    pass


class CudaAsyncMemoryResource:
    pass


def get_current_device_resource():
    return machine.log.rmm_resource or CudaMemoryResource()


def set_current_device_resource(resource):
    machine.log.rmm_resource = resource


def rmm_cupy_allocator():
    """Like each allocator here, it says whether the memory had to come from the driver."""
    return type(get_current_device_resource()) is CudaMemoryResource
