//! A few rounds of k-means from k-means++ seeds. It only has to be a start.

use rand::RngExt;

use crate::error::Result;
use crate::parallel;
use crate::random::{Generator, pick};

const ROUNDS: usize = 5;
/// The centres are found on about this many points each.
const POINTS_PER_CLUSTER: usize = 200;

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

fn nearest(centres: &[f64], point: &[f64]) -> usize {
    let distances =
        centres.chunks_exact(point.len()).map(|centre| distance(centre, point)).enumerate();
    distances.fold((0, f64::MAX), |best, next| if next.1 < best.1 { next } else { best }).0
}

/// The cluster of each point. `points` has rows of `width` numbers.
pub fn kmeans(
    points: &[f64],
    width: usize,
    weights: &[f64],
    count: usize,
    generator: &mut Generator,
) -> Result<Vec<usize>> {
    let point = |index: usize| &points[index * width..][..width];
    let mut draw =
        |masses: &[f64]| pick(masses, generator.random::<f64>() * masses.iter().sum::<f64>());
    let mut centres = point(draw(weights)).to_vec();
    let mut masses = vec![f64::INFINITY; weights.len()];
    for latest in 0..count - 1 {
        parallel::checkpoint()?;
        for (index, mass) in masses.iter_mut().enumerate() {
            *mass = mass.min(weights[index] * distance(&centres[latest * width..], point(index)));
        }
        centres.extend_from_slice(point(draw(&masses)));
    }
    let assign = |centres: &[f64], index: usize| {
        if index.is_multiple_of(1024) {
            parallel::checkpoint()?;
        }
        Ok(nearest(centres, point(index)))
    };
    let stride = weights.len().div_ceil(POINTS_PER_CLUSTER * count);
    for _ in 0..ROUNDS {
        let (mut sums, mut totals) = (vec![0.0; centres.len()], vec![0.0; count]);
        for index in (0..weights.len()).step_by(stride) {
            let cluster = assign(&centres, index)?;
            totals[cluster] += weights[index];
            sums[cluster * width..]
                .iter_mut()
                .zip(point(index))
                .for_each(|(sum, x)| *sum += weights[index] * x);
        }
        for (entry, sum) in sums.iter().enumerate().filter(|(entry, _)| totals[entry / width] > 0.0)
        {
            centres[entry] = sum / totals[entry / width];
        }
    }
    (0..weights.len()).map(|index| assign(&centres, index)).collect()
}
