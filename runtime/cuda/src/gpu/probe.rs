//! Finds the GPU. cudarc panics when a library is missing, so each is tried before it is called.

use std::sync::Arc;
use std::{env, fmt};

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
/// Set to 1, it asks for the kernels that only sm_90 can run.
const HOPPER: &str = "ORIGAMI_CUDA_HOPPER";

/// A release of CUDA, by its major and minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(pub i32, pub i32);

impl Release {
    /// The one that JetPack 6 has.
    const OLDEST: Self = Self(12, 6);

    /// Refuses a library that is too old, or of a later major release than this driver. The loader
    /// takes whichever it finds first, and such a one would fail later, in words that name no cause.
    pub fn admit(self, library: &'static str, own: Self) -> Result<(), Error> {
        if own >= Self::OLDEST && own.0 <= self.0 {
            return Ok(());
        }
        Err(Error::LibraryRelease { library, own: own.to_string(), driver: self.to_string() })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

pub(super) struct Found {
    pub context: Arc<CudaContext>,
    pub driver: Release,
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
    let driver = Release(version / 1000, version % 1000 / 10);
    if driver < Release::OLDEST {
        return Err(Error::OldDriver(driver.to_string()));
    }
    let (major, minor) = context.compute_capability().during(action)?;
    let attribute =
        |attribute| context.attribute(attribute).map(|value| value as usize).during(action);
    let chip = Chip {
        architecture: (10 * major + minor) as usize,
        processors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        skinny_products,
        hopper_kernels: (major, minor) == (9, 0) && env::var(HOPPER).is_ok_and(|on| on == "1"),
    };
    chip.require("bf16", 80)?;
    let dependent_launch = dependent_launch && chip.architecture >= 90;
    Ok(Found { name: context.name().during(action)?, context, driver, chip, dependent_launch })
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
    fn a_library_must_be_recent_and_of_no_later_major_release_than_the_driver() {
        for (driver, own) in [((12, 6), (12, 6)), ((12, 6), (12, 9)), ((13, 0), (12, 8))] {
            Release(driver.0, driver.1).admit("NVRTC", Release(own.0, own.1)).unwrap();
        }
        for own in [Release(11, 8), Release(12, 0), Release(13, 0)] {
            let error = Release(12, 8).admit("NVRTC", own).unwrap_err().to_string();
            assert!(error.contains(&format!("version {own}")) && error.contains("12.8"), "{error}");
        }
    }

    #[test]
    fn techniques_are_turned_off_by_name_and_a_misspelling_is_refused() {
        assert_eq!(techniques("").unwrap(), [true, true]);
        assert_eq!(techniques("skinny-products").unwrap(), [true, false]);
        assert_eq!(techniques("skinny-products, dependent-launch").unwrap(), [false, false]);
        assert!(techniques("skinny").unwrap_err().to_string().contains("`skinny`"));
    }
}
