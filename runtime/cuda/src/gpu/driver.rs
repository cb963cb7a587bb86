//! The driver's objects, each released when it is dropped.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::{mem, ptr, slice};

use cudarc::driver::sys::CUfunction_attribute::{
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
};
use cudarc::driver::sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
use cudarc::driver::{CudaGraph, CudaStream, DriverError, result, sys};

use super::During;
use crate::Error;
use crate::device::Address;
use crate::step::{Kernel, Launch};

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
        let mut values: Vec<_> = launch.arguments.iter().map(|argument| argument.bits()).collect();
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
        // SAFETY: the attribute's value is a union of plain data, for which zeros are valid.
        let mut value: sys::CUlaunchAttributeValue = unsafe { mem::zeroed() };
        value.programmaticStreamSerializationAllowed = 1;
        let id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        let mut attribute = sys::CUlaunchAttribute { id, pad: [0; 4], value };
        let config = sys::CUlaunchConfig {
            gridDimX: launch.blocks[0] as u32,
            gridDimY: launch.blocks[1] as u32,
            gridDimZ: launch.blocks[2] as u32,
            blockDimX: launch.kernel.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.kernel.shared_bytes as u32,
            hStream: stream.cu_stream(),
            attrs: &mut attribute,
            numAttrs: early.into(),
        };
        // SAFETY: a step's arguments fit its kernel and name arrays of this device, which the tests
        // check on an emulator with guard pages. The driver copies them before the call returns.
        unsafe {
            sys::cuLaunchKernelEx(&config, self.function, pointers.as_mut_ptr(), ptr::null_mut())
        }
        .result()
    }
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
