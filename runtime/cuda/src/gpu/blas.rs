//! Products through cuBLASLt, in the one plain form that every chip and version supports.
//!
//! cuBLASLt is column-major. Our `input × weightᵀ` is therefore its `Aᵀ × B` with the weight as A,
//! which is also the only layout that its FP8 kernels take everywhere.

use std::ffi::c_void;
use std::{mem, ptr};

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::{
    CUBLASLT_MATMUL_DESC_FAST_ACCUM, CUBLASLT_MATMUL_DESC_TRANSA,
};
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::{
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
};
use cudarc::cublaslt::sys::cudaDataType_t::{CUDA_R_8F_E4M3, CUDA_R_16BF, CUDA_R_32F};
use cudarc::cublaslt::sys::{self, cublasComputeType_t, cublasLtReductionScheme_t};
use cudarc::driver::CudaStream;

use super::During;
use crate::Error;
use crate::device::{Address, Format};
use crate::step::{Product, Shape};

/// What NVIDIA recommends for Hopper and later.
pub(super) const WORKSPACE_BYTES: usize = 32 << 20;
/// `CUBLAS_OP_T`, which cudarc defines only with cuBLAS proper.
const TRANSPOSED: i32 = 1;
const CANDIDATES: usize = 8;

/// One of cuBLASLt's ways to do a product. It may be stored for the same version of the library.
pub(super) type Algorithm = [u64; 8];

pub(super) struct Blas {
    handle: sys::cublasLtHandle_t,
    workspace: Address,
}

/// A shape of product, in cuBLASLt's terms.
pub(super) struct Description {
    operation: sys::cublasLtMatmulDesc_t,
    /// Of the weight, the input and the output.
    layouts: [sys::cublasLtMatrixLayout_t; 3],
}

impl Blas {
    /// Loads the library, and gives its version: 120604 for 12.6.4.
    pub fn probe() -> Result<i32, Error> {
        // SAFETY: the version is asked only of a library that has loaded.
        let version = unsafe { sys::is_culib_present().then(|| sys::cublasLtGetVersion() as i32) };
        version.ok_or(Error::NoLibrary("libcublasLt.so"))
    }

    pub fn open(workspace: Address) -> Result<Self, Error> {
        Ok(Self { handle: result::create_handle().during("opening cuBLASLt")?, workspace })
    }

    /// The algorithms that the library expects to be fastest.
    pub fn candidates(&self, description: &Description) -> Result<Vec<Algorithm>, CublasError> {
        let preference = Preference::new()?;
        let (Description { operation, layouts: [a, b, d] }, mut count) = (description, 0);
        // SAFETY: all descriptors are alive. Results are plain data, for which zeros are valid.
        let found = unsafe {
            let mut found: [sys::cublasLtMatmulHeuristicResult_t; CANDIDATES] = mem::zeroed();
            let (most, list) = (CANDIDATES as i32, found.as_mut_ptr());
            sys::cublasLtMatmulAlgoGetHeuristic(
                self.handle,
                *operation,
                *a,
                *b,
                *d,
                *d,
                preference.0,
                most,
                list,
                &mut count,
            )
            .result()?;
            found
        };
        let usable = found[..count as usize].iter().filter(|found| found.state.result().is_ok());
        Ok(usable.map(|found| found.algo.data).collect())
    }

    /// Puts a product of the described shape on the stream.
    pub fn multiply(
        &self,
        stream: &CudaStream,
        description: &Description,
        algorithm: Algorithm,
        product: &Product,
    ) -> Result<(), CublasError> {
        let Description { operation, layouts: [a, b, d] } = *description;
        let (alpha, beta) = (product.weight.product_scale(), 0.0_f32);
        let pointer = |address: Address| address.0 as *mut c_void;
        // SAFETY: a step's arrays have its shape, and start allocations of this device, which gives
        // them the alignment that algorithms assume. The scalars are read before the call returns.
        let status = unsafe {
            sys::cublasLtMatmul(
                self.handle,
                operation,
                ptr::from_ref(&alpha).cast(),
                pointer(product.weight.address),
                a,
                pointer(product.input),
                b,
                ptr::from_ref(&beta).cast(),
                pointer(product.output),
                d,
                pointer(product.output),
                d,
                &sys::cublasLtMatmulAlgo_t { data: algorithm },
                pointer(self.workspace),
                WORKSPACE_BYTES,
                stream.cu_stream().cast(),
            )
        };
        status.result()
    }
}

impl Description {
    pub fn new(Shape { format, rows, outputs, inputs }: Shape) -> Result<Self, CublasError> {
        let operation =
            result::create_matmul_desc(cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F)?;
        let mut description = Self { operation, layouts: [ptr::null_mut(); 3] };
        description.set(CUBLASLT_MATMUL_DESC_TRANSA, TRANSPOSED)?;
        let mut operand = CUDA_R_16BF;
        if format == Format::E4m3 {
            operand = CUDA_R_8F_E4M3;
            // Sums stay in the tensor cores, with fewer bits. `gpu-check` limits the error.
            description.set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1_i8)?;
        }
        let matrices =
            [(operand, inputs, outputs), (operand, inputs, rows), (CUDA_R_16BF, outputs, rows)];
        for (layout, (kind, height, width)) in description.layouts.iter_mut().zip(matrices) {
            *layout =
                result::create_matrix_layout(kind, height as u64, width as u64, height as i64)?;
        }
        Ok(description)
    }

    fn set<T>(
        &self,
        attribute: sys::cublasLtMatmulDescAttributes_t,
        value: T,
    ) -> Result<(), CublasError> {
        let pointer = ptr::from_ref(&value).cast();
        // SAFETY: the library checks the size against the attribute's, and copies the value.
        unsafe {
            result::set_matmul_desc_attribute(self.operation, attribute, pointer, size_of::<T>())
        }
    }
}

struct Preference(sys::cublasLtMatmulPreference_t);

impl Preference {
    fn new() -> Result<Self, CublasError> {
        let preference = Self(result::create_matmul_pref()?);
        preference.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64)?;
        // The other schemes would sum the parts of a split product in bf16.
        let scheme = cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
        preference.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme as u32)?;
        Ok(preference)
    }

    fn set<T>(
        &self,
        attribute: sys::cublasLtMatmulPreferenceAttributes_t,
        value: T,
    ) -> Result<(), CublasError> {
        let pointer = ptr::from_ref(&value).cast();
        // SAFETY: as for a description's attributes.
        unsafe { result::set_matmul_pref_attribute(self.0, attribute, pointer, size_of::<T>()) }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: it was created once, and is not used again.
        let _ = unsafe { result::destroy_handle(self.handle) };
    }
}

impl Drop for Description {
    fn drop(&mut self) {
        // SAFETY: each was created once, and is not used again.
        unsafe {
            for layout in self.layouts.into_iter().filter(|layout| !layout.is_null()) {
                let _ = result::destroy_matrix_layout(layout);
            }
            let _ = result::destroy_matmul_desc(self.operation);
        }
    }
}

impl Drop for Preference {
    fn drop(&mut self) {
        // SAFETY: it was created once, and is not used again.
        let _ = unsafe { result::destroy_matmul_pref(self.0) };
    }
}
