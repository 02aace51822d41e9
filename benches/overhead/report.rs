//! Collects the results, and prints them as a table and as JSON.

use serde_json::{Value, json};

#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
    rows: Vec<Value>,
}

enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "NO" }
}

impl Report {
    /// `goal` is the greatest ratio.
    pub fn compare(&mut self, name: &str, unit: &str, ours: &[f64], floor: &[f64], goal: f64) {
        self.add_ratio(name, unit, ours, floor, Goal::AtMost(goal));
    }

    /// `goal` is the least ratio.
    pub fn compare_rates(
        &mut self,
        name: &str,
        unit: &str,
        ours: &[f64],
        floor: &[f64],
        goal: f64,
    ) {
        self.add_ratio(name, unit, ours, floor, Goal::AtLeast(goal));
    }

    fn add_ratio(&mut self, name: &str, unit: &str, ours: &[f64], floor: &[f64], goal: Goal) {
        let ours_median = median(ours);
        let ours_p99 = quantile(ours, 0.99);
        let floor_median = median(floor);
        let floor_p99 = quantile(floor, 0.99);
        let ratio = ours_median / floor_median;
        let p99_ratio = ours_p99 / floor_p99;
        let (sign, goal, met) = match goal {
            Goal::AtMost(goal) => ("≤", goal, ratio <= goal),
            Goal::AtLeast(goal) => ("≥", goal, ratio >= goal),
        };
        let samples = ours.len();
        self.add(format!(
            "| {name}, {unit} | {samples} | {ours_median:.2} ({ours_p99:.2}) \
             | {floor_median:.2} ({floor_p99:.2}) | {ratio:.2} ({p99_ratio:.2}) \
             | {sign} {goal} | {} |",
            verdict(met)
        ));
        self.rows.push(json!({
            "name": name,
            "unit": unit,
            "samples": samples,
            "median": ours_median,
            "p99": ours_p99,
            "floor_median": floor_median,
            "floor_p99": floor_p99,
            "ratio": ratio,
            "p99_ratio": p99_ratio,
            "goal": goal,
            "met": met,
        }));
    }

    pub fn figure(&mut self, name: &str, value: f64, unit: &str, at_most: Option<f64>) {
        let met = at_most.map(|goal| value <= goal);
        let goal_and_verdict = match at_most {
            Some(goal) => format!("≤ {goal} | {}", verdict(value <= goal)),
            None => " | ".into(),
        };
        self.add(format!("| {name}, {unit} | | {value:.2} | | | {goal_and_verdict} |"));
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
