//! Opens a saved report in headless Chromium. With no Chromium the tests are ignored, unless
//! `IDEMLAB_REQUIRE_SERVERS=1`.

mod browser;
#[path = "../../src/report/tests/sample.rs"]
mod sample;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use browser::Browser;
use idemlab::{history, judge, profile, report, scenario, terms};
use libtest_mimic::{Arguments, Trial};
use serde_json::json;

type Test = fn(&mut Browser, &Path);

const TESTS: [(&str, Test); 5] = [
    (
        "a_phone_shows_the_lanes_the_failure_and_headings",
        a_phone_shows_the_lanes_the_failure_and_headings,
    ),
    ("nothing_covers_the_keyboards_focus", nothing_covers_the_keyboards_focus),
    (
        "hostile_text_stays_text_and_nothing_is_fetched",
        hostile_text_stays_text_and_nothing_is_fetched,
    ),
    ("text_is_readable_in_light_and_dark", text_is_readable_in_light_and_dark),
    (
        "the_keyboard_leads_from_the_matrix_to_a_runs_events",
        the_keyboard_leads_from_the_matrix_to_a_runs_events,
    ),
];

/// Whether markup in the text took effect, or an SVG file is not well-formed.
const IS_TAMPERED: &str = "document.querySelector('#planted, script, img, parsererror') !== null";

/// The ground's luminance, and the lowest contrast of any text with what lies behind it.
const CONTRAST: &str = r#"(() => {
    const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3)
        .map(part => ((part / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0);
    const behind = element => {
        const colour = getComputedStyle(element.closest('.pin')?.querySelector('circle') ?? element);
        if (element.closest('.pin')) return colour.fill;
        return colour.backgroundColor === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement) : colour.backgroundColor;
    };
    const hasText = element => [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE);
    const contrasts = [...document.querySelectorAll('body :not(title)')].filter(hasText).map(element => {
        const style = getComputedStyle(element);
        const pair = [element instanceof SVGElement ? style.fill : style.color, behind(element)].map(luminance);
        return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
    });
    return [luminance(behind(document.body)), Math.min(...contrasts)];
})()"#;

fn main() -> ExitCode {
    let program = browser::find();
    let is_required = idemlab::live::databases::servers_required();
    let trials = TESTS.map(|(name, test)| {
        let reason = program.clone().err().filter(|_| !is_required);
        let program = program.clone();
        let trial = Trial::test(name, move || {
            let out = tempfile::tempdir()?;
            sample::hostile_report().save(out.path())?;
            test(&mut Browser::start(&program?), out.path());
            Ok(())
        });
        trial.with_ignored_flag(reason.is_some()).with_kind(reason.unwrap_or_default())
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}

fn pages(out: &Path) -> Vec<PathBuf> {
    let list = fs::read_to_string(out.join("idemlab-files.txt")).unwrap();
    let pages = Vec::from_iter(
        list.lines().filter(|file| file.ends_with(".html")).map(|file| out.join(file)),
    );
    assert_eq!(pages.len(), 5, "the index, three runs, and one that was not reproduced");
    pages
}

fn hostile_text_stays_text_and_nothing_is_fetched(browser: &mut Browser, out: &Path) {
    let unescaped = out.join("unescaped.html");
    fs::write(&unescaped, sample::HOSTILE).unwrap();
    assert!(browser.open(&unescaped)[0].ends_with("planted.png"), "a fetch would be seen");
    assert_eq!(browser.evaluate(IS_TAMPERED), true, "markup would be seen");

    let run = sample::hostile();
    let pictures = [out.join("timeline.svg"), out.join("waits.svg")];
    fs::write(&pictures[0], report::timeline_svg(&run.history, &run.judgement)).unwrap();
    for file in pages(out).iter().chain(&pictures) {
        assert_eq!(browser.open(file), [""; 0], "{file:?}");
        assert_eq!(browser.evaluate(IS_TAMPERED), false, "{file:?}");
        let text = browser.evaluate("document.documentElement.textContent");
        let is_shown = text
            .as_str()
            .unwrap()
            .contains(r"<script>document.title='planted'</script>&amp; \u{1b}[2J");
        let is_harmless =
            file.ends_with("waits.svg") || file.ends_with("notifier-dropped.postgres-valkey.html");
        assert_eq!(is_shown, !is_harmless, "{file:?}");
        let links = browser.evaluate("[...document.querySelectorAll('a')].map(link => link.href)");
        for link in links.as_array().unwrap() {
            let target = url::Url::parse(link.as_str().unwrap()).unwrap().to_file_path().unwrap();
            assert!(target.starts_with(out) && target.is_file(), "{link} in {file:?}");
        }
    }
}

fn text_is_readable_in_light_and_dark(browser: &mut Browser, out: &Path) {
    for page in pages(out) {
        browser.open(&page);
        for scheme in ["light", "dark"] {
            let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
            browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
            let [ground, contrast]: [f64; 2] =
                serde_json::from_value(browser.evaluate(CONTRAST)).unwrap();
            assert_eq!(ground > 0.5, scheme == "light", "{page:?}");
            assert!(contrast >= 4.5, "{page:?} has a contrast of {contrast} in {scheme}");
        }
    }
}

fn the_keyboard_leads_from_the_matrix_to_a_runs_events(browser: &mut Browser, out: &Path) {
    let choose = |browser: &mut Browser, selector: &str| {
        let is_reached = (0..100).any(|_| {
            browser.press("Tab", b'\t');
            browser.evaluate(&format!("document.activeElement.matches('{selector}')")) == true
        });
        assert!(is_reached, "Tab never reaches {selector}");
        browser.press("Enter", b'\r');
    };
    browser.open(&out.join("index.html"));
    choose(browser, "a.cell.pass");
    browser.await_load();
    let tells_events = "document.body.innerText.includes('server 2 calls the store')";
    assert_eq!(browser.evaluate("document.title"), "notifier/dropped on postgres+valkey: pass");
    assert_eq!(browser.evaluate(tells_events), false);
    choose(browser, "summary");
    assert_eq!(browser.evaluate(tells_events), true);
}

fn resize(browser: &mut Browser, width: u32, height: u32) {
    let metrics =
        json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", metrics);
}

/// A report whose matrix is longer than a screen.
fn save_long_report(out: &Path) {
    let mut report = report::Report::new("sim");
    report.add(sample::failed("twice", terms::Rule::RunOnce, 0));
    (0..20).for_each(|n| report.add(sample::passed(&format!("theme/scenario-{n}"))));
    report.save(out).unwrap();
}

fn a_phone_shows_the_lanes_the_failure_and_headings(browser: &mut Browser, out: &Path) {
    resize(browser, 360, 640);
    for page in pages(out) {
        browser.open(&page);
        let overflow = "document.documentElement.scrollWidth - innerWidth";
        assert!(browser.evaluate(overflow).as_i64() <= Some(0), "{page:?} scrolls sideways");
    }
    save_long_report(out);
    browser.open(&out.join("index.html"));
    let in_view = "[...document.querySelectorAll('.timeline :is(text.strong, .pin.last text)')].filter(it => {
        const box = it.getBoundingClientRect();
        return box.height >= 10 && box.left >= 0 && box.right <= innerWidth;
    }).map(it => it.textContent)";
    assert_eq!(browser.evaluate(in_view), json!(["2", "first", "duplicate"]));
    let heading = "document.querySelectorAll('.matrix a')[15].scrollIntoView(),
        document.elementFromPoint(innerWidth / 2, 10).closest('th').textContent";
    assert_eq!(browser.evaluate(heading), "postgres+valkey");
}

fn nothing_covers_the_keyboards_focus(browser: &mut Browser, out: &Path) {
    save_long_report(out);
    for width in [360, 1200] {
        resize(browser, width, 300);
        browser.open(&out.join("index.html"));
        // Going backwards is what brings a cell to the top, where the matrix's headings are.
        let covered = "[...document.querySelectorAll('.matrix a')].reverse().filter(link => {
            link.focus();
            const box = link.getBoundingClientRect();
            return document.elementFromPoint(box.left + box.width / 2, box.top + 1) !== link;
        }).length";
        assert_eq!(browser.evaluate(covered), 0, "at a width of {width}");
    }
}
