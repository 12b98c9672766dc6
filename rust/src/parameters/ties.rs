//! Which entries of a parameter are fixed, free or kept equal.

use std::sync::Arc;

use super::{Axis, Domain, Layout, Link, Parameter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Fixed,
    Own,
    Shared(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Ties {
    pub slots: Vec<Slot>,
    pub num_shared: usize,
}

impl Ties {
    pub fn free(len: usize) -> Self {
        Self { slots: vec![Slot::Own; len], num_shared: 0 }
    }

    fn from_leaders(leaders: &[Option<usize>]) -> Self {
        let sizes = group_sizes(leaders);
        let mut ties = Self::default();
        for (entry, leader) in leaders.iter().enumerate() {
            let slot = match *leader {
                None => Slot::Fixed,
                Some(leader) if leader < entry => ties.slots[leader],
                Some(leader) if sizes[leader] == 1 => Slot::Own,
                Some(_) => {
                    ties.num_shared += 1;
                    Slot::Shared(ties.num_shared - 1)
                }
            };
            ties.slots.push(slot);
        }
        ties
    }

    /// Gives each shared entry the sum over those that it is tied to.
    pub fn pool(&self, values: &mut [f64]) {
        let shared = || {
            self.slots.iter().enumerate().filter_map(|(entry, slot)| match slot {
                Slot::Shared(index) => Some((entry, *index)),
                _ => None,
            })
        };
        let mut sums = vec![0.0; self.num_shared];
        shared().for_each(|(entry, index)| sums[index] += values[entry]);
        shared().for_each(|(entry, index)| values[entry] = sums[index]);
    }
}

/// For each entry, how many have it as their leader.
fn group_sizes(leaders: &[Option<usize>]) -> Vec<usize> {
    let mut sizes = vec![0; leaders.len()];
    leaders.iter().flatten().for_each(|&leader| sizes[leader] += 1);
    sizes
}

/// For each entry, the first one that must equal it: in a state that shares it, along an axis that
/// the user left out, or across the diagonal of a covariance.
pub(super) fn first_equals(layout: &Layout) -> Vec<usize> {
    let len = layout.fixed.len();
    let mut firsts = vec![usize::MAX; len];
    let mut equals: Vec<usize> = Vec::with_capacity(len);
    for (entry, place) in layout.places().enumerate() {
        firsts[place] = firsts[place].min(entry);
        equals.push(firsts[place]);
    }
    if layout.is_full_covariance() {
        let size = layout.row_len();
        for (entry, equal) in equals.iter_mut().enumerate() {
            let (i, j) = (entry / size % size, entry % size);
            *equal = entry - (i * size + j) + i.min(j) * size + i.max(j);
        }
    }
    if layout.axes.first() == Some(&Axis::State) {
        let per_state = len / layout.shape[0];
        let mut first_sharers = vec![None; per_state];
        for entry in (0..len).filter(|&entry| layout.shared[entry]) {
            equals[entry] = *first_sharers[entry % per_state].get_or_insert(equals[entry]);
        }
    }
    equals
}

/// Adding a number to one term of all classes changes no softmax, so the first possible class holds
/// still wherever nothing else does. `possible` has a row of classes for each softmax.
fn hold_references(leaders: &mut [Option<usize>], possible: &[bool], num_classes: usize) {
    let (sizes, num_terms) = (group_sizes(leaders), leaders.len() / possible.len());
    let mut is_reference = vec![false; leaders.len()];
    for term in 0..num_terms {
        let classes_of = |softmax: usize| {
            let classes = softmax * num_classes..(softmax + 1) * num_classes;
            classes.filter(|&class| possible[class]).map(|class| leaders[class * num_terms + term])
        };
        let is_anchored = |&softmax: &usize| classes_of(softmax).any(|leader| leader.is_none());
        let is_linked = |&softmax: &usize| classes_of(softmax).flatten().any(|own| sizes[own] > 1);
        let (linked, alone): (Vec<_>, Vec<_>) =
            (0..possible.len() / num_classes).partition(is_linked);
        // Those that share entries move together, so one reference serves them all.
        let for_linked = linked.first().filter(|_| !linked.iter().any(is_anchored));
        for &softmax in alone.iter().filter(|softmax| !is_anchored(softmax)).chain(for_linked) {
            classes_of(softmax).take(1).flatten().for_each(|leader| is_reference[leader] = true);
        }
    }
    leaders.iter_mut().for_each(|leader| *leader = leader.filter(|&own| !is_reference[own]));
}

/// Works out the leaders and ties of one part's parameters from their masks.
pub(super) fn tie(parameters: &mut [Parameter], has_ridge: bool) {
    let biases = parameters.first().filter(|first| matches!(first.domain(), Domain::Bias(_)));
    let possible: Vec<bool> =
        biases.iter().flat_map(|own| &own.values).map(|x| x.is_finite()).collect();
    let softmax = biases.filter(|biases| biases.domain() == Domain::Bias(Link::Softmax));
    let num_classes = softmax.map(|biases| biases.row_len());

    for parameter in parameters.iter_mut().filter(|own| own.domain() != Domain::Simplex) {
        let is_coefficient = matches!(parameter.domain(), Domain::Bias(_) | Domain::Weight);
        let equals = first_equals(parameter);
        let (mut is_fixed, mut matters) = (vec![false; equals.len()], vec![false; equals.len()]);
        for (entry, &first) in equals.iter().enumerate() {
            let is_structural = parameter.domain() == Domain::Probability
                && [0.0, 1.0].contains(&parameter.values[entry]);
            is_fixed[first] |= parameter.fixed[entry] || is_structural;
            // An infinite bias is a certainty that no coefficient can move.
            matters[first] |= !is_coefficient || possible[entry / (equals.len() / possible.len())];
        }
        let leader = |&first: &usize| (matters[first] && !is_fixed[first]).then_some(first);
        let unreferenced: Vec<Option<usize>> = equals.iter().map(leader).collect();
        let mut leaders = unreferenced.clone();
        if let Some(num_classes) = num_classes.filter(|_| is_coefficient) {
            hold_references(&mut leaders, &possible, num_classes);
        }
        // A ridge identifies a softmax's weights by itself, and must treat all classes alike.
        let is_shrunk = has_ridge && parameter.domain() == Domain::Weight;
        let layout = Arc::make_mut(&mut parameter.layout);
        layout.ties =
            Arc::new(Ties::from_leaders(if is_shrunk { &unreferenced } else { &leaders }));
        layout.leaders = leaders;
    }
}
