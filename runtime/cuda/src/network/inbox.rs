//! A pass's inputs: written on the host, and brought to the device by its first step.

use std::ops::Range;

use bytemuck::Pod;

use crate::Error;
use crate::device::{Address, Device, Pinned};
use crate::kernels;
use crate::step::Step;

/// `N` arrays that travel together.
pub(super) struct Inbox<const N: usize> {
    pinned: Pinned,
    address: Address,
    spans: [Range<usize>; N],
    bytes: usize,
}

impl<const N: usize> Inbox<N> {
    /// Takes each array's length in 4-byte words.
    pub fn new(device: &mut dyn Device, words: [usize; N]) -> Result<Self, Error> {
        let mut bytes = 0;
        let spans = words.map(|words| {
            let span = bytes..bytes + 4 * words;
            bytes = span.end.next_multiple_of(16);
            span
        });
        Ok(Self { pinned: device.pin(bytes)?, address: device.allocate(bytes)?, spans, bytes })
    }

    /// The arrays on the device.
    pub fn addresses(&self) -> [Address; N] {
        self.spans.each_ref().map(|span| Address(self.address.0 + span.start as u64))
    }

    /// One array on the host.
    pub fn array<'a, T: Pod>(&self, device: &'a mut dyn Device, index: usize) -> &'a mut [T] {
        bytemuck::cast_slice_mut(&mut device.host_view(self.pinned)[self.spans[index].clone()])
    }

    /// Fills one array with exactly as many values as it holds.
    pub fn fill(
        &self,
        device: &mut dyn Device,
        index: usize,
        what: &'static str,
        values: &[f32],
    ) -> Result<(), Error> {
        let array = self.array(device, index);
        Error::check_length(what, values.len(), array.len())?;
        array.copy_from_slice(values);
        Ok(())
    }

    pub fn delivery(&self) -> Step {
        kernels::copy(self.pinned.address, self.address, self.bytes)
    }
}
