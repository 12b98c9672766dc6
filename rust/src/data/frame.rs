//! Up to eight segments, checked and laid side by side in lanes.

use std::ops::Range;

use super::{Block, Data, Segment, Source, Support};
use crate::error::{Error, Result};
use crate::simd::*;

/// Every column has `num_lags` rows before step 0, so a lag is only an offset into `values`.
#[derive(Default)]
pub struct Frame {
    pub segments: Vec<Segment>,
    /// The longest segment's length.
    pub len: usize,
    /// Missing values, and steps past a segment's end, hold a placeholder.
    pub values: Vec<Lanes>,
    /// The lanes where each value is missing. Laid out like `values`.
    pub missing: Vec<u8>,
    /// The lanes whose segment reaches each step, with zeros after the last.
    pub live: Vec<u8>,
    /// The lanes that begin a sequence, and so have no transition into step 0.
    pub starting: u8,
    /// For each table, whether a value is missing from the segments' own rows.
    pub has_gaps: [bool; Source::ALL.len()],
    /// The steps before this one may lack a lag even without gaps.
    pub complete_from: usize,
    pub required_lags: usize,
    /// The outputs of the parts whose rows with gaps are left to `Patches`.
    pub patched: Vec<Range<usize>>,
    /// Under patches, the steps of each lane that `required_lags` leaves unscored.
    pub openings: [usize; LANES],
    num_lags: usize,
    stride: usize,
    first_columns: [usize; Source::ALL.len()],
}

impl Frame {
    /// Where step 0 of a column lies in `values` and `missing`.
    #[inline(always)]
    pub fn offset(&self, source: Source, column: usize) -> usize {
        (self.first_columns[source as usize] + column) * self.stride + self.num_lags
    }

    #[inline(always)]
    pub fn column(&self, source: Source, column: usize, steps: Range<usize>) -> &[Lanes] {
        &self.values[self.offset(source, column)..][steps]
    }

    /// The lanes whose segment has this property.
    pub fn lanes_where(&self, property: impl Fn(&Segment) -> bool) -> u8 {
        self.segments.iter().rev().fold(0, |bits, segment| bits << 1 | u8::from(property(segment)))
    }

    /// `supports` are those of the columns of `obs`.
    pub fn load(
        &mut self,
        data: &Data,
        segments: &[Segment],
        num_lags: usize,
        supports: &[Support],
    ) -> Result<()> {
        self.lay_out(data, segments, num_lags.max(data.required_lags));
        for source in Source::ALL.into_iter().filter(|&source| data.table(source).width() > 0) {
            let support = |column: usize| match source {
                Source::Obs => supports.get(column).copied().unwrap_or(Support::Real),
                Source::Densities | Source::Precomputed => Support::LogDensity,
                _ => Support::Real,
            };
            vectorized!(|s| {
                self.copy(s, data, source, support);
                for column in 0..data.table(source).width() {
                    self.check(s, source, column, support(column))
                        .map_err(|row| first_refusal(data, source, row, support))?;
                }
                Ok::<_, Error>(())
            })?;
        }
        self.require_whole_rows(data)?;
        self.load_control_lags(data);
        self.load_lags(data)?;
        self.load_patches(data, num_lags);
        Ok(())
    }

    fn load_patches(&mut self, data: &Data, num_lags: usize) {
        self.patched.clear();
        self.openings = [0; LANES];
        let Some(patches) = data.patches else { return };
        self.patched.extend_from_slice(&patches.columns);
        self.required_lags = 0;
        for (opening, segment) in self.openings.iter_mut().zip(&self.segments) {
            let of_sequence = patches.openings.get(segment.sequence).copied().unwrap_or(0);
            *opening = of_sequence.saturating_sub(segment.step);
        }
        patches.fill(self, num_lags, data.edge.as_deref());
    }

    /// A row of log densities is missing for every state or for none.
    fn require_whole_rows(&self, data: &Data) -> Result<()> {
        for source in [Source::Densities, Source::Precomputed]
            .into_iter()
            .filter(|&own| self.has_gaps[own as usize])
        {
            let missing = |state| &self.missing[self.offset(source, state)..][..self.len];
            for state in 1..data.table(source).width() {
                if let Some(t) = missing(state).iter().zip(missing(0)).position(|(a, b)| a != b) {
                    let lane = (missing(state)[t] ^ missing(0)[t]).trailing_zeros() as usize;
                    return Err(Error::Value {
                        argument: source.name(),
                        row: self.segments[lane].row + t,
                        column: if missing(0)[t] >> lane & 1 == 1 { 0 } else { state },
                        value: f64::NAN,
                        expected: "a log density, or NaN in the whole row".into(),
                    });
                }
            }
        }
        Ok(())
    }

    fn lay_out(&mut self, data: &Data, segments: &[Segment], num_lags: usize) {
        self.segments.clear();
        self.segments.extend_from_slice(segments);
        self.len = segments.iter().map(|segment| segment.len).max().unwrap_or(0);
        self.starting = self.lanes_where(|segment| segment.step == 0 && !data.resumed);
        (self.num_lags, self.required_lags) = (num_lags, data.required_lags);
        self.stride = (num_lags + self.len + STEP_TILE) | 1;
        let mut num_columns = 0;
        for source in Source::ALL {
            self.first_columns[source as usize] = num_columns;
            num_columns += data.table(source).width();
        }
        sized_to(&mut self.values, num_columns * self.stride);
        sized_to(&mut self.missing, num_columns * self.stride).fill(0);
        let live = sized_to(&mut self.live, self.stride);
        live.fill(0);
        let mut lens = [0; LANES];
        segments.iter().zip(&mut lens).for_each(|(segment, len)| *len = segment.len);
        let mut done = 0;
        while done < self.len {
            let lanes = (0..LANES).filter(|&lane| lens[lane] > done);
            let (bits, end) = lanes
                .fold((0, self.len), |(bits, end), lane| (bits | 1 << lane, end.min(lens[lane])));
            live[done..end].fill(bits);
            done = end;
        }
        (self.has_gaps, self.complete_from) = Default::default();
    }

    #[inline(always)]
    fn copy<S: Simd>(
        &mut self,
        s: S,
        data: &Data,
        source: Source,
        support: impl Fn(usize) -> Support,
    ) {
        let table = data.table(source);
        let mut from = [table.locate(self.segments[0].row); LANES];
        for (place, segment) in from.iter_mut().zip(&self.segments) {
            *place = table.locate(segment.row);
        }
        let shared = self.live[..self.len].partition_point(|&live| live == ALL_LANES);
        let at = self.offset(source, 0);
        Block::load(s, &from, shared, &mut self.values[at..], self.stride);
        for column in 0..table.width() {
            let at = self.offset(source, column);
            let values = &mut self.values[at..][shared..self.len + STEP_TILE];
            values.fill(Lanes([support(column).placeholder(); LANES]));
            for (lane, (segment, (block, row))) in self.segments.iter().zip(from).enumerate() {
                if segment.len > shared {
                    block.load_lane(
                        row + shared,
                        column,
                        lane,
                        &mut values[..segment.len - shared],
                    );
                }
            }
        }
    }

    /// Marks what is missing. Fails with a row that holds a bad value.
    #[inline(always)]
    fn check<S: Simd>(
        &mut self,
        s: S,
        source: Source,
        column: usize,
        support: Support,
    ) -> std::result::Result<(), usize> {
        let at = self.offset(source, column);
        let values = &mut self.values[at..at + self.len.next_multiple_of(STEP_TILE)];
        // The usual case is spelled out, so that its loop holds no choice.
        let is_clean = match support {
            Support::Real => Support::Real.contains_all(s, values),
            other => other.contains_all(s, values),
        };
        if is_clean {
            return Ok(());
        }
        self.has_gaps[source as usize] = true;
        let (marks, placeholder) =
            (&mut self.missing[at..at + values.len()], splat(s, support.placeholder()));
        for (t, (value, mark)) in values.iter_mut().zip(marks).enumerate() {
            let missing = value.load(s).is_nan();
            let bad = !(missing | support.contains(value.load(s))).to_bitmask() as u8;
            if let Some(lane) = lanes_of(bad).next() {
                return Err(self.segments[lane].row + t);
            }
            *mark = missing.to_bitmask() as u8;
            value.store(missing.select(placeholder, value.load(s)));
        }
        Ok(())
    }

    /// A value that is not finite counts as missing here, and is refused with its own row.
    fn load_control_lags(&mut self, data: &Data) {
        for back in 1..=self.num_lags {
            for column in 0..data.table(Source::Controls).width() {
                let at = self.offset(Source::Controls, column) - back;
                self.values[at] = Lanes::ZERO;
                for (lane, segment) in self.segments.iter().enumerate() {
                    match data.control_lag(segment.sequence, segment.step, back, column) {
                        value if value.is_finite() => self.values[at].0[lane] = value,
                        _ => self.missing[at] |= 1 << lane,
                    }
                }
            }
        }
    }

    fn load_lags(&mut self, data: &Data) -> Result<()> {
        for back in 1..=self.num_lags {
            for column in 0..data.table(Source::Obs).width() {
                let at = self.offset(Source::Obs, column) - back;
                self.values[at] = Lanes::ZERO;
                for (lane, segment) in self.segments.iter().enumerate() {
                    let value = data.lag(segment.sequence, segment.step, back, column);
                    if value.is_nan() {
                        self.missing[at] |= 1 << lane;
                        self.complete_from = self.num_lags;
                    } else if value.is_infinite() {
                        let row = segment.row.saturating_sub(back);
                        return Err(first_refusal(data, Source::Obs, row, |_| Support::Real));
                    } else {
                        self.values[at].0[lane] = value;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The error about the first bad value, given a row that has one. Lanes find them in any order.
#[cold]
fn first_refusal(
    data: &Data,
    source: Source,
    bad_row: usize,
    support: impl Fn(usize) -> Support,
) -> Error {
    let table = data.table(source);
    let mut entries =
        (0..=bad_row).flat_map(|row| (0..table.width()).map(move |column| (row, column)));
    let is_bad = |&(row, column): &(usize, usize)| {
        let value = table.get(row, column);
        !value.is_nan()
            && !support(column).contains(splat(fearless_simd::Fallback::new(), value)).all_true()
    };
    let (row, column) = entries.find(is_bad).unwrap_or((bad_row, 0));
    let (value, support) = (table.get(row, column), support(column));
    let expected = format!("{}, or NaN for missing{}", support.describe(), support.advice(value));
    Error::Value { argument: source.name(), row, column, value, expected }
}
