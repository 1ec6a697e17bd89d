//! The `cotenant` program, with real processes.

mod allocation;
mod attach;
mod calibrate;
mod commands;
mod config;
mod counters;
mod crash;
mod doctor;
mod explain;
mod groups;
mod pauses;
mod plain;
mod policies;
mod priority;
mod processes;
mod puppet;
mod recovery;
mod rig;
mod service;
mod shield;
mod shim;
mod shortfall;
mod siblings;
mod speed;
mod trust;
mod workloads;
