//! What the later rows of a stretch say of each row's missing cells.
//!
//! Each state takes the message back through its own dynamics, and the results are pooled by the
//! smoothed probabilities. Pooling the dynamics first would read their disagreement as evidence.

use std::ops::Range;

use super::quadratic::*;
use super::window::Window;
use crate::data::{Data, Source, Stretch};
use crate::emissions::Dynamics;
use crate::error::Result;
use crate::simd::*;
use crate::{memory, parallel};

/// A state of lower smoothed probability changes no message, statistic or imputation visibly.
pub const NEGLIGIBLE: f64 = 1e-9;
/// Below this share of the precision that a cell's own row would give it, a message says nothing.
pub const SILENT: f64 = 1e-12;
const CHECKPOINT_ROWS: usize = 256;

/// One part's messages for one stretch. Each is a quadratic in the cells that the next row reads,
/// measured from zero. An empty one says nothing.
pub struct Messages<'a> {
    pub window: Window<'a>,
    /// The part's outputs, from the first row's lags on.
    pub cells: Vec<f64>,
    /// The rows of the opening among the stretch's.
    opening: usize,
    first_row: usize,
    controls: Vec<f64>,
    values: Vec<f64>,
    /// For each row, where its message lies.
    places: Vec<Range<usize>>,
    /// One block's quadratic for the row in `window`.
    pub quadratic: Vec<Lanes>,
    pooled: Vec<Lanes>,
}

/// Adds a message on the last cells of a quadratic in `size` cells.
#[inline(always)]
pub fn add_message<S: Simd>(s: S, message: &[f64], first: usize, size: usize, out: &mut [Lanes]) {
    for i in 0..if message.is_empty() { 0 } else { size - first + 1 } {
        let row = out[packed(first + i, first)..][..=i].iter_mut();
        for (entry, &value) in row.zip(&message[packed(i, 0)..]) {
            entry.add(splat(s, value));
        }
    }
}

impl<'a> Messages<'a> {
    pub fn new(dynamics: &'a Dynamics) -> Self {
        Self {
            window: Window::new(dynamics),
            cells: Vec::new(),
            opening: 0,
            first_row: 0,
            controls: Vec::new(),
            values: Vec::new(),
            places: Vec::new(),
            quadratic: Vec::new(),
            pooled: Vec::new(),
        }
    }

    /// For a row, counted from the stretch's first.
    #[inline(always)]
    pub fn of(&self, index: usize) -> &[f64] {
        &self.values[self.places[index].clone()]
    }

    fn read(&mut self, data: &Data, stretch: &Stretch) -> Result<()> {
        let (dynamics, obs) = (self.window.dynamics, data.table(Source::Obs));
        // No message is larger than the window.
        let most = (dynamics.num_outputs + triangle(dynamics.num_lagged()) / 4) as f64;
        memory::require(8.0 * most * stretch.rows.len() as f64, "smoothing through the gaps")?;
        let step = stretch.rows.start - data.rows_of(stretch.sequence).start;
        self.window.open(data, stretch.sequence, step);
        (self.opening, self.first_row) = (self.window.opening, stretch.rows.start);
        self.cells.clear();
        self.cells.extend_from_slice(&self.window.terms[..dynamics.num_lagged()]);
        self.window.cells.iter().for_each(|&cell| self.cells[cell] = f64::NAN);
        for row in stretch.rows.clone() {
            self.cells.extend(dynamics.design.outputs.clone().map(|column| obs.get(row, column)));
        }
        self.controls.resize(data.table(Source::Controls).width(), 0.0);
        Ok(())
    }

    /// Puts a row in the window, with its missing cells at zero.
    #[inline(always)]
    pub fn load(&mut self, data: &Data, index: usize) {
        let dynamics = self.window.dynamics;
        data.table(Source::Controls).read_row(self.first_row + index, &mut self.controls);
        let cells = &self.cells[index * dynamics.num_outputs..][..dynamics.num_cells];
        self.window.load(cells, &self.controls, self.opening.saturating_sub(index));
    }

    /// Writes the quadratic of the loaded row and its message, with the outputs eliminated.
    #[inline(always)]
    pub fn condition<S: Simd>(&mut self, s: S, block: usize, index: usize) {
        let (window, size) = (&self.window, self.window.cells.len());
        let quadratic = sized_to(&mut self.quadratic, triangle(size));
        if window.is_modelled {
            window.write_quadratic(s, block, None, quadratic);
        } else {
            quadratic.fill(Lanes::ZERO);
        }
        let message = &self.values[self.places[index].clone()];
        add_message(s, message, window.num_leaving(), size, quadratic);
        for p in (window.num_lagged..size).rev() {
            let own = window.dynamics.gram(block, window.cells[p])[window.cells[p]].load(s);
            eliminate(quadratic, size, p, own * SILENT);
        }
    }

    /// `weights` fills a row's smoothed probabilities, given its number in the stretch.
    pub fn pass_back(
        &mut self,
        data: &Data,
        stretch: &Stretch,
        weights: impl Fn(usize, &mut [f64]),
    ) -> Result<()> {
        self.read(data, stretch)?;
        self.values.clear();
        self.places.clear();
        self.places.resize(stretch.rows.len(), 0..0);
        let dynamics = self.window.dynamics;
        let mut blocks = zeroed::<Lanes>(dynamics.num_blocks);
        for index in (1..stretch.rows.len()).rev() {
            if index % CHECKPOINT_ROWS == 0 {
                parallel::checkpoint()?;
            }
            self.load(data, index);
            let window = &self.window;
            let has_news = window.is_modelled && window.num_observed() > 0;
            if window.num_lagged > 0 && (has_news || !self.places[index].is_empty()) {
                weights(index, &mut flat_mut(&mut blocks)[..dynamics.num_states]);
                vectorized!(|s| self.pool(s, index, &blocks));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn pool<S: Simd>(&mut self, s: S, index: usize, weights: &[Lanes]) {
        let (lagged, size) = (self.window.num_lagged, self.window.cells.len());
        let (first, mut total) = (packed(lagged, 0), splat(s, 0.0));
        sized_to(&mut self.pooled, triangle(lagged)).fill(Lanes::ZERO);
        for (block, weights) in weights.iter().enumerate() {
            let is_heavy = weights.load(s).simd_gt(NEGLIGIBLE);
            if !is_heavy.any_true() {
                continue;
            }
            self.condition(s, block, index);
            let weights = only(is_heavy, weights.load(s));
            total += weights;
            add_scaled(&mut self.pooled[..first], weights, &self.quadratic);
            add_scaled(
                &mut self.pooled[first..][..lagged],
                weights,
                &self.quadratic[packed(size, 0)..],
            );
        }
        let (start, scale) = (self.values.len(), total.reduce_sum().recip());
        for entry in &self.pooled[..triangle(lagged)] {
            self.values.push(entry.load(s).reduce_sum() * scale);
        }
        // Explosive dynamics overflow in a long gap, and then reach no further back.
        if self.values[start..].iter().all(|value| value.abs() < TINY.recip()) {
            self.places[index - 1] = start..self.values.len();
        }
    }
}
