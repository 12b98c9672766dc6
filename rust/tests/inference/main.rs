//! The recursions alone, on chains whose log densities are the data.

mod case;
mod reference;
mod results;
mod state_maps;
