//! Finds the GPU. cudarc panics when a library is missing, so each is tried before it is called.

use std::env;
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
};
use cudarc::driver::{CudaContext, sys};

use super::During;
use crate::Error;
use crate::device::Chip;

/// Lists techniques to do without, so that the worth of each can be measured.
const WITHOUT: &str = "ORIGAMI_CUDA_WITHOUT";
const TECHNIQUES: [&str; 2] = ["dependent-launch", "skinny-products"];
/// CUDA 12.6, which JetPack 6 has.
const OLDEST_DRIVER: i32 = 12060;

pub(super) struct Found {
    pub context: Arc<CudaContext>,
    pub name: String,
    pub chip: Chip,
    pub dependent_launch: bool,
}

pub(super) fn find() -> Result<Found, Error> {
    let [dependent_launch, skinny_products] = techniques(&env::var(WITHOUT).unwrap_or_default())?;
    // SAFETY: this only tries to load NVIDIA's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    let context = CudaContext::new(0).map_err(|cause| Error::NoGpu(format!("{:?}", cause.0)))?;
    // SAFETY: we use none of cudarc's arrays, which are all that it tracks. With tracking, a new
    // stream waits for the whole context, and that would spoil another thread's recording.
    unsafe { context.disable_event_tracking() };
    let (action, mut version) = ("opening the GPU", 0);
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().during(action)?;
    if version < OLDEST_DRIVER {
        return Err(Error::OldDriver { major: version / 1000, minor: version % 1000 / 10 });
    }
    let (major, minor) = context.compute_capability().during(action)?;
    let attribute =
        |attribute| context.attribute(attribute).map(|value| value as usize).during(action);
    let chip = Chip {
        architecture: (10 * major + minor) as usize,
        processors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        skinny_products,
    };
    chip.require("bf16", 80)?;
    let dependent_launch = dependent_launch && chip.architecture >= 90;
    Ok(Found { name: context.name().during(action)?, context, chip, dependent_launch })
}

/// Whether each of [`TECHNIQUES`] is left on.
fn techniques(without: &str) -> Result<[bool; 2], Error> {
    let names: Vec<_> = without.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    if let Some(&name) = names.iter().find(|name| !TECHNIQUES.contains(name)) {
        return Err(Error::UnknownTechnique {
            variable: WITHOUT,
            name: name.into(),
            known: TECHNIQUES,
        });
    }
    Ok(TECHNIQUES.map(|technique| !names.contains(&technique)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn techniques_are_turned_off_by_name_and_a_misspelling_is_refused() {
        assert_eq!(techniques("").unwrap(), [true, true]);
        assert_eq!(techniques("skinny-products").unwrap(), [true, false]);
        assert_eq!(techniques("skinny-products, dependent-launch").unwrap(), [false, false]);
        assert!(techniques("skinny").unwrap_err().to_string().contains("`skinny`"));
    }
}
