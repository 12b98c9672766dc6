//! The factors that put a regression's coefficients in the units of its data.

use std::collections::BTreeMap;

use ndarray::Array2;

use crate::data::Data;
use crate::error::{Error, Result};
use crate::parallel;
use crate::parameters::{Coordinates, Definition, Whitening};
use crate::regression::GivensQr;

/// The regressors' moments come from about this many rows, or so many for each regressor.
const SAMPLED_ROWS: usize = 2048;
const ROWS_PER_TERM: usize = 8;
/// A coefficient is redundant if the earlier ones leave less than this share of its column's norm.
const REDUNDANT_NORM: f64 = 1e-10;
/// The most coefficients that `shared` may link. Their factor is dense.
const MOST_LINKED: usize = 2000;

/// Rows whose products are the mean products of `[1, regressors]`.
pub type Root = Vec<Vec<f64>>;

pub fn regressor_root(part: &Definition, data: &Data) -> Result<Root> {
    let size = 1 + part.num_regressors();
    let (mut factor, mut count) = (GivensQr::new(size), 0.0_f64);
    // A stride of the golden ratio does not fall into step with any period of the data.
    let wanted = data.num_rows().min(SAMPLED_ROWS.max(ROWS_PER_TERM * size));
    let spread = |index: usize| {
        let stretch = data.num_rows() as f64 / wanted as f64;
        let jitter = if stretch > 1.0 { (index as f64 * 0.618_033_988_75).fract() } else { 0.0 };
        (((index as f64 + jitter) * stretch) as usize).min(data.num_rows() - 1)
    };
    for row in (0..wanted).map(spread) {
        parallel::checkpoint()?;
        let regressors = (0..size - 1).map(|index| part.regressor(data, row, index));
        let mut terms: Vec<f64> = [1.0].into_iter().chain(regressors).chain([0.0]).collect();
        if terms.iter().all(|term| term.is_finite()) {
            factor.insert(&mut terms);
            count += 1.0;
        }
    }
    let scale = count.max(1.0).sqrt();
    Ok((0..size).map(|row| factor.row(row)[..size].iter().map(|x| x / scale).collect()).collect())
}

/// The coordinate of each term of each cell of a regression, if that is free.
fn cells(coordinates: &Coordinates, part: &Definition, first: usize) -> Vec<Vec<Option<usize>>> {
    let num_cells = part.parameters[0].values.len();
    let mut cells = vec![vec![None; 1 + part.num_regressors()]; num_cells];
    let mut first_term = 0;
    for (parameter, own) in (first..).zip(&part.parameters).filter(|(_, p)| p.is_coefficient()) {
        let width = own.values.len() / num_cells;
        for (index, coordinate) in coordinates.each.iter().enumerate() {
            for entry in coordinate.entries.iter().filter(|_| coordinate.parameter == parameter) {
                cells[entry / width][first_term + entry % width] = Some(index);
            }
        }
        first_term += width;
    }
    cells
}

/// The sets of cells that are linked through shared coordinates.
fn linked(cells: &[Vec<Option<usize>>]) -> Vec<Vec<usize>> {
    let (mut parents, mut first_cells) = ((0..cells.len()).collect::<Vec<_>>(), BTreeMap::new());
    let root_of = |parents: &[usize], mut cell: usize| {
        while parents[cell] != cell {
            cell = parents[cell];
        }
        cell
    };
    for (cell, terms) in cells.iter().enumerate() {
        for coordinate in terms.iter().flatten() {
            let other = *first_cells.entry(coordinate).or_insert(cell);
            let (ours, theirs) = (root_of(&parents, cell), root_of(&parents, other));
            parents[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let mut sets: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    (0..cells.len()).for_each(|cell| sets.entry(root_of(&parents, cell)).or_default().push(cell));
    sets.into_values().collect()
}

fn whitening(
    part: &Definition,
    root: &Root,
    cells: &[Vec<Option<usize>>],
    set: &[usize],
) -> Result<Whitening> {
    // In this order the chosen coordinates come first, as `Coordinates` needs.
    let mut members: Vec<usize> = set.iter().flat_map(|&c| &cells[c]).flatten().copied().collect();
    members.sort_unstable();
    members.dedup();
    let size = members.len();
    if size > MOST_LINKED {
        return Err(Error::Invalid(format!(
            "shared links {size} coefficients of {}, and the limit for subjects is {MOST_LINKED}",
            part.path
        )));
    }
    let (mut factor, mut norms) = (GivensQr::new(size), vec![0.0_f64; size]);
    for &cell in set {
        parallel::checkpoint()?;
        for terms in root {
            let mut row = vec![0.0; size + 1];
            for (coordinate, term) in cells[cell].iter().zip(terms) {
                if let Some(at) = coordinate.and_then(|own| members.binary_search(&own).ok()) {
                    row[at] = term / part.predictor_scale(cell);
                    norms[at] = norms[at].hypot(row[at]);
                }
            }
            factor.insert(&mut row);
        }
    }
    for (at, &norm) in norms.iter().enumerate() {
        if factor.row(at)[at].abs() <= REDUNDANT_NORM * norm {
            let mut row = vec![0.0; size + 1];
            row[at] = if norm > 0.0 { norm } else { 1.0 };
            factor.insert(&mut row);
        }
    }
    Ok(Whitening { members, factor: Array2::from_shape_fn([size; 2], |(i, j)| factor.row(i)[j]) })
}

/// `roots` has one for each part of the model.
pub fn whitenings(coordinates: &Coordinates, roots: &[Root]) -> Result<Vec<Whitening>> {
    let (mut found, mut first) = (Vec::new(), 0);
    for (part, root) in coordinates.origin().parts().into_iter().zip(roots) {
        if part.link().is_some() {
            let cells = cells(coordinates, part, first);
            for set in linked(&cells) {
                found.push(whitening(part, root, &cells, &set)?);
            }
        }
        first += part.parameters.len();
    }
    Ok(found)
}
