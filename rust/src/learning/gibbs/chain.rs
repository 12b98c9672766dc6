//! Draws of the initial distribution and the transitions, given a path.

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::StickyHdp;
use crate::error::{Error, Result};
use crate::linalg::add_to;
use crate::parameters::{Definition, Parameter, weighted_log_sum};
use crate::random::Generator;
use crate::transitions::stationary_distribution;

/// Local steps under a stationary start may cost about this many operations in a sweep.
const LOCAL_BUDGET: usize = 1 << 20;

#[derive(Clone)]
pub struct ChainSampler {
    /// With the states' present shares.
    hdp: Option<(StickyHdp, Vec<f64>)>,
}

impl ChainSampler {
    pub fn new(model: &Definition, hdp: Option<StickyHdp>) -> Result<Self> {
        let [init, trans] = [&model.children[0], &model.children[1]];
        let refusal = |why: &str| Err(Error::Invalid(format!("gibbs needs {why}")));
        let Some(matrix) = trans.get("trans").filter(|_| trans.kind == "matrix") else {
            return refusal("trans to be a matrix: no other transitions have a conjugate prior");
        };
        if !["initial", "stationary"].contains(&init.kind) {
            return refusal("init to be a vector or 'stationary'");
        }
        let size = matrix.row_len();
        if hdp.is_some() && (matrix.values.len() < size * size || matrix.fixed.contains(&true)) {
            return refusal("every entry of trans to be free and above zero, under hdp");
        }
        Ok(Self { hdp: hdp.map(|hdp| (hdp, vec![1.0 / size as f64; size])) })
    }

    pub fn draw(
        &mut self,
        ends: &[usize],
        states: &[i64],
        generator: &mut Generator,
        model: &mut Definition,
    ) -> Result<()> {
        let [init, trans, _] = &mut model.children[..] else { unreachable!("three parts") };
        let trans = &mut trans["trans"];
        let (starts, mut concentrations) = count(trans, ends, states);
        let hdp = self
            .hdp
            .as_ref()
            .map(|(hdp, shares)| (*hdp, hdp.draw_shares(shares, &concentrations, generator)));
        let prior = hdp.as_ref().map(|(hdp, shares)| hdp.concentrations(shares));
        add_to(&mut concentrations, &prior.unwrap_or_else(|| trans.prior_concentrations()));
        let mut proposal = trans.clone();
        proposal.draw_dirichlet(&concentrations, generator);

        if let Some(init) = init.parameters.first_mut() {
            let mut counts: Vec<f64> = init.places().map(|state| starts[state]).collect();
            add_to(&mut counts, &init.prior_concentrations());
            init.draw_dirichlet(&counts, generator);
            (*trans, self.hdp) = (proposal, hdp);
            return Ok(());
        }
        // The proposal ignores what a stationary start says of the transitions.
        let mut likelihood = log_of_starts(trans, &starts)?;
        let proposed = log_of_starts(&proposal, &starts)?;
        if generator.random::<f64>().ln() < proposed - likelihood {
            (*trans, self.hdp, likelihood) = (proposal, hdp, proposed);
        }
        if ends.len() > 1 && self.hdp.is_none() {
            step_locally(trans, &concentrations, &starts, likelihood, generator)?;
        }
        Ok(())
    }
}

/// The number of sequences that begin in each state, and of each transition that `trans` stores.
fn count(trans: &Parameter, ends: &[usize], states: &[i64]) -> (Vec<f64>, Vec<f64>) {
    let pattern = trans.pattern.as_ref().expect("probabilities have a pattern");
    let (mut starts, mut counts) = (vec![0.0; trans.row_len()], vec![0.0; trans.values.len()]);
    let mut add = |from: i64, to: i64, times: usize| {
        let row = pattern.row(from as usize);
        if let Ok(at) = pattern.columns[row.clone()].binary_search(&(to as usize)) {
            counts[row.start + at] += times as f64;
        }
    };
    for (&first, &end) in [0].iter().chain(ends).zip(ends) {
        starts[states[first] as usize] += 1.0;
        let mut previous = None;
        for visit in states[first..end].chunk_by(|a, b| a == b) {
            previous.replace(visit[0]).inspect(|&from| add(from, visit[0], 1));
            add(visit[0], visit[0], visit.len() - 1);
        }
    }
    (starts, counts)
}

fn log_of_starts(trans: &Parameter, starts: &[f64]) -> Result<f64> {
    let mut matrix = vec![0.0; starts.len().pow(2)];
    trans.places().zip(&trans.values).for_each(|(place, &value)| matrix[place] = value);
    let matrix = Array2::from_shape_vec([starts.len(); 2], matrix).expect("square");
    Ok(weighted_log_sum(starts, &stationary_distribution(matrix)?))
}

/// Random-walk Metropolis on the log odds of single entries. The starts of many short sequences can
/// say so much that no proposal which ignores them is ever accepted.
fn step_locally(
    trans: &mut Parameter,
    concentrations: &[f64],
    starts: &[f64],
    mut likelihood: f64,
    generator: &mut Generator,
) -> Result<()> {
    let (len, num_starts) = (trans.values.len(), starts.iter().sum::<f64>());
    let mut prior = weighted_log_sum(concentrations, &trans.values);
    for _ in 0..(LOCAL_BUDGET / starts.len().pow(3)).min(4 * len) {
        let (entry, mut proposal) = (generator.random_range(0..len), trans.clone());
        let information = 1.0 + concentrations[entry] + num_starts.powf(generator.random());
        let step = 2.0 * generator.sample::<f64, _>(StandardNormal) / information.sqrt();
        let mut weights = trans.values.clone();
        weights[entry] *= step.exp();
        proposal.set(weights).ok_or_else(Error::overflow)?;
        let proposed =
            [weighted_log_sum(concentrations, &proposal.values), log_of_starts(&proposal, starts)?];
        if generator.random::<f64>().ln() < proposed[0] + proposed[1] - prior - likelihood {
            (*trans, [prior, likelihood]) = (proposal, proposed);
        }
    }
    Ok(())
}
