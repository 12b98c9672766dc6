//! The probabilities below and above a value, each with its own digits, in bounded time.

use std::f64::consts::FRAC_1_SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;
use statrs::function::gamma::{gamma_lr, gamma_ur};

/// The series take time by the root of the shape. Above this one, the cube root of a gamma variable
/// is normal to within 1e-8.
const LARGE_GAMMA_SHAPE: f64 = 1e6;
/// The continued fraction gives up when both shapes pass this. The normal form is then within 1e-6.
const LARGE_BETA_SHAPE: f64 = 1e4;
/// A beta variable with one shape this many times the other is a gamma variable to within 1e-8.
const LOPSIDED: f64 = 1e4;

pub fn normal_tails(z: f64) -> [f64; 2] {
    let beyond = 0.5 * erfc(z.abs() * FRAC_1_SQRT_2);
    if z < 0.0 { [beyond, 1.0 - beyond] } else { [1.0 - beyond, beyond] }
}

/// Of a gamma variable of scale 1.
pub fn gamma_tails(shape: f64, x: f64) -> [f64; 2] {
    let x = x.clamp(1e-300, 1e300);
    if shape < LARGE_GAMMA_SHAPE {
        return [gamma_lr(shape, x), gamma_ur(shape, x)];
    }
    // Wilson and Hilferty.
    let excess = (((x - shape) / shape).ln_1p() / 3.0).exp_m1();
    normal_tails((excess + 1.0 / (9.0 * shape)) * 3.0 * shape.sqrt())
}

/// Of a beta variable `x`, given as its odds `x / (1 - x)`.
pub fn beta_tails(a: f64, b: f64, odds: f64) -> [f64; 2] {
    let odds = odds.clamp(1e-300, 1e300);
    if a > b {
        let [above, below] = beta_tails(b, a, odds.recip());
        return [below, above];
    }
    if b > LOPSIDED * a.max(100.0) {
        return gamma_tails(a, (b + (a - 1.0) / 2.0) * odds.ln_1p());
    }
    if a > LARGE_BETA_SHAPE {
        // Paulson, on the cube root of the F ratio.
        let (root, spreads) = ((odds * b / a).cbrt(), [a, b].map(|shape| 1.0 / (9.0 * shape)));
        let distance = (1.0 - spreads[1]) * root - (1.0 - spreads[0]);
        return normal_tails(distance / (spreads[1] * root * root + spreads[0]).sqrt());
    }
    if odds * b < a {
        let below = beta_reg(a, b, odds / (1.0 + odds));
        return [below, 1.0 - below];
    }
    let above = beta_reg(b, a, 1.0 / (1.0 + odds));
    [1.0 - above, above]
}

pub fn student_tails(dof: f64, z: f64) -> [f64; 2] {
    let beyond = 0.5 * beta_tails(0.5, 0.5 * dof, z * z / dof)[1];
    if z < 0.0 { [beyond, 1.0 - beyond] } else { [1.0 - beyond, beyond] }
}
