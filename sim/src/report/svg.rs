//! What the pictures share: the frame, the styles and a few shapes. Units are whole pixels.

use maud::{Markup, PreEscaped, html};

pub(super) const WIDTH: i32 = 1000;
pub(super) const STYLE: &str =
    concat!(include_str!("style/theme.css"), include_str!("style/chart.css"));

const MARGIN: i32 = 20;

/// Shapes, [`WIDTH`] wide.
pub(super) struct Picture {
    /// What it shows, for those who cannot see it.
    pub label: String,
    pub height: i32,
    pub shapes: Markup,
}

impl Picture {
    /// For a page, which brings the styles.
    pub fn inline(&self) -> Markup {
        html! {
            div.scroll tabindex="0" role="group" aria-label=(self.label) { (self.fitted(WIDTH)) }
        }
    }

    /// The same for shapes that are `width` wide, scaled to the room that there is.
    pub fn fitted(&self, width: i32) -> Markup {
        html! {
            svg.chart role="img" aria-label=(self.label) viewBox={ "0 0 " (width) " " (self.height) } {
                (self.shapes)
            }
        }
    }

    /// A file of its own. It paints its own ground, since a site's theme need not be the system's.
    pub fn standalone(&self) -> String {
        let (width, height) = (WIDTH + 2 * MARGIN, self.height + 2 * MARGIN);
        let svg = html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" role="img" aria-label=(self.label)
                width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
                style { (PreEscaped(STYLE)) }
                rect.ground x="0.5" y="0.5" width=(width - 1) height=(height - 1) rx="10" {}
                g transform={ "translate(" (MARGIN) " " (MARGIN) ")" } { (self.shapes) }
            }
        };
        svg.into_string() + "\n"
    }

    /// This picture with `other` under it.
    pub fn above(self, other: Self) -> Self {
        Self {
            label: if self.label.is_empty() { other.label } else { self.label },
            height: self.height + other.height,
            shapes: html! { (self.shapes) (lowered(self.height, other.shapes)) },
        }
    }

    /// A heading, and lines of text under it.
    pub fn heading(heading: &str, lines: &[String]) -> Self {
        let shapes = html! {
            (label("heading", 0, 16, heading))
            @for (line, row) in lines.iter().zip(0..) { (label("", 0, 38 + 19 * row, line)) }
        };
        Self { label: heading.to_owned(), height: 34 + 19 * lines.len() as i32, shapes }
    }
}

pub(super) fn label(class: &str, x: i32, y: i32, text: &str) -> Markup {
    html! { text class=[Some(class).filter(|class| !class.is_empty())] x=(x) y=(y) { (text) } }
}

pub(super) fn path(class: &str, data: &str) -> Markup {
    html! { path class=(class) d=(data) {} }
}

pub(super) fn lowered(by: i32, shapes: Markup) -> Markup {
    html! { g transform={ "translate(0 " (by) ")" } { (shapes) } }
}
