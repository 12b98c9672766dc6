//! The blocked Gibbs sampler: a whole path given the parameters, then the parameters given the path.

mod chain;
mod hdp;
mod split_merge;

pub use hdp::StickyHdp;
use ndarray::ArrayView2;
use rand::RngExt;

use crate::data::{Block, Data, Source, Table, scales};
use crate::emissions::Conjugate;
use crate::error::Result;
use crate::model::Model;
use crate::random::{self, Generator};
use crate::regression::Sums;
use crate::{memory, parallel};
use chain::ChainSampler;

/// What all chains have in common.
pub struct Sampler<'a> {
    guess: &'a Model,
    data: &'a Data<'a>,
    emissions: Box<dyn Conjugate>,
    chain: ChainSampler,
    /// Whether the data chooses how many states there are, and none has a name.
    is_open: bool,
}

/// One chain of draws.
#[derive(Clone)]
pub struct Walk<'a> {
    sampler: &'a Sampler<'a>,
    chain: ChainSampler,
    generator: Generator,
    pub model: Model,
    /// A draw given `model`.
    pub states: Vec<i64>,
    pub log_likelihood: f64,
    /// `obs` with a draw in each gap of a Gaussian output. Empty if it has none.
    completed: Vec<f64>,
}

impl<'a> Sampler<'a> {
    /// Refuses a model that is not conjugate.
    pub fn new(guess: &'a Model, data: &'a Data<'a>, hdp: Option<StickyHdp>) -> Result<Self> {
        let chain = ChainSampler::new(&guess.definition, hdp)?;
        let (sums, own) = (guess.expect(data)?.emissions, &guess.definition.children[2]);
        let emissions = guess.emissions.prior_for_sampling(&sums, &scales(data), own)?;
        let is_open = hdp.is_some() && data.table(Source::Known).width() == 0;
        Ok(Self { guess, data, emissions, chain, is_open })
    }

    pub fn start(&'a self, seed: u64, index: usize) -> Result<Walk<'a>> {
        let mut walk = Walk {
            sampler: self,
            chain: self.chain.clone(),
            generator: random::stream(seed, index),
            model: self.guess.clone(),
            states: vec![0; self.data.num_rows()],
            log_likelihood: f64::NAN,
            completed: Vec::new(),
        };
        walk.draw_path()?;
        let obs = self.data.table(Source::Obs);
        if !self.guess.emissions.autoregressions().is_empty() && !obs.incomplete_rows()?.is_empty()
        {
            memory::require(
                8.0 * self.data.num_rows() as f64 * obs.width() as f64,
                "the drawn gaps",
            )?;
            walk.completed.resize(self.data.num_rows() * obs.width(), 0.0);
            walk.draw_missing()?;
        }
        Ok(walk)
    }
}

/// The data with these outputs, unless there are none.
fn with_obs<'a>(data: &Data<'a>, obs: &'a [f64]) -> Data<'a> {
    match ArrayView2::from_shape((data.num_rows(), data.table(Source::Obs).width()), obs) {
        Ok(rows) if !obs.is_empty() => data.clone().with(Source::Obs, rows.into()),
        _ => data.clone(),
    }
}

impl Walk<'_> {
    /// Sweep number `sweep` of the `burn_in` that are dropped, or a later one.
    pub fn advance(&mut self, sweep: usize, burn_in: usize) -> Result<()> {
        if self.sampler.is_open {
            self.split_and_merge(sweep, burn_in)?;
        }
        self.sweep()
    }

    fn sweep(&mut self) -> Result<()> {
        parallel::checkpoint()?;
        self.draw_parameters()?;
        self.draw_path()?;
        self.draw_missing()
    }

    fn draw_missing(&mut self) -> Result<()> {
        if self.completed.is_empty() {
            return Ok(());
        }
        let seed = self.generator.random();
        self.model.draw_missing(self.sampler.data, &self.states, seed, &mut self.completed)
    }

    fn draw_path(&mut self) -> Result<()> {
        let seed = Some(self.generator.random());
        let totals = self.model.paths(
            &with_obs(self.sampler.data, &self.completed),
            seed,
            &mut self.states,
            None,
        )?;
        self.log_likelihood = match self.completed.is_empty() {
            true => totals.log_likelihood,
            false => self.model.log_likelihood(self.sampler.data, None)?.log_likelihood,
        };
        Ok(())
    }

    fn path_sums(&self) -> Result<Sums> {
        let path = ArrayView2::from_shape((self.states.len(), 1), &self.states).expect("a column");
        let data = with_obs(self.sampler.data, &self.completed)
            .with(Source::Known, Table::new([Block::I64(path.into())]));
        Ok(self.model.expect_given_path(&data)?.emissions)
    }

    fn draw_parameters(&mut self) -> Result<()> {
        let (sums, mut next) = (self.path_sums()?, self.model.definition.clone());
        self.sampler.emissions.draw(&sums, &mut self.generator, &mut next.children[2])?;
        self.chain.draw(self.sampler.data.ends, &self.states, &mut self.generator, &mut next)?;
        self.model = self.model.with_definition(next)?;
        Ok(())
    }
}
