//! Which entries of a parameter are fixed, free or kept equal.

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

    /// Entries with the same id are equal, and those with a negative one are fixed.
    pub fn from_ids(ids: &[i64]) -> Self {
        let mut uses = vec![0; ids.iter().max().map_or(0, |&id| (id + 1).max(0) as usize)];
        ids.iter().filter(|&&id| id >= 0).for_each(|&id| uses[id as usize] += 1);
        let mut num_shared = 0;
        let slot_of = |&count: &usize| {
            num_shared += usize::from(count > 1);
            if count > 1 { Slot::Shared(num_shared - 1) } else { Slot::Own }
        };
        let by_id: Vec<Slot> = uses.iter().map(slot_of).collect();
        let slots = ids.iter().map(|&id| usize::try_from(id).map_or(Slot::Fixed, |id| by_id[id]));
        Self { slots: slots.collect(), num_shared }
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
