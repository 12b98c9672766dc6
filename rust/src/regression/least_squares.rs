//! Least squares in blocks that are joined only by shared unknowns.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::{GivensQr, Moments};
use crate::parameters::{Slot, Ties};
use crate::simd::*;

/// Takes a row's entries for one block's unknowns, and its right-hand side.
pub type AddRow<'a> = &'a mut dyn FnMut(&[f64], f64);

/// Solves for every entry of `ties`, where `rows(block, add)` states each block's problem.
///
/// Fixed and redundant entries come out zero. Time grows linearly with the number of blocks.
/// Every `num_terms`-th entry of a block is an intercept.
pub fn solve_tied(
    ties: &Ties,
    [block_len, num_terms]: [usize; 2],
    mut rows: impl FnMut(usize, AddRow),
) -> Vec<f64> {
    let mut shared = GivensQr::new(ties.num_shared);
    let mut solution = vec![0.0; ties.slots.len()];
    let finish = |local: &GivensQr, block: usize, shared: &[f64], solution: &mut [f64]| {
        let mut own = local.solve(shared).into_iter();
        for entry in block * block_len..(block + 1) * block_len {
            solution[entry] = match ties.slots[entry] {
                Slot::Fixed => 0.0,
                Slot::Own => own.next().expect("one unknown for each own slot"),
                Slot::Shared(index) => shared[index],
            };
        }
    };
    let (mut waiting, mut row) = (Vec::new(), Vec::new());
    for (block, slots) in ties.slots.chunks(block_len).enumerate() {
        let num_own = slots.iter().filter(|&&slot| slot == Slot::Own).count();
        let size = num_own + ties.num_shared;
        let mut local = GivensQr::new(size);
        rows(block, &mut |entries, target| {
            row.clear();
            row.resize(size + 1, 0.0);
            let mut next_own = 0..;
            for (slot, entry) in slots.iter().zip(entries) {
                match slot {
                    Slot::Fixed => {}
                    Slot::Own => row[next_own.next().expect("endless")] = *entry,
                    Slot::Shared(index) => row[num_own + index] += entry,
                }
            }
            row[size] = target;
            local.insert_data(
                &mut row,
                entries.iter().step_by(num_terms).any(|&entry| entry != 0.0),
            );
        });
        local.drop_redundant(num_own);
        if ties.num_shared == 0 {
            finish(&local, block, &[], &mut solution);
            continue;
        }
        for j in 0..ties.num_shared {
            shared.insert(&mut local.row(num_own + j)[num_own..].to_vec());
            shared.scales[j] = shared.scales[j].max(local.scales[num_own + j]);
        }
        waiting.push(local);
    }
    shared.drop_redundant(ties.num_shared);
    let shared = shared.solve(&[]);
    waiting
        .iter()
        .enumerate()
        .for_each(|(block, local)| finish(local, block, &shared, &mut solution));
    solution
}

impl Moments {
    /// Adds the listed rows of scalar arrays, each with its weight.
    pub fn add_rows(&mut self, x: ArrayView2<f64>, y: ArrayView2<f64>, rows: &[(usize, f64)]) {
        let offsets: Vec<usize> =
            (0..x.ncols() + y.ncols()).map(|column| column * STRIDE).collect();
        let mut values = zeroed::<Lanes>(offsets.len() * STRIDE);
        for rows in rows.chunks(CHUNK * LANES) {
            let mut weights =
                zeroed::<Lanes>(rows.len().div_ceil(LANES).next_multiple_of(STEP_TILE));
            let pack = |out: &mut [Lanes], column: ArrayView1<f64>| {
                let flat: &mut [f64] = bytemuck::cast_slice_mut(out);
                flat.iter_mut().zip(rows).for_each(|(slot, &(row, _))| *slot = column[row]);
            };
            let columns = x.columns().into_iter().chain(y.columns());
            values.chunks_mut(STRIDE).zip(columns).for_each(|(out, column)| pack(out, column));
            let flat: &mut [f64] = bytemuck::cast_slice_mut(&mut weights);
            flat.iter_mut().zip(rows).for_each(|(slot, &(_, weight))| *slot = weight);
            let (x, y) = Columns { values: &values, offsets: &offsets }.split_at(x.ncols());
            self.add(x, y, &[], &weights);
        }
    }
}

/// The coefficients, one column for each column of `y`, of a regression with no intercept.
pub fn weighted_least_squares(
    x: ArrayView2<f64>,
    y: ArrayView2<f64>,
    weights: ArrayView1<f64>,
) -> Array2<f64> {
    let (num_x, num_y) = (x.ncols(), y.ncols());
    let rows: Vec<(usize, f64)> =
        weights.iter().copied().enumerate().filter(|row| row.1 > 0.0).collect();
    let mut moments = Moments::new(num_x, num_y, false);
    moments.add_rows(x, y, &rows);
    let root = moments.root();
    let solve = |output: usize| {
        let mut factor = GivensQr::new(num_x);
        for row in root.each_row() {
            factor.insert_data(
                &mut [&row[1..=num_x], &[row[1 + num_x + output]]].concat(),
                row[0] != 0.0,
            );
        }
        factor.drop_redundant(num_x);
        factor.solve(&[])
    };
    let solutions: Vec<Vec<f64>> = (0..num_y).map(solve).collect();
    Array2::from_shape_fn((num_x, num_y), |(term, output)| solutions[output][term])
}
