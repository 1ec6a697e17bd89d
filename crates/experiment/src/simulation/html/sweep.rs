//! Comparisons in which each run is one point, as in the Caladan paper's Figures 4, 6 and 8.

use crate::page::{Chart, Column, Dimension, Figure, Mark, Pen, Series, Shape};
use crate::simulation::summary::{Tail, axis_title, batch_work, is_fixed, priority_work, settings};
use crate::simulation::{ArmResults, Compared, Point, Quantity};
use crate::unit::Unit;
use cotenant_sim::Outcome;

const LATENCY: Dimension = Dimension::Log(Unit::Microseconds);
const WORK: Dimension = Dimension::Linear(Unit::Plain);

/// Tail latency and batch work side by side. With no axis to follow, the arms are the axis.
pub(super) fn against_axis(compared: &Compared) -> Figure {
    let axis = compared
        .axis
        .as_ref()
        .filter(|_| !settings(compared).is_empty());
    let x = match axis {
        Some(axis) => dimension(axis.quantity, settings(compared)),
        None => Dimension::Categories(compared.arms.iter().map(|arm| arm.name.clone()).collect()),
    };
    let column = |title: &str, y, figure: fn(&Outcome) -> (Option<f64>, bool)| {
        let mut series = Vec::new();
        for (number, arm) in compared.arms.iter().enumerate() {
            let mark = |(index, point): (usize, &Point)| {
                let x = match x {
                    _ if axis.is_none() => number as f64,
                    Dimension::Categories(_) => index as f64,
                    _ => point.value.unwrap_or_default(),
                };
                let (y, at_least) = figure(&point.outcome);
                Mark {
                    x,
                    y,
                    at_least,
                    ..Mark::default()
                }
            };
            let mut marks: Vec<_> = arm.points.iter().enumerate().map(mark).collect();
            marks.sort_by(|a, b| a.x.total_cmp(&b.x));
            let shape = match marks.iter().find_map(|mark| mark.y) {
                None => continue,
                Some(y) if axis.is_some() && is_fixed(arm) => Shape::Level(y),
                Some(_) => Shape::Marks(marks),
            };
            series.push(Series {
                name: arm.name.clone(),
                pen: Pen::Colour(number),
                shape,
            });
        }
        let x_title = axis.map(axis_title).unwrap_or_default();
        column(title, x_title, x.clone(), y, series)
    };
    let tail = |outcome: &Outcome| {
        let tail = Tail::of(outcome);
        (tail.us, tail.at_least)
    };
    let tails = (compared.tail_title()).map(|title| column(title, LATENCY, tail));
    let work =
        (compared.work_title()).map(|title| column(title, WORK, |it| (batch_work(it), false)));
    let priority = (compared.priority_title())
        .map(|title| column(title, WORK, |it| (priority_work(it), false)));
    let mut caption = caption(compared);
    if let Dimension::Log(_) = x {
        caption.push("The setting is on a log scale.".into());
    }
    if axis.is_some() && compared.arms.iter().any(is_fixed) {
        caption.push("A level line without markers is an arm that ignores the setting.".into());
        let bounded =
            |arm: &&ArmResults| is_fixed(arm) && Tail::of(&arm.points[0].outcome).at_least;
        for arm in compared.arms.iter().filter(bounded) {
            caption.push(format!("The latency of {} is a lower bound.", arm.name));
        }
    }
    Figure {
        title: axis.map_or("By arm".into(), |axis| format!("Against {}", axis.key)),
        columns: tails.into_iter().chain(priority).chain(work).collect(),
        caption,
    }
}

/// What each run's tail costs in batch work.
pub(super) fn against_batch_work(compared: &Compared) -> Figure {
    let (Some(title), Some(x_title)) = (compared.tail_title(), compared.work_title()) else {
        return against_axis(compared);
    };
    let mut series = Vec::new();
    for (number, arm) in compared.arms.iter().enumerate() {
        let mark = |point: &Point| {
            let tail = Tail::of(&point.outcome);
            Mark {
                x: point.outcome.batch_work(),
                y: tail.us,
                label: (if is_fixed(arm) {
                    &arm.name
                } else {
                    &point.label
                })
                .clone(),
                at_least: tail.at_least,
            }
        };
        let shape = Shape::Marks(arm.points.iter().map(mark).collect());
        series.push(Series {
            name: arm.name.clone(),
            pen: Pen::Colour(number),
            shape,
        });
    }
    let mut caption = caption(compared);
    caption.push("Lower and further right is better.".into());
    if let Some(axis) = &compared.axis {
        caption.push(format!(
            "The labels along a line are values of {}.",
            axis.key
        ));
    }
    let work = Dimension::Around(Unit::Plain);
    Figure {
        title: "Tail latency against batch work".into(),
        columns: vec![column(title, x_title.into(), work, LATENCY, series)],
        caption,
    }
}

fn column(title: &str, x_title: String, x: Dimension, y: Dimension, series: Vec<Series>) -> Column {
    let (title, bands) = (title.into(), Vec::new());
    Column {
        heading: String::new(),
        charts: vec![Chart {
            title,
            x_title,
            x,
            y,
            series,
            bands,
        }],
    }
}

fn dimension(quantity: Quantity, settings: &[Point]) -> Dimension {
    let unit = match quantity {
        Quantity::Rate => Unit::Rate,
        Quantity::LoadFactor => Unit::Factor,
        Quantity::Microseconds => Unit::Microseconds,
        Quantity::Bandwidth => Unit::Bandwidth,
        Quantity::Count => Unit::Plain,
    };
    let values: Option<Vec<_>> = settings.iter().map(|point| point.value).collect();
    // Ticks between the values of a small count would stand for settings that cannot be made.
    let few = |values: &Vec<f64>| quantity == Quantity::Count && values.iter().all(|it| *it <= 5.0);
    let labels = || Dimension::Categories(settings.iter().map(|it| it.label.clone()).collect());
    (values.filter(|values| !few(values)))
        .and_then(|values| Dimension::suiting(unit, &values))
        .unwrap_or_else(labels)
}

fn caption(compared: &Compared) -> Vec<String> {
    let mut sentences = Vec::new();
    if compared.tail_title().is_some() {
        sentences.push("Latency is on a log scale.".into());
    }
    if compared
        .outcomes()
        .any(|outcome| Tail::of(outcome).at_least)
    {
        sentences.push("A hollow marker is a lower bound: some requests went unanswered.".into());
    }
    sentences
}
