//! Draws latency against offered load, with a panel for each store.

use std::time::Duration;

use idemlab::terms::Database;

use crate::load::Point;

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 240.0;
const MARGIN: f64 = 60.0;
/// The axis of latency is logarithmic, with a line at each of these.
const DECADES: [&str; 6] = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const SERIES: [(&str, &str, &str); 2] = [("p50", "#0072b2", "none"), ("p99", "#d55e00", "5 3")];
const RATE_STEP: usize = 10_000;

pub fn draw(curves: &[(Database, Vec<Point>)]) -> String {
    let panels = curves.iter().zip(0..).map(|((store, points), place)| {
        let left = MARGIN + f64::from(place) * (WIDTH + 2.0 * MARGIN);
        format!("<g transform='translate({left} 40)'>\n{}</g>\n", panel(*store, points))
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='12'>\n\
         <title>Latency against offered load</title>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        curves.len() as f64 * (WIDTH + 2.0 * MARGIN),
        HEIGHT + 90.0,
        String::from_iter(panels),
    )
}

fn y_of(latency: Duration) -> f64 {
    let decade = (latency.as_secs_f64() * 1e4).log10();
    HEIGHT * (1.0 - decade / (DECADES.len() - 1) as f64)
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}' fill='{colour}'>{words}</text>\n")
}

fn panel(store: Database, points: &[Point]) -> String {
    let most = points.iter().map(|point| point.offered).fold(0.0, f64::max);
    let x_of = |rate: f64| WIDTH * rate / most;
    let mut svg = text(WIDTH / 2.0, -16.0, "middle", "black", store.name());
    for (label, power) in DECADES.into_iter().zip(0..) {
        let y = y_of(Duration::from_micros(100 * 10_u64.pow(power)));
        svg += &format!("<path d='M0 {y:.1}h{WIDTH}' stroke='#ddd'/>\n");
        svg += &text(-6.0, y + 4.0, "end", "black", label);
    }
    for rate in (0..=most as usize).step_by(RATE_STEP) {
        svg +=
            &text(x_of(rate as f64), HEIGHT + 18.0, "middle", "black", &(rate / 1_000).to_string());
    }
    svg += &text(
        WIDTH / 2.0,
        HEIGHT + 38.0,
        "middle",
        "black",
        "thousands of new keys offered a second",
    );
    for (series, (name, colour, dashes)) in SERIES.into_iter().enumerate() {
        let place = |point: &Point| (x_of(point.offered), y_of(point.percentiles()[series]));
        let line =
            String::from_iter(points.iter().map(place).map(|(x, y)| format!("{x:.1},{y:.1} ")));
        svg += &format!(
            "<polyline points='{line}' fill='none' stroke='{colour}' stroke-width='2' stroke-dasharray='{dashes}'/>\n"
        );
        // The two lines end close together, so one label goes below and one above.
        let (x, y) = points.last().map(place).unwrap_or_default();
        svg += &text(x + 6.0, y + 12.0 - 14.0 * series as f64, "start", colour, name);
    }
    svg
}
