//! Parts for different columns, which are independent given the state.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::{
    Autoregression, ComponentHealth, Conjugate, Density, Emissions, Estimation, Kind, Prediction,
};
use crate::data::{Design, Frame, Inputs, OutputScales, Support};
use crate::error::Result;
use crate::parameters::Definition;
use crate::random::Generator;
use crate::regression::Sums;
use crate::simd::*;

pub const INDEPENDENT: Kind = Kind { name: "independent", parameters: &[], build };

struct Independent {
    parts: Vec<Arc<dyn Emissions>>,
    design: Arc<Design>,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let parts = definition.children.iter().map(super::build).collect::<Result<_>>()?;
    Ok(Arc::new(Independent { parts, design: definition.design.clone() }))
}

impl Independent {
    /// None for a column that Python emissions explain.
    fn owner(&self, column: usize) -> Option<&dyn Emissions> {
        self.parts.iter().map(|part| &**part).find(|part| part.design().outputs.contains(&column))
    }
}

impl Density for Independent {
    fn design(&self) -> &Design {
        &self.design
    }

    fn support(&self, column: usize) -> Support {
        self.owner(column).map_or(Support::Real, |part| part.support(column))
    }

    fn cost(&self) -> usize {
        self.parts.iter().map(|part| part.cost()).sum()
    }

    fn autoregressions(&self) -> Vec<Autoregression<'_>> {
        self.parts.iter().flat_map(|part| part.autoregressions()).collect()
    }

    fn scored(&self, frame: &Frame, steps: Range<usize>, out: &mut [u8]) {
        let mut own = scratch::<u8>(out.len());
        out.fill(0);
        for part in &self.parts {
            part.scored(frame, steps.clone(), &mut own);
            out.iter_mut().zip(&*own).for_each(|(any, lanes)| *any |= lanes);
        }
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        let (scored, mut own) = (&mut [0; CHUNK][..steps.len()], scratch::<Lanes>(out.len()));
        out.chunks_mut(STRIDE).for_each(|column| column[..steps.len()].fill(Lanes::ZERO));
        for part in &self.parts {
            part.scored(frame, steps.clone(), scored);
            part.log_densities(frame, steps.clone(), scored, &mut own);
            vectorized!(|s| {
                for (out, own) in out.chunks_mut(STRIDE).zip(own.chunks(STRIDE)) {
                    for ((out, own), &lanes) in out.iter_mut().zip(own).zip(&*scored) {
                        out.add(only(mask(s, lanes), own.load(s)));
                    }
                }
            });
        }
    }
}

impl Estimation for Independent {
    fn sums_len(&self) -> usize {
        self.parts.iter().map(|part| part.sums_len()).sum()
    }

    fn zero(&self) -> Sums {
        Sums { children: self.parts.iter().map(|part| part.zero()).collect(), ..Sums::default() }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, _scored: &[u8], sums: &mut Sums) {
        let mut scored = scratch::<u8>(frame.len);
        for (part, sums) in self.parts.iter().zip(&mut sums.children) {
            part.scored(frame, 0..frame.len, &mut scored);
            part.collect(frame, posterior, &scored, sums);
        }
    }

    fn sums_of<'a>(&self, column: usize, sums: &'a mut Sums) -> &'a mut Sums {
        match self.parts.iter().position(|part| part.design().outputs.contains(&column)) {
            Some(index) => self.parts[index].sums_of(column, &mut sums.children[index]),
            None => sums,
        }
    }

    fn finish(&self, sums: &mut Sums) {
        self.parts.iter().zip(&mut sums.children).for_each(|(part, sums)| part.finish(sums));
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()> {
        let mut parts = self.parts.iter().zip(&sums.children).zip(&mut next.children);
        parts.try_for_each(|((part, sums), next)| part.maximize(sums, scales, next))
    }

    fn conjugate(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        own: &Definition,
    ) -> Result<Option<Box<dyn Conjugate>>> {
        let parts = self.parts.iter().zip(&sums.children).zip(&own.children);
        let priors = parts.map(|((part, sums), own)| part.prior_for_sampling(sums, scales, own));
        Ok(Some(Box::new(priors.collect::<Result<Vec<_>>>()?)))
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        let mut parts = self.parts.iter().zip(&sums.children).zip(&mut out.children);
        parts.try_for_each(|((part, sums), out)| part.gradient(sums, out))
    }

    fn own_log_prior(&self) -> f64 {
        self.parts.iter().map(|part| part.own_log_prior()).sum()
    }

    fn floor_margin(
        &self,
        state: usize,
        scales: &OutputScales,
        skip_constant_columns: bool,
    ) -> Option<f64> {
        self.parts
            .iter()
            .filter_map(|part| part.floor_margin(state, scales, skip_constant_columns))
            .reduce(f64::min)
    }

    fn component_health(&self, state: usize, scales: &OutputScales) -> Vec<ComponentHealth> {
        self.parts.iter().flat_map(|part| part.component_health(state, scales)).collect()
    }
}

impl Prediction for Independent {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        self.parts.iter().for_each(|part| part.sample(state, inputs, generator, row));
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        self.owner(column).map_or(f64::NAN, |part| part.mean(state, inputs, column))
    }

    fn covariance(&self, state: usize, inputs: &Inputs, columns: [usize; 2]) -> f64 {
        let common =
            self.owner(columns[0]).filter(|part| part.design().outputs.contains(&columns[1]));
        common.map_or(0.0, |part| part.covariance(state, inputs, columns))
    }

    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        self.owner(column).map_or([f64::NAN; 2], |part| part.tails(state, inputs, column, value))
    }

    fn write_lag_weights(&self, state: usize, out: &mut Array2<f64>) {
        self.parts.iter().for_each(|part| part.write_lag_weights(state, out));
    }

    fn add_lag_noise(&self, state: usize, lags: ArrayView2<f64>, out: &mut Array2<f64>) {
        self.parts.iter().for_each(|part| part.add_lag_noise(state, lags, out));
    }

    fn is_angle(&self, column: usize) -> bool {
        self.owner(column).is_some_and(|part| part.is_angle(column))
    }
}
