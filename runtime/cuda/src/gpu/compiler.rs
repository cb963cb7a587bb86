//! Compiles kernels to machine code with NVRTC, which needs neither a GPU nor a toolkit.

use std::ffi::{CString, c_char};

use cudarc::nvrtc::{result, sys};

use super::During;
use super::cache::DiskCache;
use super::probe::Release;
use crate::Error;
use crate::step::Kernel;

const INSTRUCTIONS: &str =
    concat!(include_str!("../../kernels/ptx.cuh"), include_str!("../../kernels/hopper/ptx.cuh"));

pub(crate) struct Compiler {
    pub release: Release,
    architecture: usize,
}

/// A kernel's machine code, and the assembler's report of its registers and spills.
pub(crate) struct Compiled {
    pub cubin: Vec<u8>,
    pub log: String,
}

impl Compiler {
    pub fn open(architecture: usize) -> Result<Self, Error> {
        // SAFETY: this only tries to load NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoLibrary("libnvrtc.so"));
        }
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the list has the length that the library asks for.
        let known = unsafe {
            sys::nvrtcVersion(&mut major, &mut minor).result().during("opening NVRTC")?;
            sys::nvrtcGetNumSupportedArchs(&mut count).result().during("opening NVRTC")?;
            let mut known = vec![0; count as usize];
            sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result().during("opening NVRTC")?;
            known
        };
        let release = Release(major, minor);
        if !known.contains(&(architecture as i32)) {
            return Err(Error::OldCompiler { version: release.to_string(), architecture });
        }
        Ok(Self { release, architecture })
    }

    pub fn cached(&self, cache: &DiskCache, kernel: &Kernel) -> Result<Vec<u8>, Error> {
        let key = format!("{} {:?} {}", self.release, self.options(), kernel.source(INSTRUCTIONS));
        if let Some(cubin) = cache.read(&key) {
            return Ok(cubin);
        }
        let Compiled { cubin, .. } = self.compile(kernel)?;
        cache.write(&key, &cubin);
        Ok(cubin)
    }

    pub fn compile(&self, kernel: &Kernel) -> Result<Compiled, Error> {
        let source = CString::new(kernel.source(INSTRUCTIONS)).expect("the kernels are text");
        let program = Program(result::create_program(&source, None).during("compiling")?);
        // SAFETY: the program is alive, and so is its source.
        let outcome = unsafe { result::compile_program(program.0, &self.options()) };
        let log = program.take(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        let compiled = match outcome {
            Ok(()) => {
                Compiled { cubin: program.take(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?, log }
            }
            Err(cause) => Compiled { cubin: Vec::new(), log: format!("{cause}\n{log}") },
        };
        if compiled.cubin.is_empty() {
            return Err(Error::Compile { kernel: kernel.name, log: compiled.log });
        }
        Ok(compiled)
    }

    fn options(&self) -> [String; 4] {
        let variant = if self.architecture == 90 { "a" } else { "" };
        let architecture = format!("--gpu-architecture=sm_{}{variant}", self.architecture);
        // Warning 177 is for shared definitions that one kernel does not use.
        [&architecture, "--std=c++17", "--diag-suppress=177", "--ptxas-options=--verbose"]
            .map(Into::into)
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// Reads one of its results through NVRTC's pair of functions for it.
    fn take(
        &self,
        measure: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
        read: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
    ) -> Result<Vec<u8>, Error> {
        let mut size = 0;
        // SAFETY: the program is alive, and the buffer has the size that the library asks for.
        unsafe {
            measure(self.0, &mut size).result().during("compiling")?;
            let mut bytes = vec![0_u8; size];
            read(self.0, bytes.as_mut_ptr().cast()).result().during("compiling")?;
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it was created once, and is not used again.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
