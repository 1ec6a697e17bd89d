//! A profile as a page, with plots like the paper's Figures 5 to 8.

use super::Results;
use super::results::Point;
use super::schedule::Arm;
use super::sheet::Quantity;
use crate::page::{Band, Chart, Column, Dimension, Figure, Mark, Page, Pen, Series, Shape};
use crate::unit::Unit;

impl Results {
    /// One self-contained HTML page.
    pub fn to_html(&self) -> String {
        let mut page = Page::new(&format!("Profile of {}", self.scenario), "measured");
        if !self.description.is_empty() {
            page.paragraph(&self.description);
        }
        self.findings.iter().for_each(|it| page.paragraph(it));
        (self.warnings.iter()).for_each(|it| page.paragraph(&format!("Warning: {it}")));

        let quantities = self.quantities();
        let (speeds, causes) = quantities.split_at(
            quantities.partition_point(|it| matches!(it.unit, Unit::Microseconds | Unit::Rate)),
        );
        let mut caption = vec!["Latency is on a log scale.".to_owned()];
        if self.points.iter().any(|point| point.setting.is_none()) {
            caption.push(
                "A level line without markers is an arm that the setting does not affect.".into(),
            );
        }
        if self
            .points
            .iter()
            .any(|point| point.tail() == Some(f64::INFINITY))
        {
            caption.push("A tail is left out where requests went unanswered.".into());
        }
        page.figure(&self.figure("Tail latency and batch throughput", speeds, caption));
        page.figure(&self.figure("Cache and memory", causes, Vec::new()));
        page.table("Every arm and setting", &self.rows());
        page.notes(&self.notes);

        page.heading("What ran");
        let load = format!(
            "{} requests a second, for {} a trial",
            Unit::Rate.brief(self.rate),
            Unit::Microseconds.brief(self.duration_us)
        );
        let mut facts = vec![("Service", self.service.to_string()), ("Load", load)];
        let jobs = self
            .batch
            .iter()
            .map(|job| format!("{}: {}", job.name, job.command));
        facts.extend(jobs.map(|job| ("Batch job", job)));
        facts.push(("CPUs", self.cpus.to_string()));
        facts.extend(
            self.cache
                .map(|cache| ("Cache ways", cache.ways.to_string())),
        );
        page.facts(&facts);
        page.finish()
    }

    fn figure(&self, title: &str, quantities: &[Quantity], caption: Vec<String>) -> Figure {
        let column = |quantity| Column {
            heading: String::new(),
            charts: vec![self.chart(quantity)],
        };
        Figure {
            title: title.into(),
            columns: quantities.iter().map(column).collect(),
            caption,
        }
    }

    fn chart(&self, quantity: &Quantity) -> Chart {
        let (vary, values) = (self.sweep.vary, &self.sweep.values);
        let place = |value: u64| values.partition_point(|other| *other < value) as f64;
        let y = |point: &Point| Some((quantity.of)(point)?.median).filter(|y| y.is_finite());
        let mark = |point: &Point| {
            Some(Mark {
                x: place(point.setting?),
                y: y(point),
                ..Mark::default()
            })
        };
        let series = |arm: Arm| {
            let first = self.of(arm).find_map(y)?;
            let marks: Option<Vec<_>> = self.of(arm).map(mark).collect();
            Some(Series {
                name: arm.name().into(),
                pen: Pen::Colour(arm as usize),
                shape: marks.map_or(Shape::Level(first), Shape::Marks),
            })
        };
        let band = |name: &str, from, to| Band {
            name: name.into(),
            spans: vec![(place(from) - 0.5, place(to) + 0.5)],
        };
        let mut bands = Vec::new();
        if let Some(advice) = &self.recommendation {
            bands.push(band("flat range", advice.flat_from, advice.flat_to));
            let worse = advice.worse_from.zip(values.last());
            bands.extend(worse.map(|(from, to)| band("more cache is worse", from, *to)));
        }
        Chart {
            title: quantity.title.clone(),
            x_title: vary.title().into(),
            x: Dimension::Categories(values.iter().map(|value| vary.show(*value)).collect()),
            y: match quantity.unit {
                Unit::Microseconds => Dimension::Log(quantity.unit),
                unit => Dimension::Linear(unit),
            },
            series: Arm::ALL.into_iter().filter_map(series).collect(),
            bands,
        }
    }
}
