//! The log densities that need no integration, from the usual kernels, a block of rows at a time.

use std::ops::Range;

use super::Gaps;
use crate::data::{Frame, Segment};
use crate::error::Result;
use crate::simd::*;

#[derive(Default)]
pub struct Others {
    frame: Frame,
    rows: Range<usize>,
    columns: Vec<Lanes>,
    scored: Vec<u8>,
}

impl Others {
    /// Writes a row's log density for each state, and returns whether it is scored. The rows up to
    /// `end`, in the same sequence, will be wanted next.
    pub fn read(
        &mut self,
        gaps: &Gaps,
        sequence: usize,
        [row, end]: [usize; 2],
        out: &mut [f64],
    ) -> Result<bool> {
        if !self.rows.contains(&row) {
            self.load(gaps, sequence, row..end.clamp(row + 1, row + LANES * CHUNK))?;
        }
        let (lane, step) =
            ((row - self.rows.start) / self.frame.len, (row - self.rows.start) % self.frame.len);
        for (out, column) in out.iter_mut().zip(self.columns.chunks(STRIDE)) {
            *out = column[step].0[lane];
        }
        Ok(self.scored[step] >> lane & 1 == 1)
    }

    fn load(&mut self, gaps: &Gaps, sequence: usize, rows: Range<usize>) -> Result<()> {
        let (data, model) = (gaps.patched(), gaps.model.whole);
        let (first, len) = (rows.start - data.rows_of(sequence).start, rows.len().div_ceil(LANES));
        let segment =
            |own: Range<usize>| Segment::new(&data, sequence, first + own.start..first + own.end);
        let segments: Vec<_> = chunks(rows.len(), len).map(segment).collect();
        self.frame.load(&data, &segments, model.num_lags(), model.supports())?;
        self.columns.resize(gaps.num_states() * STRIDE, Lanes::ZERO);
        self.scored.resize(len, 0);
        model.log_densities(&self.frame, 0..len, &mut self.columns, &mut self.scored);
        self.rows = rows;
        Ok(())
    }
}

/// The distribution of the chain states at a sequence's first step or, if the data is resumed, at
/// the step before.
pub fn start(gaps: &Gaps, sequence: usize, frame: &mut Frame) -> Result<Vec<f64>> {
    let (data, model) = (gaps.data, gaps.model.whole);
    if let Some(starts) = data.starts {
        return Ok((0..model.num_states())
            .map(|state| starts.get(sequence, state).exp())
            .collect());
    }
    // A stationary start may wait for the second row's controls.
    let segment = Segment::new(data, sequence, 0..data.rows_of(sequence).len().min(2));
    frame.load(data, &[segment], model.num_lags(), model.supports())?;
    let mut logs = scratch::<Lanes>(model.num_states());
    model.log_start(frame, &mut logs)?;
    Ok(logs.iter().map(|log| log.0[0].exp()).collect())
}
