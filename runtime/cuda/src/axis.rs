//! Padding with zeros, which lets aligned kernels serve a network of any size.

/// One dimension of an array: `groups` runs of `size` values, stored `pitch` apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub groups: usize,
    pub size: usize,
    pub pitch: usize,
}

impl Axis {
    pub fn exact(size: usize) -> Self {
        Self { groups: 1, size, pitch: size }
    }

    /// Whole cache lines in bf16, and whole tiles of every product.
    pub fn padded(size: usize) -> Self {
        Self { groups: 1, size, pitch: size.next_multiple_of(64) }
    }

    /// Each head starts on 16 bytes in bf16, and all together end on 16 bytes in FP8.
    pub fn heads(groups: usize, size: usize) -> Self {
        let step = if groups.is_multiple_of(2) { 8 } else { 16 };
        Self { groups, size, pitch: size.next_multiple_of(step) }
    }

    pub fn len(self) -> usize {
        self.groups * self.size
    }

    pub fn stored(self) -> usize {
        self.groups * self.pitch
    }

    /// Where each value is stored, if the axis begins at `start`.
    pub fn places(self, start: usize) -> Vec<usize> {
        (0..self.len()).map(|i| start + i / self.size * self.pitch + i % self.size).collect()
    }

    /// As [`places`](Self::places), but with each group's two halves interleaved. That makes RoPE's
    /// pairs neighbours, and changes no logit as long as queries and keys both have it.
    pub fn paired_places(self, start: usize) -> Vec<usize> {
        let half = self.size / 2;
        let within = |i: usize| i % half * 2 + i / half;
        (0..self.len())
            .map(|i| start + i / self.size * self.pitch + within(i % self.size))
            .collect()
    }

    /// Copies one row to its places, where `unit` elements make a value.
    pub fn spread<T: Copy>(self, from: &[T], to: &mut [T], unit: usize) {
        let groups =
            from.chunks_exact(self.size * unit).zip(to.chunks_exact_mut(self.pitch * unit));
        groups.for_each(|(from, to)| to[..from.len()].copy_from_slice(from));
    }
}
