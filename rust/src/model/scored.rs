//! Which rows are scored, for those who need to know before or after a pass.

use super::{Model, define};
use crate::data::{CostlyGap, Data, Design, Frame, Sink, costly_gap};
use crate::emissions::PRECOMPUTED;
use crate::error::Result;
use crate::inference::for_each_frame;
use crate::parameters::Prior;

/// For each row, whether emissions that read `design` score it.
pub fn scored_rows(data: &Data, design: &Design) -> Result<Vec<bool>> {
    let reader = Model::with_constant_chain(
        vec![1.0],
        vec![1.0],
        define(PRECOMPUTED.name, Vec::new(), Prior::Flat)?,
    )?;
    let data = Data { required_lags: data.required_lags.max(design.num_lags), ..data.clone() };
    let mut flags = vec![0_u64; data.num_rows()];
    let out = Sink::new(&mut flags, 1);
    for_each_frame(&reader, &data, Vec::new, |frame: &Frame, scored: &mut Vec<u8>| {
        scored.resize(frame.len, 0);
        design.scored(frame, 0..frame.len, scored);
        for (lane, segment) in frame.segments.iter().enumerate() {
            (0..segment.len).for_each(|step| {
                out.set(segment.row + step, 0, u64::from(scored[step] >> lane & 1))
            });
        }
        Ok(())
    })?;
    Ok(flags.into_iter().map(|flag| flag == 1).collect())
}

impl Model {
    /// The first sequence in which gaps cost some emissions many of their observed rows.
    pub fn costly_gap(&self, data: &Data) -> Option<CostlyGap> {
        let mut regressions = self.emission_designs().filter(|design| design.num_regressors() > 0);
        regressions.find_map(|own| {
            let num_lags = if self.integrates(own) { 0 } else { own.num_lags };
            let may_lose = num_lags + own.controls.len() > 0;
            may_lose.then(|| costly_gap(data, own.outputs.clone(), num_lags, &own.controls))?
        })
    }
}
