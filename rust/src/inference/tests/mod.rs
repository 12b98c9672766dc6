//! The recursions alone, on chains whose log densities are the data.

mod case;
mod edges;
mod kernels;
mod reference;
mod results;
mod routes;
mod settings;
mod state_maps;
