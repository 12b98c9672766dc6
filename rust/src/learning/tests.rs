//! The EM driver, on a problem small enough to know its every step.

use super::*;

/// The objective is `-(x - 1)^2`, and an M-step moves by `step(x)`.
struct Parabola(fn(f64) -> f64);

impl Problem for Parabola {
    type Model = f64;
    type Statistics = ();

    fn evaluate(&self, x: &f64, _wanted: bool) -> Result<Evaluation<()>> {
        Ok(Evaluation { log_likelihood: -(x - 1.0).powi(2), log_prior: 0.0, statistics: Some(()) })
    }

    fn maximize(&self, x: &f64, (): &()) -> Result<f64> {
        Ok(x + self.0(*x))
    }

    fn halfway(&self, from: &f64, to: &f64) -> Option<f64> {
        Some((from + to) / 2.0)
    }
}

fn run(step: fn(f64) -> f64, start: f64, tolerance: Option<f64>) -> Run<Parabola> {
    let settings = Settings { tolerance, max_iterations: 50, accelerate: false, resumable: false };
    let mut run = Run::new(&Parabola(step), start).unwrap();
    run.advance(&Parabola(step), settings, &mut |_| Ok(())).unwrap();
    assert!(run.evolution.is_sorted());
    run
}

#[test]
fn steps_that_overshoot_are_halved_and_still_converge() {
    let run = run(|x| 5.0 * (1.0 - x), -3.0, Some(1e-10));
    assert_eq!(run.status, Status::Converged);
    assert!((run.model - 1.0).abs() < 1e-5);
}

#[test]
fn steps_that_point_downhill_stall() {
    let run = run(|_| -1.0, 0.0, Some(1e-6));
    assert_eq!((run.status, run.model, run.evolution.len()), (Status::Stalled, 0.0, 2));
}

#[test]
fn a_gain_that_is_small_only_for_its_halvings_is_no_convergence() {
    // Every step lands almost as far beyond the top as it began before it, once it is halved.
    let run = run(|x| 3.999_999_9 * (1.0 - x), 0.0, Some(1e-5));
    assert_eq!(run.status, Status::Climbing);
}

#[test]
fn a_loss_at_the_level_of_rounding_is_a_maximum() {
    assert_eq!(run(|_| 1e-7, 1.0, Some(1e-20)).status, Status::Converged);
}

#[test]
fn without_a_tolerance_every_iteration_runs() {
    let run = run(|_| -1.0, 0.0, None);
    assert_eq!((run.status, run.evolution.len()), (Status::Climbing, 51));
}
