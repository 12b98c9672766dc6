//! Tables, frames, plans and sinks, on random shapes and layouts.

use crate::data::{Block, Data, Frame, Plan, Segment, Sink, Source, Support, Table};
use crate::error::Error;
use crate::random::{Generator, stream};
use crate::simd::{LANES, Lanes};
use ndarray::{Array2, ShapeBuilder, s};
use rand::RngExt;

fn random_ends(generator: &mut Generator, count: usize, longest: usize) -> Vec<usize> {
    let mut end = 0;
    let mut next = |_| {
        end += generator.random_range(1..=longest);
        end
    };
    (0..count).map(&mut next).collect()
}

fn groups(data: &Data, plan: &Plan) -> Vec<Vec<Segment>> {
    let mut groups = Vec::new();
    for task in 0..plan.num_tasks() {
        let mut keep = |group: &[Segment]| {
            groups.push(group.to_vec());
            Ok(())
        };
        plan.for_each_group(data, task, &mut keep).unwrap();
    }
    groups
}

#[test]
fn a_plan_holds_every_row_once_and_links_its_pieces() {
    for seed in 0..60 {
        let generator = &mut stream(0, seed);
        let (count, longest) = [(1, 5000), (9, 300), (5000, 20)][seed % 3];
        let (ends, max_len) =
            (random_ends(generator, count, longest), generator.random_range(1..200));
        let data = Data::new(&ends);
        let plan = Plan::new(&data, max_len, generator.random_range(1..9999), seed * seed * 1000);
        let groups = groups(&data, &plan);
        assert!(groups.iter().all(|group| (1..=LANES).contains(&group.len())));
        let mut segments = groups.concat();
        segments.sort_by_key(|segment| segment.row);
        let (mut row, mut cut) = (0, None);
        for segment in segments {
            let rows = data.rows_of(segment.sequence);
            assert!(segment.row == row && row == rows.start + segment.step);
            assert!((1..=max_len).contains(&segment.len) && segment.cut_before == cut);
            (row, cut) = (row + segment.len, segment.cut_after);
            assert_eq!(cut.is_none(), row == rows.end);
        }
        assert_eq!(row, data.num_rows());
    }
}

#[test]
fn a_frame_holds_its_rows_and_lags_in_any_layout_and_a_sink_puts_them_back() {
    for seed in 0..120 {
        let generator = &mut stream(1, seed);
        let (ends, width) =
            (random_ends(generator, 1 + seed % 11, 90), generator.random_range(1..12));
        let (num_rows, num_lags) = (ends[ends.len() - 1], seed % 3);
        let value = |(row, column): (usize, usize)| match (row * 31 + column) % 97 {
            0 if seed % 2 == 0 => f64::NAN,
            _ => (row * 16 + column) as f64,
        };
        let by_rows = Array2::from_shape_fn((num_rows, width), value);
        let by_columns = Array2::from_shape_fn((num_rows, width).f(), value);
        let narrow = by_rows.mapv(|value| value as f32);
        let spread = Array2::from_shape_fn((num_rows, 2 * width), |(row, column)| {
            value((num_rows - 1 - row, column / 2))
        });
        let table = match seed % 5 {
            0 => by_rows.view().into(),
            1 => by_columns.view().into(),
            2 => spread.slice(s![..;-1, ..;2]).into(),
            3 => Table::new([Block::F32(narrow.view().into())]),
            _ => Table::new([
                Block::F32(narrow.slice(s![..ends[0], ..]).into()),
                Block::F64(by_columns.slice(s![ends[0].., ..]).into()),
            ]),
        };
        let data = Data::new(&ends).with(Source::Obs, table);
        let (mut frame, mut copy) = (Frame::default(), vec![-1.0_f64; num_rows * width]);
        for group in groups(&data, &Plan::new(&data, 40, 100, 0)) {
            frame.load(&data, &group, num_lags, &[]).unwrap();
            let read = |t: usize, back: usize, column: usize, lane: usize| {
                let at = frame.offset(Source::Obs, column) + t - back;
                if frame.missing[at] >> lane & 1 == 1 { f64::NAN } else { frame.values[at].0[lane] }
            };
            for (lane, own) in group.iter().enumerate() {
                assert!((0..=frame.len).all(|t| (frame.live[t] >> lane & 1 == 1) == (t < own.len)));
                for back in 1..=num_lags {
                    let lag = if back <= own.step { value((own.row - back, 0)) } else { f64::NAN };
                    assert_eq!(read(0, back, 0, lane).to_bits(), lag.to_bits());
                }
            }
            let cell = |at: usize| {
                Lanes(std::array::from_fn(|lane| read(at / width, 0, at % width, lane)))
            };
            let rows: Vec<Lanes> = (0..frame.len * width).map(cell).collect();
            let (sink, first) = (Sink::new(&mut copy, width), frame.len / 3);
            sink.scatter(&frame, first, &rows[first * width..]);
            sink.scatter(&frame, 0, &rows[..first * width]);
        }
        assert!(copy.iter().zip(&by_rows).all(|(a, b)| a.to_bits() == b.to_bits()), "seed {seed}");
    }
}

#[test]
fn whole_rows_stay_within_their_part_of_a_sink() {
    for width in 1..20_usize {
        let (stride, mut cells) = (width.div_ceil(LANES) + 1, vec![0.0; 9 * width]);
        let rows: Vec<_> =
            (0..5 * stride).map(|at| Lanes([(1 + at / stride) as f64; LANES])).collect();
        Sink::new(&mut cells, width).set_rows(2, &rows, stride);
        let expected =
            [0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 0.0, 0.0].map(|value| vec![value; width]);
        assert_eq!(cells, expected.concat());
    }
}

#[test]
fn the_first_value_outside_its_support_is_named() {
    let cases = [
        (Support::Real, f64::INFINITY),
        (Support::Positive, 0.0),
        (Support::Count, 1.5),
        (Support::Count, -1.0),
        (Support::Category(3), 3.0),
    ];
    for (support, bad) in cases {
        let mut values = Array2::ones((100, 2));
        (values[[51, 0]], values[[47, 1]]) = (bad, bad);
        let data = Data::new(&[50, 100]).with(Source::Obs, values.view().into());
        let group = [0, 1].map(|sequence| Segment::new(&data, sequence, 0..50));
        let outcome = Frame::default().load(&data, &group, 0, &[support; 2]);
        assert!(matches!(outcome, Err(Error::Value { row: 47, column: 1, .. })), "{support:?}");
    }
}

#[test]
#[should_panic(expected = "assertion failed")]
fn a_row_index_that_would_wrap_is_not_read() {
    Table::from(Array2::zeros((2, 2)).view()).get(usize::MAX, 0);
}
