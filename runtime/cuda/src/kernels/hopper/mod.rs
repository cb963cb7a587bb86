//! Steps for the kernels that only sm_90 can run. Each has a portable twin in the module above.

pub(super) mod attention;
pub(super) mod product;

use crate::device::Address;
use crate::step::Argument::{self, Int, Pointer};
use crate::step::{Launch, Step, TileMap, Work};

const RING: &str = include_str!("../../../kernels/hopper/ring.cuh");
/// The bytes of a row that one line of shared memory holds.
const LINE: usize = 128;
/// Room for a kernel's barriers, after its stages.
const BARRIER_BYTES: usize = 512;
/// Until [`look_ahead`] replaces them.
const NOTHING_UPCOMING: [Argument; 2] = [Pointer(Address::NULL), Int(0)];

/// Has each kernel that can do so bring a later one's weights into the L2 cache. The expert's
/// kernels are so short that they would otherwise spend most of their time waiting for memory.
pub(crate) fn look_ahead(steps: &mut [Step]) {
    // The next kernel has already asked for its own. A third of the cache leaves room for both.
    let (distance, most) = (2, 17 << 20);
    let able = steps.iter_mut().filter_map(|step| match &mut step.work {
        Work::Launch(Launch { cold: Some(cold), arguments, .. }) => Some((*cold, arguments)),
        _ => None,
    });
    let (colds, arguments): (Vec<_>, Vec<_>) = able.unzip();
    for (arguments, &(address, bytes)) in arguments.into_iter().zip(colds.iter().skip(distance)) {
        if bytes <= most {
            let upcoming = arguments.last_chunk_mut().expect("they end with NOTHING_UPCOMING");
            *upcoming = [Pointer(address), Int(bytes)];
        }
    }
}

/// Tiles of `tile_rows` rows, and `panels` lines across. Each panel's lines come together.
fn rows_map(
    address: Address,
    [rows, row_bytes, pitch]: [usize; 3],
    tile_rows: usize,
    panels: usize,
) -> Argument {
    let line = LINE as u64;
    let [rows, row_bytes, pitch] = [rows, row_bytes / panels, pitch].map(|size| size as u64);
    Argument::Tiles(TileMap {
        address,
        sizes: [row_bytes, rows, 1, 1, panels as u64],
        strides: [pitch, line, line, line],
        tile: [LINE, tile_rows, 1, 1, panels].map(|size| size as u32),
    })
}
