//! See `hopper/attention.cu`.

use super::{BARRIER_BYTES, LINE, NOTHING_UPCOMING, RING, rows_map};
use crate::device::{Address, Chip, Format};
use crate::kernels::attention::{Attention, SOFTMAX};
use crate::step::Argument::{Float, Int, Pointer};
use crate::step::{Kernel, Launch, Output, Step, Work};

const HEAD: usize = 256;
const HEAD_BYTES: usize = HEAD * Format::Bf16 as usize;

/// Whether this is Gemma's attention on its cache.
pub(in crate::kernels) fn serves(attention: &Attention, chip: Chip) -> bool {
    let on_cache = attention.more_keys != Address::NULL;
    chip.hopper_kernels && on_cache && attention.head == HEAD
}

pub(in crate::kernels) fn step(
    attention: &Attention,
    teams: usize,
    parts: usize,
    output: Output,
    log_totals: Address,
) -> Step {
    let (tile, stages) = (64, 4 - teams);
    let constants = vec![
        ("TEAMS", teams),
        ("TILE", tile),
        ("STAGES", stages),
        ("PARTS", parts),
        ("SHARING", attention.sharing),
        ("GROUPED", (attention.groups != Address::NULL).into()),
        ("BLIND", attention.has_blind_groups.into()),
        ("OUTPUT", output.format.bytes()),
    ];
    let kernel = Kernel {
        name: "team_attention",
        files: &[RING, SOFTMAX, include_str!("../../../kernels/hopper/attention.cu")],
        constants,
        threads: 128 * (teams + 1),
        shared_bytes: (64 * teams + 2 * stages * tile) * HEAD_BYTES + BARRIER_BYTES,
    };
    let map = |address, rows, pitch: usize, tile_rows| {
        let sizes = [rows, HEAD_BYTES, pitch * Format::Bf16.bytes()];
        rows_map(address, sizes, tile_rows, HEAD_BYTES / LINE)
    };
    let Attention { queries, query_pitch, keys, values, key_pitch, most_keys, .. } = *attention;
    let arguments = [
        map(queries, attention.count(), query_pitch, 64),
        map(keys, most_keys, key_pitch, tile),
        map(values, most_keys, key_pitch, tile),
        Int(attention.count()),
        Int(attention.fixed_keys),
        Pointer(attention.more_keys),
        Pointer(attention.groups),
        Float(attention.scale),
        Pointer(output.address),
        Pointer(log_totals),
        Float(output.to_stored),
    ];
    let launch = Launch {
        kernel,
        blocks: [attention.count().div_ceil(64 * teams), parts, 1],
        cluster: 1,
        arguments: [&arguments[..], &NOTHING_UPCOMING].concat(),
        cold: Some((keys, most_keys * key_pitch * Format::Bf16.bytes())),
    };
    Step { label: "attention", work: Work::Launch(launch) }
}
