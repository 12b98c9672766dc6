//! Chains of posterior draws, written straight into NumPy arrays.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::arrays::Output;
use super::data::Data;
use super::learning::Reporter;
use super::model::Model;
use crate::data::Sink;
use crate::learning::gibbs::{Sampler, StickyHdp};
use crate::model::Reads;
use crate::parameters::Fold;
use crate::{memory, parallel};

/// A chain on fewer rows than this keeps only one thread busy.
const FEW_ROWS: usize = 20_000;

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Chains {
    /// By the path of a part and the name of its parameter.
    draws: HashMap<(String, &'static str), Option<Py<PyAny>>>,
    log_likelihoods: Option<Py<PyAny>>,
    models: Vec<Py<Model>>,
    states: Option<Py<PyAny>>,
}

#[pyfunction]
pub fn gibbs(
    guess: &Model,
    data: &Bound<'_, Data>,
    sizes: [usize; 3],
    hdp: Option<[f64; 3]>,
    seed: u64,
    progress: Option<Py<PyAny>>,
) -> PyResult<Chains> {
    let [num_chains, burn_in, num_samples] = sizes;
    let (py, num_rows, definition) = (data.py(), data.get().num_rows(), &guess.0.definition);
    let lens: Vec<f64> = (definition.all_parameters())
        .map(|own| own.shown_shape().iter().map(|&size| size as f64).product())
        .collect();
    let per_chain = num_samples as f64 * lens.iter().sum::<f64>() + 2.0 * num_rows as f64;
    memory::require(num_chains as f64 * per_chain * size_of::<f64>() as f64, "the draws")?;
    let room = |shape: Vec<usize>| {
        Output::<f64>::new(py, &[&[num_chains, num_samples], &shape[..]].concat())
    };
    let mut draws = definition
        .all_parameters()
        .map(|own| room(own.shown_shape()))
        .collect::<PyResult<Vec<_>>>()?;
    let (mut scores, mut states) =
        (room(Vec::new())?, Output::<i64>::new(py, &[num_chains, num_rows])?);
    let sinks: Vec<_> = draws
        .iter_mut()
        .zip(lens)
        .map(|(own, len)| Sink::new(own.values(), len as usize))
        .collect();
    let (score_sink, state_sink) = (scores.rows(), states.rows());

    let report = Reporter::shared(progress.as_ref(), "Gibbs");
    let hdp = hdp.map(|[alpha, gamma, kappa]| StickyHdp { alpha, gamma, kappa });
    let models = guess.run(data, Reads::Everything, |guess, data| {
        let sampler = Sampler::new(guess, data, hdp)?;
        let is_enough = num_rows < FEW_ROWS || num_chains >= parallel::num_threads();
        parallel::map(num_chains, is_enough, |chain| {
            let mut walk = sampler.start(seed, chain)?;
            for sweep in 0..burn_in + num_samples {
                walk.advance(sweep, burn_in)?;
                report(sweep, walk.log_likelihood)?;
                let Some(sample) = sweep.checked_sub(burn_in) else { continue };
                score_sink.set(chain, sample, walk.log_likelihood);
                for (sink, own) in sinks.iter().zip(walk.model.definition.all_parameters()) {
                    let shown = own.show(&own.values, Fold::Same, 0.0)?;
                    sink.set_row(chain * num_samples + sample, shown.as_slice().expect("C order"));
                }
            }
            walk.states
                .iter()
                .enumerate()
                .for_each(|(row, &state)| state_sink.set(chain, row, state));
            Ok(walk.model)
        })
    })?;

    let names = definition
        .parts()
        .into_iter()
        .flat_map(|part| part.parameters.iter().map(|own| (part.path.to_string(), own.name())));
    Ok(Chains {
        draws: names.zip(draws.into_iter().map(Output::finish)).collect(),
        log_likelihoods: scores.finish(),
        models: models.into_iter().map(|own| Py::new(py, Model(own))).collect::<PyResult<_>>()?,
        states: states.finish(),
    })
}
