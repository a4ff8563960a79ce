//! A line plot in SVG, with a logarithmic y axis. It has no background, and its colours show on
//! light and dark pages. Each curve is labelled beside its end, so there is no legend to search.

const WIDTH: f64 = 910.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = 630.0;
const TOP: f64 = 44.0;
const LABEL_HEIGHT: f64 = 20.0;
const INK: &str = "#7d848d";
const COLOURS: [&str; 8] =
    ["#2f81f7", "#d9661f", "#219653", "#e5484d", "#a063f0", "#1198a6", "#d6509e", "#a08500"];
/// Tells apart curves of one colour.
const DASHES: [&str; 3] = ["none", "7 3", "2 3"];

pub struct Curve {
    pub label: String,
    /// A point whose y is not positive, or that is not finite, is left out.
    pub points: Vec<(f64, f64)>,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub y_label: &'a str,
}

impl Plot<'_> {
    /// The whole SVG document.
    pub fn svg(&self, curves: &[Curve]) -> String {
        let lines: Vec<Vec<_>> = curves.iter().map(logarithms).collect();
        let points = || lines.iter().flatten();
        let (x_min, x_max) = range(points().map(|point| point.0));
        let (y_min, y_max) = range(points().flat_map(|point| [point.1.floor(), point.1 + 0.1]));
        let bottom = TOP + (LABEL_HEIGHT * curves.len() as f64).max(320.0);
        let x_at = |x: f64| LEFT + (RIGHT - LEFT) * (x - x_min) / (x_max - x_min);
        let y_at = |y: f64| bottom - (bottom - TOP) * (y - y_min) / (y_max - y_min);

        let height = bottom + 50.0;
        let mut svg = vec![
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="sans-serif" font-size="14" fill="{INK}">"#
            ),
            format!("<title>{}</title>", escape(self.title)),
            text((LEFT, 18.0), r#"font-size="16" font-weight="bold""#, self.title),
            text(((LEFT + RIGHT) / 2.0, bottom + 38.0), r#"text-anchor="middle""#, self.x_label),
            text(
                (-(TOP + bottom) / 2.0, 12.0),
                r#"text-anchor="middle" transform="rotate(-90)""#,
                self.y_label,
            ),
        ];
        let grid = format!(r#"stroke="{INK}" stroke-opacity="0.25""#);
        for x in ticks(x_min, x_max, 0.0) {
            let label = (x as f32).to_string();
            svg.push(line(&[(x_at(x), TOP), (x_at(x), bottom)], &grid));
            svg.push(text((x_at(x), bottom + 15.0), r#"text-anchor="middle""#, &label));
        }
        for y in ticks(y_min, y_max, 1.0) {
            let label =
                if y.abs() <= 3.0 { 10f32.powi(y as i32).to_string() } else { format!("1e{y}") };
            svg.push(line(&[(LEFT, y_at(y)), (RIGHT, y_at(y))], &grid));
            svg.push(text((LEFT - 8.0, y_at(y)), r#"text-anchor="end""#, &label));
        }

        let mut ends: Vec<_> = (0..lines.len())
            .filter_map(|index| lines[index].last().map(|&(x, y)| (index, (x_at(x), y_at(y)))))
            .collect();
        ends.sort_by(|(_, one), (_, other)| one.1.total_cmp(&other.1));
        let label_heights = spread(ends.iter().map(|(_, end)| end.1).collect(), bottom);
        for ((index, end), y) in ends.into_iter().zip(label_heights) {
            let colour = COLOURS[index % COLOURS.len()];
            let dashes = DASHES[index / COLOURS.len() % DASHES.len()];
            let stroke =
                format!(r#"stroke="{colour}" stroke-width="1.7" stroke-dasharray="{dashes}""#);
            let path: Vec<_> = lines[index].iter().map(|&(x, y)| (x_at(x), y_at(y))).collect();
            let leader = [end, (RIGHT + 4.0, end.1), (RIGHT + 30.0, y)];
            svg.extend([
                line(&path, &stroke),
                line(&leader, &format!(r#"stroke="{colour}" stroke-opacity="0.4""#)),
                line(&[(RIGHT + 30.0, y), (RIGHT + 48.0, y)], &stroke),
                text((RIGHT + 53.0, y), &format!(r#"fill="{colour}""#), &curves[index].label),
            ]);
        }
        svg.join("\n") + "\n</svg>\n"
    }
}

fn logarithms(curve: &Curve) -> Vec<(f64, f64)> {
    let points = curve.points.iter().map(|&(x, y)| (x, y.log10()));
    points.filter(|(x, y)| x.is_finite() && y.is_finite()).collect()
}

/// The least and the largest of `values`, kept apart.
fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (least, largest) = ends.unwrap_or_default();
    (least, if largest > least { largest } else { least + 1.0 })
}

/// A few round numbers in a range, at least `least_gap` apart.
fn ticks(from: f64, to: f64, least_gap: f64) -> impl Iterator<Item = f64> {
    let wanted = ((to - from) / 8.0).max(least_gap);
    let power = 10f64.powf(wanted.log10().floor());
    let gap = power * [1.0, 2.0, 5.0].into_iter().find(|n| n * power >= wanted).unwrap_or(10.0);
    ((from / gap).ceil() as i64..=(to / gap).floor() as i64).map(move |count| count as f64 * gap)
}

/// Moves sorted heights apart until their labels neither overlap nor pass `bottom`.
fn spread(mut heights: Vec<f64>, bottom: f64) -> Vec<f64> {
    for index in 1..heights.len() {
        heights[index] = heights[index].max(heights[index - 1] + LABEL_HEIGHT);
    }
    let mut limit = bottom;
    for height in heights.iter_mut().rev() {
        *height = height.min(limit);
        limit = *height - LABEL_HEIGHT;
    }
    heights
}

fn line(points: &[(f64, f64)], attributes: &str) -> String {
    let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    format!(r#"<polyline points="{}" fill="none" {attributes}/>"#, points.join(" "))
}

fn text((x, y): (f64, f64), attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" dy="0.35em" {attributes}>{}</text>"#, escape(content))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
