//! The table of rows that each of the expert's layers is given.

use origami_policy::{CoherenceMode, Pass, Row};

/// Columns of a table, in the order that export's graph reads them.
pub const COLUMNS: usize = 7;

/// For each layer, `[rows, COLUMNS]`. Incoherent rows appear at the first perturbed layer, as
/// copies of their twins.
pub fn layer_tables(pass: &Pass<'_>, rows: &[Row], layers: usize) -> Vec<Vec<i64>> {
    let fork = pass.perturbed_layers.first().copied().unwrap_or(0);
    let unused_group = rows.iter().map(|row| row.group + 1).max().unwrap_or(0);
    let table = |layer: usize| {
        let present =
            rows.iter().enumerate().filter(|(_, row)| row.twin.is_none() || layer >= fork);
        let columns = |(index, row): (usize, &Row)| {
            let source = match row.twin {
                _ if layer == 0 => row.step,
                Some(twin) if layer == fork => twin,
                _ => index,
            };
            let is_alone = row.twin.is_some() && pass.perturbed_layers.contains(&layer);
            let group = if is_alone { unused_group + index } else { row.group };
            let is_blind = is_alone && pass.mode == CoherenceMode::Identity;
            let writes = row.writes_memory.into();
            [source, row.position, group, is_blind.into(), row.time, row.group, writes]
        };
        present.flat_map(columns).map(|value| value as i64).collect()
    };
    (0..layers).map(table).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layers_before_the_first_perturbed_one_run_only_the_clean_rows() {
        let clean = Row {
            step: 0,
            position: 9,
            group: 0,
            slot: 0,
            time: 0,
            twin: None,
            writes_memory: false,
        };
        let rows = [clean, Row { group: 1, twin: Some(0), ..clean }];
        let mode = CoherenceMode::KeepPrefix;
        let pass = Pass { rows: &rows, perturbed_layers: &[2], mode, chunk: 0 };
        let sources = |table: &Vec<i64>| table.iter().step_by(COLUMNS).copied().collect();
        let sources: Vec<Vec<_>> = layer_tables(&pass, &rows, 4).iter().map(sources).collect();
        assert_eq!(sources, [vec![0], vec![0], vec![0, 0], vec![0, 1]]);
    }
}
