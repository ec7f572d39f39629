//! Everything before the first sample: `config` is what the user asked for, `plan` fits it to the kernel, and `events`
//! opens the plan on the target, with one `ring` per CPU.

pub mod config;
pub mod core_frequency;
pub mod cpu_time;
pub mod events;
pub mod first_touch;
pub mod group;
mod hotplug;
pub mod plan;
pub mod ring;
mod running_time;
#[cfg(test)]
mod tests;
