//! Summaries of the data that fitting and warnings need. Inference reads none of them.

use serde::{Deserialize, Serialize};

use super::{Data, Source};
use crate::simd::chunks;

/// The median of this many evenly spread differences is close enough for a floor.
const SAMPLED_DIFFERENCES: usize = 512;
/// Neighbouring columns are scanned together, while their rows are in cache.
const COLUMNS_AT_ONCE: usize = 64;
/// Sound data never meets this floor, in squared units.
const VARIANCE_FLOOR: f64 = 1e-10;

/// Each output's median non-zero absolute first difference, or 0 if it is constant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutputScales(pub Vec<f64>);

impl OutputScales {
    /// A constant column has the unit 1.
    pub fn unit(&self, column: usize) -> f64 {
        if self.is_constant(column) { 1.0 } else { self.0[column] }
    }

    /// The least variance that fitting allows.
    pub fn floor(&self, column: usize) -> f64 {
        let unit = self.unit(column);
        (VARIANCE_FLOOR * unit * unit).max(1e-290)
    }

    pub fn is_constant(&self, column: usize) -> bool {
        self.0.get(column).is_none_or(|&unit| unit == 0.0)
    }

    /// Medians do not add, so the union of two data sets takes the lower unit.
    pub fn merge(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0.0);
        for (unit, &theirs) in self.0.iter_mut().zip(&other.0) {
            *unit = if *unit == 0.0 || theirs == 0.0 { unit.max(theirs) } else { unit.min(theirs) };
        }
    }
}

pub fn scales(data: &Data) -> OutputScales {
    let (obs, num_rows) = (data.table(Source::Obs), data.num_rows());
    let stretch = num_rows.div_ceil(SAMPLED_DIFFERENCES).max(1);
    let first_change = |start: usize, column: usize| {
        let rows = start..num_rows.min(start + stretch + 1);
        let mut values = rows.map(|row| obs.get(row, column)).filter(|value| value.is_finite());
        let first = values.next()?;
        values.find(|&value| value != first).map(|value| (value - first).abs())
    };
    let changes_of = |columns: std::ops::Range<usize>| {
        let mut changes = vec![Vec::new(); columns.len()];
        for start in (0..num_rows).step_by(stretch) {
            for (column, own) in columns.clone().zip(&mut changes) {
                own.extend(first_change(start, column));
            }
        }
        columns.zip(changes)
    };
    let unit = |(column, mut changes): (usize, Vec<f64>)| {
        if changes.is_empty() {
            // Gaps may have hidden every pair of neighbours.
            let values = (0..num_rows).map(|row| obs.get(row, column)).filter(|v| v.is_finite());
            let (low, high) = values.fold((f64::MAX, f64::MIN), |(a, b), v| (a.min(v), b.max(v)));
            return (high - low).max(0.0);
        }
        let middle = (changes.len() - 1) / 2;
        *changes.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    OutputScales(chunks(obs.width(), COLUMNS_AT_ONCE).flat_map(changes_of).map(unit).collect())
}

/// A sequence in which gaps in lags or controls cost over a tenth of the observed rows.
pub struct CostlyGap {
    pub sequence: usize,
    /// The column that is most often to blame.
    pub source: Source,
    pub column: usize,
    pub lost: usize,
    pub observed: usize,
    /// How many later sequences are like it.
    pub num_others: usize,
}

/// Finds the first such sequence, for emissions that read these outputs, lags and controls.
pub fn costly_gap(
    data: &Data,
    outputs: std::ops::Range<usize>,
    num_lags: usize,
    controls: &[usize],
) -> Option<CostlyGap> {
    let (obs, control_table) = (data.table(Source::Obs), data.table(Source::Controls));
    let mut blame = vec![0; obs.width() + control_table.width()];
    let mut costly = (0..data.ends.len()).filter_map(|sequence| {
        blame.fill(0);
        let (mut lost, mut observed) = (0, 0);
        let mut last_gap: Option<(usize, usize)> = None;
        for row in data.rows_of(sequence) {
            let gaps = || outputs.clone().filter(|&column| obs.get(row, column).is_nan());
            let num_gaps = gaps().count();
            if num_gaps < outputs.len() {
                observed += 1;
                let lag = last_gap.filter(|(at, _)| row - at <= num_lags).map(|(_, column)| column);
                let control = || controls.iter().find(|&&c| control_table.get(row, c).is_nan());
                if let Some(column) = lag.or_else(|| control().map(|c| obs.width() + c)) {
                    lost += 1;
                    blame[column] += 1;
                }
            }
            if num_gaps > 0 {
                last_gap = gaps().next().map(|column| (row, column));
            }
        }
        let worst = (0..blame.len()).rev().max_by_key(|&column| blame[column])?;
        let (source, column) = match worst.checked_sub(obs.width()) {
            Some(column) => (Source::Controls, column),
            None => (Source::Obs, worst),
        };
        (lost * 10 > observed).then_some(CostlyGap {
            sequence,
            source,
            column,
            lost,
            observed,
            num_others: 0,
        })
    });
    costly.next().map(|first| CostlyGap { num_others: costly.count(), ..first })
}
