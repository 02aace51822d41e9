//! Collects the results, and prints them as a table and as JSON.

use serde_json::{Value, json};

#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
    rows: Vec<Value>,
}

fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

impl Report {
    /// A goal under 1 is a least ratio, for rates; any other is a greatest.
    pub fn compare(&mut self, name: &str, unit: &str, ours: &[f64], floor: &[f64], goal: f64) {
        let [(ours_median, ours_p99), (floor_median, floor_p99)] =
            [ours, floor].map(|it| (median(it), quantile(it, 0.99)));
        let (ratio, p99_ratio) = (ours_median / floor_median, ours_p99 / floor_p99);
        let (sign, met) = if goal < 1.0 { ("≥", ratio >= goal) } else { ("≤", ratio <= goal) };
        let values = format!(
            "{ours_median:.2} ({ours_p99:.2}) | {floor_median:.2} ({floor_p99:.2}) | {ratio:.2} ({p99_ratio:.2})"
        );
        self.add(format!(
            "| {name}, {unit} | {} | {values} | {sign} {goal} | {} |",
            ours.len(),
            if met { "yes" } else { "NO" }
        ));
        self.rows.push(json!({
            "name": name, "unit": unit, "samples": ours.len(), "median": ours_median, "p99": ours_p99,
            "floor_median": floor_median, "floor_p99": floor_p99, "ratio": ratio, "p99_ratio": p99_ratio, "goal": goal, "met": met,
        }));
    }

    pub fn figure(&mut self, name: &str, value: f64, unit: &str, at_most: Option<f64>) {
        let met = at_most.map(|goal| value <= goal);
        let verdict = at_most.map_or(" | ".into(), |goal| {
            format!("≤ {goal} | {}", if value <= goal { "yes" } else { "NO" })
        });
        self.add(format!("| {name}, {unit} | | {value:.2} | | | {verdict} |"));
        self.rows
            .push(json!({"name": name, "unit": unit, "value": value, "goal": at_most, "met": met}));
    }

    fn add(&mut self, line: String) {
        eprintln!("{line}");
        self.lines.push(line);
    }

    pub fn print(&self) {
        println!(
            "\n| measure | samples | taskloom: median (p99) | floor | ratio | goal | met |\n{}|",
            "| --- ".repeat(7)
        );
        println!("{}\n\n{}", self.lines.join("\n"), json!(self.rows));
    }
}
