//! A report as tables for a terminal.

use std::fmt::Write;

use comfy_table::{CellAlignment, Table};
use gpulse_os::terminal::printable_line;

use super::{Column, Figure, Line, details, hours, lines, mixes_schedulers, model_name};
use crate::report::Report;
use crate::report::runs::Details;
use crate::report::usage::{Quantity, Usage};

const NODES_NAMED: usize = 5;

/// A name, its usage, and the details of a job or a workload.
type Row<'a> = (String, &'a Usage, Option<&'a Details>);

pub fn render(report: &Report, top: usize) -> String {
    let columns = report.columns();
    let [start, end] = [report.period.start, report.period.end].map(|time| time.strftime("%Y-%m-%d %H:%M:%S"));
    let mut text = format!("From {start} to {end} UTC, {} first.\n", report.request.order.words());
    for (group, names) in report.request.filters.iter() {
        let names: Vec<_> = names.iter().map(|name| printable_line(name)).collect();
        let _ = writeln!(text, "Filtered by {}: {}.", group.name(), names.join(", "));
    }
    for (is_simulated, totals) in &report.totals {
        if *is_simulated {
            text.push_str("\nSIMULATED: the figures from here on are not from real devices.\n");
        }
        for (grouping, root) in &totals.sections {
            let lines = lines(root, top, report.request.order);
            text.push_str(&table(
                &grouping.names().join(" / "),
                &columns,
                &indented(&lines, 0, mixes_schedulers(&lines)),
            ));
        }
        let rows = report.total_rows(totals);
        let rows: Vec<_> = rows.iter().map(|(_, title, usage)| (title.to_string(), usage, None)).collect();
        text.push_str(&table("total", &columns, &rows));
        text.push('\n');
        if let Some(unknown) = report.unknown_device_seconds(totals).map(hours) {
            let _ = writeln!(
                text,
                "Unknown: for {unknown:.2} GPU-hours an agent could not tell whether a device was idle."
            );
        }
    }
    text + &prices(report) + &coverage(report)
}

/// Each line above its children, which are indented.
fn indented<'a>(lines: &'a [Line], depth: usize, names_scheduler: bool) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for line in lines {
        let scheduler = line.name.scheduler.filter(|_| names_scheduler).map(|it| format!(" ({})", it.name()));
        rows.push((
            format!("{}{}{}", "  ".repeat(depth), line.name.text, scheduler.unwrap_or_default()),
            &*line.usage,
            line.details,
        ));
        rows.extend(indented(&line.children, depth + 1, names_scheduler));
    }
    rows
}

/// Only the first node is named.
fn detail_cells(details: &Details) -> [String; 5] {
    let [user, account, _, start, mut end] = details::cells(details, |time| time.strftime("%m-%d %H:%M").to_string());
    let mut nodes = details.nodes();
    let first = nodes.next().unwrap_or_default();
    let nodes = match nodes.count() {
        0 => first.into(),
        more => format!("{first} +{more}"),
    };
    if details.run.is_some_and(|run| run.is_running) {
        end = "running".into();
    }
    [user, account, nodes, start, end]
}

fn table(title: &str, columns: &[Column], rows: &[Row]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let texts: Vec<_> = rows.iter().map(|(.., details)| details.map(detail_cells).unwrap_or_default()).collect();
    let filled: Vec<_> = (0..details::KEYS.len()).filter(|at| texts.iter().any(|row| !row[*at].is_empty())).collect();
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    let mut add = |first: &str, mut cells: Vec<String>, share: String, texts: &[String]| {
        cells.insert(2, share);
        cells.insert(0, first.into());
        cells.extend(filled.iter().map(|at| texts[*at].clone()));
        table.add_row(cells.iter().map(|cell| printable_line(cell)));
    };
    let titles = columns.iter().map(|column| column.title.clone()).collect();
    add(&title.to_uppercase(), titles, "IDLE %".into(), &details::KEYS.map(str::to_uppercase));
    let percent = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{:.0}", 100.0 * ratio));
    for ((name, usage, _), texts) in rows.iter().zip(&texts) {
        let cell = |column: &Column| match column.figure {
            Figure::Ratio(..) => percent(column.value(usage)),
            _ => column.value(usage).map_or("-".into(), |it| format!("{it:.2}")),
        };
        add(name, columns.iter().map(cell).collect(), percent(usage.ratio(&Quantity::Idle, &Quantity::Held)), texts);
    }
    for (at, column) in table.column_iter_mut().enumerate() {
        let is_figure = (1..=columns.len() + 1).contains(&at);
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_figure { CellAlignment::Right } else { CellAlignment::Left });
    }
    format!("\n{}\n", table.trim_fmt())
}

/// The price that each model got, if prices were given by model.
fn prices(report: &Report) -> String {
    let prices = report.request.prices.as_ref();
    let Some(prices) = prices.filter(|it| it.per_gpu_hour.iter().any(|price| !price.model.is_empty())) else {
        return String::new();
    };
    let lines = report.used_models().map(|(name, model)| {
        let price = model.price.map_or("no price".into(), |price| format!("{price} {} per GPU-hour", prices.currency));
        format!("{}\n", printable_line(&format!("Price of {}: {price}.", model_name(name))))
    });
    lines.collect()
}

fn coverage(report: &Report) -> String {
    let reported = hours(report.coverage.reported());
    let gaps = report.coverage.gaps();
    let expected = reported + gaps.iter().map(|(_, seconds)| hours(*seconds)).sum::<f64>();
    let percent = if expected > 0.0 { (1000.0 * reported / expected + 1e-6).floor() / 10.0 } else { 0.0 };
    let mut text = format!("Coverage: {percent:.1} %. Agents reported on {reported:.2} of {expected:.2} GPU-hours.\n");
    if !gaps.is_empty() {
        let named = gaps.iter().take(NODES_NAMED);
        let named = named.map(|(node, seconds)| format!("{} ({:.2})", printable_line(node), hours(*seconds)));
        let more = (gaps.len() > NODES_NAMED).then(|| format!("and {} more", gaps.len() - NODES_NAMED));
        let _ = writeln!(text, "Silent GPU-hours: {}.", named.chain(more).collect::<Vec<_>>().join(", "));
    }
    text
}
