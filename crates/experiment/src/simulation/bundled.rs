//! The scenarios that come with Cotenant, one for each of the papers' experiments, and one each for
//! paired pauses and the hybrid policy.

macro_rules! bundle {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

/// Each bundled scenario's name and text.
pub const BUNDLED: &[(&str, &str)] = bundle![
    "gc",
    "constant",
    "pairs",
    "many",
    "eleven",
    "ablation",
    "elfen",
    "thresholds",
    "strangers",
    "ways",
    "his",
    "hybrid"
];
