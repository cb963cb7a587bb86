//! The driver's objects, each released when it is dropped.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::{mem, ptr, slice};

use cudarc::driver::sys::CUfunction_attribute::{
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
};
use cudarc::driver::sys::CUlaunchAttributeID::{
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
};
use cudarc::driver::{CudaGraph, CudaStream, DriverError, result, sys};

use super::During;
use crate::Error;
use crate::device::Address;
use crate::step::{Kernel, Launch, Slot, TileMap};

pub(super) struct Allocation {
    pub address: Address,
    pub bytes: usize,
}

impl Allocation {
    pub fn zeroed(stream: &CudaStream, bytes: usize) -> Result<Self, DriverError> {
        stream.context().bind_to_thread()?;
        // SAFETY: exactly the new memory is cleared, before any later work on the stream.
        unsafe {
            let allocation = Self { address: Address(result::malloc_sync(bytes)?), bytes };
            result::memset_d8_async(allocation.address.0, 0, bytes, stream.cu_stream())?;
            Ok(allocation)
        }
    }
}

/// Page-locked host memory, mapped into the device's address space.
pub(super) struct HostAllocation {
    pub address: Address,
    start: *mut u8,
    bytes: usize,
}

impl HostAllocation {
    pub fn zeroed(stream: &CudaStream, bytes: usize) -> Result<Self, DriverError> {
        stream.context().bind_to_thread()?;
        // SAFETY: exactly the new memory is cleared.
        unsafe {
            let start = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            let mut allocation = Self { address: Address::NULL, start: start.cast(), bytes };
            allocation.start.write_bytes(0, bytes);
            sys::cuMemHostGetDevicePointer_v2(&mut allocation.address.0, start, 0).result()?;
            Ok(allocation)
        }
    }

    pub fn view(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours, and every call that starts a kernel also waits for it.
        unsafe { slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

/// A kernel, loaded.
pub(super) struct Function {
    module: sys::CUmodule,
    function: sys::CUfunction,
}

impl Function {
    pub fn load(kernel: &Kernel, cubin: &[u8]) -> Result<Self, DriverError> {
        let name = CString::new(kernel.name).expect("a kernel's name is text");
        let attributes = [
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes as i32),
            // Kernels can overlap on a processor only if they divide its cache in the same way.
            (CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100),
        ];
        // SAFETY: the image is NVRTC's, fresh or checked by its hash, and the driver copies it.
        unsafe {
            let module = result::module::load_data(cubin.as_ptr().cast())?;
            let mut loaded = Self { module, function: ptr::null_mut() };
            loaded.function = result::module::get_function(module, name)?;
            for (attribute, value) in attributes {
                result::function::set_function_attribute(loaded.function, attribute, value)?;
            }
            Ok(loaded)
        }
    }

    /// An `early` launch may begin before the kernel ahead of it ends. See `await_inputs`.
    pub fn launch(
        &self,
        stream: &CudaStream,
        launch: &Launch,
        early: bool,
    ) -> Result<(), DriverError> {
        let slots = launch.arguments.iter().map(|argument| argument.slot(encode));
        let mut slots = slots.collect::<Result<Vec<_>, _>>()?;
        let mut pointers: Vec<*mut c_void> =
            slots.iter_mut().map(|slot| ptr::from_mut(slot).cast()).collect();
        // SAFETY: an attribute's value is a union of plain data, for which zeros are valid.
        let [mut overlap, mut cluster]: [sys::CUlaunchAttribute; 2] = unsafe { mem::zeroed() };
        overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
        cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        cluster.value.clusterDim.x = launch.cluster as u32;
        cluster.value.clusterDim.y = 1;
        cluster.value.clusterDim.z = 1;
        let wanted = [early.then_some(overlap), (launch.cluster > 1).then_some(cluster)];
        let mut attributes: Vec<_> = wanted.into_iter().flatten().collect();
        let config = sys::CUlaunchConfig {
            gridDimX: launch.blocks[0] as u32,
            gridDimY: launch.blocks[1] as u32,
            gridDimZ: launch.blocks[2] as u32,
            blockDimX: launch.kernel.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.kernel.shared_bytes as u32,
            hStream: stream.cu_stream(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        // SAFETY: a step's arguments fit its kernel and name arrays of this device, which the tests
        // check on an emulator with guard pages. The driver copies them before the call returns.
        unsafe {
            sys::cuLaunchKernelEx(&config, self.function, pointers.as_mut_ptr(), ptr::null_mut())
        }
        .result()
    }
}

fn encode(TileMap { address, sizes, strides, tile }: TileMap) -> Result<Slot, DriverError> {
    let mut slot = Slot([0; 16]);
    // SAFETY: a slot has a tensor map's size and alignment, and each list has the axes that it needs.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            ptr::from_mut(&mut slot).cast(),
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
            sizes.len() as u32,
            address.0 as *mut c_void,
            sizes.as_ptr(),
            strides.as_ptr(),
            tile.as_ptr(),
            [1; 5].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    }
    .result()?;
    Ok(slot)
}

/// Records what `issue` puts on the stream, without running it.
pub(super) fn capture(
    stream: &Arc<CudaStream>,
    issue: impl FnOnce() -> Result<(), Error>,
) -> Result<CudaGraph, Error> {
    let action = "recording a CUDA graph";
    // Relaxed, since cuBLASLt may load a kernel meanwhile, and other threads may use the GPU.
    stream
        .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
        .during(action)?;
    let issued = issue();
    let graph = stream.end_capture(sys::CUgraphInstantiate_flags_enum(0));
    issued?;
    let graph = graph.during(action)?.ok_or("the driver gave no graph").during(action)?;
    graph.upload().and_then(|()| stream.synchronize()).during(action)?;
    Ok(graph)
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated once, and its device is going away.
        let _ = unsafe { result::free_sync(self.address.0) };
    }
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated once, and its device is going away.
        let _ = unsafe { result::free_host(self.start.cast()) };
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: it was loaded once, and its device is going away.
        let _ = unsafe { result::module::unload(self.module) };
    }
}
