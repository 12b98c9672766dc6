//! L-BFGS on the subjects' objective, around its diagonal Newton step.
//!
//! A normal prior in logs has no closed M-step, and statistics taken under different subjects'
//! models do not add. The E-step's exact gradient has neither trouble, and every part has one.

use std::collections::VecDeque;

use super::objective::{Objective, Visited};
use crate::error::Result;
use crate::linalg::dot;

/// The number of earlier steps that shape the next.
pub const MEMORY: usize = 12;
/// No coordinate moves further in one step, so that no subject's states trade places.
const LONGEST_STEP: f64 = 2.0;
const MOST_SHORTENINGS: usize = 10;

/// An earlier step, and how the slopes fell along it.
struct Secant {
    step: Vec<f64>,
    fall: Vec<f64>,
    bend: f64,
}

pub struct Ascent {
    pub at: Visited,
    pub curvatures: Vec<f64>,
    secants: VecDeque<Secant>,
}

fn add_scaled(sums: &mut [f64], scale: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += scale * term);
}

impl Ascent {
    pub fn new(at: Visited) -> Self {
        Self { at, curvatures: Vec::new(), secants: VecDeque::new() }
    }

    /// For when the objective has changed.
    pub fn forget(&mut self) {
        self.secants.clear();
    }

    /// Roughly the inverse Hessian times `slopes`, by the two-loop recursion.
    pub fn direction(&self, objective: &Objective, slopes: &[f64]) -> Vec<f64> {
        let (mut rest, mut shares) = (slopes.to_vec(), Vec::new());
        for Secant { step, fall, bend } in self.secants.iter().rev() {
            let share = dot(step, &rest) / bend;
            add_scaled(&mut rest, -share, fall);
            shares.push(share);
        }
        let mut direction = objective.newton_step(&self.curvatures, &rest);
        if let Some(Secant { fall, bend, .. }) = self.secants.back() {
            let scale = bend / dot(fall, &objective.newton_step(&self.curvatures, fall));
            direction.iter_mut().for_each(|entry| *entry *= scale);
        }
        for (Secant { step, fall, bend }, share) in self.secants.iter().zip(shares.iter().rev()) {
            let back = dot(fall, &direction) / bend;
            add_scaled(&mut direction, share - back, step);
        }
        direction.iter().map(|entry| entry.clamp(-LONGEST_STEP, LONGEST_STEP)).collect()
    }

    /// Takes one step uphill, and returns the gain: zero if it finds no such step. It does not
    /// shorten a step that promises less than `least_gain`, since with gaps in lags slopes mislead.
    pub fn step(&mut self, objective: &Objective, least_gain: f64) -> Result<f64> {
        let (value, slopes) = objective.penalized(&self.at);
        let mut step = self.direction(objective, &slopes);
        for _ in 0..if dot(&step, &slopes) > 0.0 { MOST_SHORTENINGS } else { 0 } {
            let point = self.at.point.iter().zip(&step).map(|(x, step)| x + step).collect();
            if let Some(there) = objective.visit(point)?
                && let (new_value, new_slopes) = objective.penalized(&there)
                && new_value > value
            {
                let fall: Vec<f64> = slopes.iter().zip(new_slopes).map(|(a, b)| a - b).collect();
                let bend = dot(&step, &fall);
                if bend > 0.0 {
                    self.secants.push_back(Secant { step, fall, bend });
                    self.secants.drain(..self.secants.len().saturating_sub(MEMORY));
                }
                self.at = there;
                return Ok(new_value - value);
            }
            step.iter_mut().for_each(|entry| *entry /= 3.0);
            if dot(&step, &slopes) < least_gain {
                break;
            }
        }
        if self.secants.is_empty() {
            return Ok(0.0);
        }
        self.forget();
        self.step(objective, least_gain)
    }
}
